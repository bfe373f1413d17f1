"""Attention within each row of a packed sequence, which computes nothing across them."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROWS = "rows"  # its name among transformers' attention functions
# Config keys for what `attend_in_rows` lacks, and a trial on short rows would not reveal.
_UNSUPPORTED = ("sliding_window", "attention_chunk_size", "attn_logit_softcapping")


def takes_row_attention(transformer: Any) -> bool:
    """Whether a model's attention is plain, and can be replaced with `attend_in_rows`."""
    config = transformer.config
    return (
        transformer.is_backend_compatible()
        and config._attn_implementation == "sdpa"
        and not any(getattr(config, name, None) for name in _UNSUPPORTED)
    )


def attend_in_rows(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    dropout: float = 0.0,
    scaling: float | None = None,
    row_lengths: Sequence[int] | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """`(batch, heads, tokens, channels)` each, to `(batch, tokens, heads, channels)`.

    Without `row_lengths`, a sequence is one row, whose earlier keys may come from a cache.
    """
    if attention_mask is not None or not getattr(module, "is_causal", True):
        raise NotImplementedError("This model's attention is not plainly causal.")

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        queries, keys = query.shape[2], key.shape[2]
        mask = None
        if 1 < queries < keys:
            mask = query.new_ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        is_causal = mask is None and queries > 1
        is_grouped = query.shape[1] != key.shape[1]
        return F.scaled_dot_product_attention(
            query, key, value, mask, dropout, is_causal, scale=scaling, enable_gqa=is_grouped
        ).transpose(1, 2)

    if row_lengths is None:
        return attend(query, key, value).contiguous(), None
    rows = (part.split(list(row_lengths), 2) for part in (query, key, value))
    return torch.cat(list(map(attend, *rows)), 1), None
