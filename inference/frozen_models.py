"""Loads pretrained transformers models, from the hub or a folder, without running their code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from inference.formats.hub import parse_address
from utils.console import logger
from utils.errors import UserError
from utils.extras import require
from utils.private_paths import with_home
from utils.settings import HUB


@contextmanager
def loading_transformers(name: str, key: str) -> Iterator[Any]:
    """Yields the transformers module. A failure to load `name` blames the setting `key`."""
    require(key, "transformers")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with torch.random.fork_rng([]):  # a run whose cache spares the loading must draw the same
            yield transformers
    except UserError:
        raise
    except Exception as error:  # each file's reader raises errors of its own kind
        raise UserError(f"{key}: cannot load {name}: {_explained(error)}") from None


def from_pretrained(class_name: str, name: str, key: str, **options: Any) -> Any:
    """Calls `from_pretrained` of a transformers class, such as AutoModel. Every load goes here.

    `name` is a folder, a model's name on the hub, or an `hf://` address.
    """
    if class_name.startswith("AutoModel"):
        # A model's config may name kernels on the hub, which transformers would fetch and run.
        options = {"attn_implementation": None, "experts_implementation": None} | options
    with loading_transformers(name, key) as transformers:
        loader = getattr(transformers, class_name)
        return loader.from_pretrained(**_location(name, key), **options, trust_remote_code=False)


def frozen_model(name: str, key: str) -> Any:
    """A pretrained model in evaluation mode, for reading its hidden states."""
    logger.info(f"Loading {name}")
    return from_pretrained("AutoModel", name, key, dtype=torch.float32).eval().requires_grad_(False)


def _location(name: str, key: str) -> dict[str, str]:
    """The arguments by which transformers finds `name`."""
    if not name.startswith(HUB):
        return {"pretrained_model_name_or_path": with_home(name)}
    address = parse_address(name)
    if address.type != "model":
        raise UserError(f"{key}: {name} is in a {address.type}. Download it, and name its folder.")
    return {
        "pretrained_model_name_or_path": address.id,
        "revision": address.revision or "main",
        "subfolder": address.path_in_repo,
    }


def _explained(error: Exception) -> str:
    """Where transformers or torch would advise trusting the model, this gives other advice."""
    message = str(error).strip()
    if "trust_remote_code" in message or "weights_only" in message:
        return (
            "it needs code of its own, which is never run, or its pickled weights are damaged.\n"
            "Choose a model whose architecture transformers has, with safetensors weights."
        )
    reason = message.partition("\n")[0][:200] or repr(error)
    return f"{reason}\nIt takes a model's name on the Hugging Face hub, or a folder that holds one."
