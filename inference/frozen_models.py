"""Loads pretrained transformers models, from the hub or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError

from utils.console import logger
from utils.errors import UserError
from utils.extras import require
from utils.files import read_json
from utils.sizes import check_transformers_sizes


@contextmanager
def loading_transformers(name: str, key: str) -> Iterator[Any]:
    """Yields the transformers module. A failure to load `name` blames the setting `key`."""
    require(key, "transformers")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if (config := Path(name, "config.json")).is_file():
            check_transformers_sizes(read_json(config))
        with torch.random.fork_rng([]):  # a run whose cache spares the loading must draw the same
            yield transformers
    except (OSError, ValueError, ImportError, RecursionError, StrictDataclassError) as error:
        raise UserError(
            f"{key}: cannot load {name}: {str(error).strip().splitlines()[0][:200]}\n"
            "It takes a model's name on the Hugging Face hub, or a folder that holds one."
        ) from None


def frozen_model(name: str, key: str) -> Any:
    """A pretrained model in evaluation mode, for reading its hidden states."""
    logger.info(f"Loading {name}")
    with loading_transformers(name, key) as transformers:
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    return model.eval().requires_grad_(False)
