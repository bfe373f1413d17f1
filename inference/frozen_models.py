"""Pretrained transformers that lend their hidden states, from the hub or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from utils.console import logger
from utils.errors import UserError
from utils.extras import require


@contextmanager
def loading(name: str, key: str) -> Iterator[Any]:
    """Gives the transformers module. A failure names `key`, the setting that chose `name`."""
    require(key, "transformers")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with torch.random.fork_rng([]):  # a run must not depend on what its cache spared it
            yield transformers
    except (OSError, ValueError, ImportError) as error:
        raise UserError(
            f"{key}: cannot load {name}: {str(error).strip().splitlines()[0][:200]}\n"
            "It takes a model's name on the Hugging Face hub, or a folder that holds one."
        ) from None


def frozen_model(name: str, key: str) -> Any:
    logger.info(f"Loading {name}")
    with loading(name, key) as transformers:
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    return model.eval().requires_grad_(False)
