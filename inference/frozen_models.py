"""Loads pretrained transformers models, from the hub or a folder, without running their code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub
import torch

from inference.formats.hub import parse_address
from inference.formats.vits.transformers_folders import TOKENIZER
from utils.console import logger
from utils.errors import UserError
from utils.extras import require
from utils.files import read_json
from utils.hub_errors import explained, status_of
from utils.private_paths import with_home
from utils.settings import HUB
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
    except UserError:
        raise
    except Exception as error:  # each file's reader raises errors of its own kind
        raise UserError(f"{key}: cannot load {name}: {_with_remedy(error)}") from None


def from_pretrained(class_name: str, name: str, key: str, **options: Any) -> Any:
    """Calls `from_pretrained` of a transformers class, such as AutoModel. Every load goes here.

    `name` is a folder, a model's name on the hub, or an `hf://` address.
    """
    if class_name.startswith("AutoModel"):
        # transformers would fetch kernels from the hub and run them: any that a model's config
        # names, and on a GPU some of its own choice.
        options = {"attn_implementation": None, "use_kernels": False} | options
    with loading_transformers(name, key) as transformers:
        repo_or_folder, within = _location(name, key)
        if class_name in ("AutoTokenizer", "AutoProcessor") and not os.path.exists(repo_or_folder):
            _fetch_tokenizer_config(repo_or_folder, **within)
        loader = getattr(transformers, class_name)
        return loader.from_pretrained(repo_or_folder, **within, **options, trust_remote_code=False)


def frozen_model(name: str, key: str) -> Any:
    """A pretrained model in evaluation mode, for reading its hidden states."""
    logger.info(f"Loading {name}")
    return from_pretrained("AutoModel", name, key, dtype=torch.float32).eval().requires_grad_(False)


def _location(name: str, key: str) -> tuple[str, dict[str, str]]:
    """The folder or repository of `name`, and the arguments that find the model within it."""
    if not name.startswith(HUB):
        return with_home(name), {}
    address = parse_address(name)
    if address.type != "model":
        raise UserError(f"{key}: {name} is in a {address.type}. Download it, and name its folder.")
    return address.id, {"revision": address.revision or "main", "subfolder": address.path_in_repo}


def _fetch_tokenizer_config(repo: str, revision: str = "main", subfolder: str = "") -> None:
    """After a time-out, transformers would go on without it, and read cased text in lower case."""
    file = str(PurePosixPath(subfolder, TOKENIZER))
    if huggingface_hub.try_to_load_from_cache(repo, file, revision=revision) is None:
        try:
            huggingface_hub.hf_hub_download(repo, file, revision=revision)
        except Exception as error:
            if status_of(error) != 404:
                raise OSError(f"{file}: {explained(error)}") from None


def _with_remedy(error: Exception) -> str:
    """Where transformers or torch would advise trusting the model, this gives other advice."""
    message = str(error).strip()
    if "trust_remote_code" in message or "weights_only" in message:
        return (
            "it needs code of its own, which is never run, or its pickled weights are damaged.\n"
            "Choose a model whose architecture transformers has, with safetensors weights."
        )
    reason = message.partition("\n")[0][:200] or repr(error)
    return f"{reason}\nIt takes a model's name on the Hugging Face hub, or a folder that holds one."
