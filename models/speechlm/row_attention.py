"""Attention within each row of a packed sequence, which computes nothing across them."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROWS = "rows"  # its name among transformers' attention functions
_PLAIN_LAYERS = {"full_attention", "sliding_attention"}


def takes_row_attention(transformer: Any) -> bool:
    """Whether its attention can be replaced, and does nothing that `attend_in_rows` lacks."""
    config = transformer.config
    return (
        transformer.is_backend_compatible()
        and config._attn_implementation in ("sdpa", ROWS)
        and set(getattr(config, "layer_types", None) or []) <= _PLAIN_LAYERS
        and not getattr(config, "attn_logit_softcapping", None)
        and not getattr(config, "alibi", None)
    )


def attend_in_rows(
    _module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None = None,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    row_lengths: Sequence[int] | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """`(batch, heads, tokens, channels)` each, to `(batch, tokens, heads, channels)`.

    Without `row_lengths`, a sequence is one row, whose earlier keys may come from a cache.
    """

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        new, known, mask = query.shape[2], key.shape[2], None
        window = min(sliding_window or known, known)
        if window < known or 1 < new < known:
            mask = torch.ones(new, known, dtype=torch.bool, device=query.device)
            mask = mask.tril(known - new).triu(known - new - window + 1)
        is_causal, is_grouped = mask is None and new > 1, query.shape[1] != key.shape[1]
        return F.scaled_dot_product_attention(
            query, key, value, mask, dropout, is_causal, scale=scaling, enable_gqa=is_grouped
        ).transpose(1, 2)

    if row_lengths is None:
        return attend(query, key, value).contiguous(), None
    rows = (own.split(list(row_lengths), 2) for own in (query, key, value))
    return torch.cat(list(map(attend, *rows)), 1), None
