"""Refuses sizes that no memory holds, before anything is built from them."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import psutil
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from utils.config import flatten
from utils.errors import UserError, some_of
from utils.settings import Settings

Network = TypeVar("Network", bound=nn.Module)

# transformers' configs have no bounds, and each model type names its sizes in its own way.
_TRANSFORMERS_MAXIMA = (
    (re.compile(r"(^|[._])(layers|n_layer|heads|n_head|conv_L_cache)$"), 4096),
    (
        re.compile(r"(hidden_size|intermediate_size|_dim|d_model|d_ff|n_embd|n_inner|experts)$"),
        2**18,
    ),
    (re.compile(r"(vocab_size|max_position_embeddings|n_positions)$"), 2**27),
)
# Among the other keys, published configs write 0 or -1 for a part that they leave out.
_TRANSFORMERS_POSITIVE = (
    *("hidden_size", "intermediate_size", "head_dim", "n_embd", "vocab_size"),
    *("num_hidden_layers", "num_attention_heads", "num_key_value_heads", "n_layer", "n_head"),
    *("max_position_embeddings", "n_positions", "conv_L_cache"),
)


def check_transformers_sizes(config: Mapping[str, Any]) -> None:
    """Raises a `ValueError` that names any absurd size in a transformers config."""
    for key, size in flatten(config).items():
        if not isinstance(size, int | float):
            continue
        if key in _TRANSFORMERS_POSITIVE and size < 1:
            raise ValueError(f"{key} is {size}, and must be at least 1")
        for pattern, most in _TRANSFORMERS_MAXIMA:
            if pattern.search(key) and not size <= most:
                raise ValueError(f"{key} is {size}, and may be at most {most:,}")


def built_within_memory(build: Callable[[], Network], section: str, sizes: Settings) -> Network:
    """`build()`, unless the `sizes` in this `section` of a config multiply beyond the memory."""
    if raised := some_of(_raised_sizes(sizes, section)):
        with torch.random.fork_rng([]), _WeightsWithoutValues():
            check_weights_fit(build(), raised)
    return build()


def check_weights_fit(network: nn.Module, keys: str) -> None:
    """Blames the `keys` if a network on the meta device would not fit into memory.

    Even a sharded run first builds the whole network in each process.
    """
    needed = sum(weight.nbytes for weight in network.parameters())
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise UserError(
            f"The network's weights would take {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:,.0f} GB of memory. Lower {keys}."
        )


class _WeightsWithoutValues(TorchFunctionMode):
    """Puts layers' weights on the meta device. All else, such as mel filters, keeps its values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        device = {"device": "meta"} if func is torch.empty else {}
        return func(*args, **(kwargs or {}) | device)


def _raised_sizes(sizes: Settings, section: str) -> Iterator[str]:
    """The sizes above twice their defaults. Without any, a network is surely small enough."""
    for name, value in sizes:
        key = f"{section}.{name}"
        if isinstance(value, Settings):
            yield from _raised_sizes(value, key)
        elif _total(value) > 2 * _total(type(sizes).model_fields[name].default) > 0:
            yield f"{key} ({value})"


def _total(size: object) -> int:
    if isinstance(size, list):
        return sum(map(_total, size))
    return size if isinstance(size, int) else 0
