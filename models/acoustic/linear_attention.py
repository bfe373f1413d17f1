"""Three kinds of attention whose cost grows in step with the length. None of them is causal."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.acoustic.attention import Attention, angles
from models.layers.projection import Projection

# Attention scores. They are finite, since a padding position may have no key at all.
_NEVER, _LAST_RESORT = -1e9, -1e4
_MAX_DIRECTIONS = 32  # per hash; each direction gives two buckets


class AdditiveAttention(Attention):
    """Fastformer's attention (Wu et al., 2021, arXiv 2108.09084). Queries are values too."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels, heads)
        self.key = Projection(channels, channels, bias=False)
        self.scorers = nn.Parameter(0.1 * torch.randn(2, heads, channels // heads, 1))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query = self.query(x)
        queries, keys = self.split_heads(query), self.split_heads(self.key(x))
        if self.adapter is not None:
            prefix_keys, prefix_queries = self.prefix(keys)
            queries = torch.cat([prefix_queries, queries], 2)
            keys = torch.cat([prefix_keys, keys], 2)
            mask = F.pad(mask, (0, 0, prefix_keys.shape[2], 0), value=True)
        global_query = _pooled(queries, self.scale * queries @ self.scorers[0], mask)
        keys = keys * global_query
        global_key = _pooled(keys, self.scale * keys @ self.scorers[1], mask)
        return self.merge_heads(self.split_heads(query) * global_key) + query


class LongShortAttention(Attention):
    """One softmax over a window and some summaries (Zhu et al., 2021, arXiv 2107.02192)."""

    def __init__(self, channels: int, heads: int, window: int, summaries: int) -> None:
        super().__init__(channels, heads)
        self.window = window
        self.value = Projection(channels, channels, bias=False)  # the keys too
        self.scorer = nn.Linear(channels // heads, summaries, bias=False)
        # Means are shorter than what they summarise, so each branch has a norm of its own.
        self.near_norm, self.far_norm = (nn.LayerNorm(channels // heads) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query = self.scale * self.split_heads(self.query(x))
        value = self.split_heads(self.value(x))
        near = self.near_norm(value)
        far = self.far_norm(_pooled(value, self.scorer(value), mask))
        scores = _chunks(_rotated(query), self.window) @ _windows(_rotated(near), self.window).mT
        scores = scores.float().masked_fill(~_windows(mask[:, None], self.window).mT, _NEVER)
        parts = [
            _attend(scores, _windows(near, self.window)).unchunked(x.shape[1]),
            _attend(query @ far.mT, far),
        ]
        if self.adapter is not None:
            keys, values = self.prefix(query)
            parts.append(_attend(query @ keys.mT, values))
        return self.merge_heads(_merged(parts))


class HashedAttention(Attention):
    """Reformer's attention within buckets of similar queries (Kitaev et al., arXiv 2001.04451).

    Half of the heads hash, and the rest attend to their neighbours in time.
    """

    directions: Tensor

    def __init__(self, channels: int, heads: int, chunk: int, hashes: int) -> None:
        super().__init__(channels, heads)
        self.chunk = chunk
        self.local_heads = heads // 2
        self.value = Projection(channels, channels, bias=False)
        # The hash directions are drawn once, so that a text always sounds the same.
        self.register_buffer("directions", torch.randn(hashes, channels // heads, _MAX_DIRECTIONS))

    def forward(self, x: Tensor, mask: Tensor, buckets: list[Tensor] | None = None) -> Tensor:
        """An empty `buckets` list is filled, so that a second pass can repeat this one exactly."""
        query, value = self.split_heads(self.query(x)), self.split_heads(self.value(x))
        local_heads, hashed_heads = slice(self.local_heads), slice(self.local_heads, None)
        buckets = [] if buckets is None else buckets
        if not buckets:
            buckets.append(self._hashed(query[:, hashed_heads], mask))
        local_buckets = (~mask).long().mT[:, None]  # one bucket, and another for padding
        outputs = []
        for heads, head_buckets in ((local_heads, local_buckets), (hashed_heads, buckets[0])):
            if query[:, heads].numel():
                parts = self._attend_in_buckets(head_buckets, query[:, heads], value[:, heads])
                if self.adapter is not None:
                    keys, values = (prefix[:, heads] for prefix in self.prefix(query))
                    parts.append(_attend(self.scale * query[:, heads] @ keys.mT, values))
                outputs.append(_merged(parts))
        return self.merge_heads(torch.cat(outputs, 1))

    @torch.no_grad()
    def _hashed(self, query: Tensor, mask: Tensor) -> Tensor:
        """`(batch, heads, hashes, time)` buckets. A clip's length decides how many it has."""
        count = (mask.sum(1) // (2 * self.chunk)).clamp(min=1)
        usable = torch.arange(_MAX_DIRECTIONS, device=query.device) < count
        along = (query[:, :, None] @ self.directions) * usable[:, None, None, None]
        buckets = torch.cat([along, -along], 4).argmax(4)
        return buckets.masked_fill(~mask.mT[:, None], 2 * _MAX_DIRECTIONS)

    def _attend_in_buckets(
        self, buckets: Tensor, query: Tensor, value: Tensor
    ) -> list["_Attended"]:
        """For each hash, a query attends to the keys of its bucket that are sorted near it."""
        size = self.chunk
        parts = []
        itself = torch.eye(size, 2 * size, dtype=torch.bool, device=query.device).roll(size // 2, 1)
        for hashed in buckets.unbind(2):
            labels, order = (hashed[..., None] + 1).sort(dim=2, stable=True)  # 0 is beyond the ends
            queries, values = _ordered(query, order), _ordered(value, order)
            scores = _chunks(queries, size) @ _windows(F.normalize(queries, dim=3), size).mT
            scores = scores.float().masked_fill(itself, _LAST_RESORT)
            scores = scores.masked_fill(_chunks(labels, size) != _windows(labels, size).mT, _NEVER)
            attended = _attend(scores, _windows(values, size)).unchunked(query.shape[2])
            time_order = order.argsort(2)
            parts.append(_Attended(*(_ordered(tensor, time_order) for tensor in attended)))
        return parts


class _Attended(NamedTuple):
    """Attention to some of the keys."""

    output: Tensor  # (batch, heads, time, width)
    log_total: Tensor  # (batch, heads, time, 1): the logarithm of the softmax's denominator

    def unchunked(self, time: int) -> "_Attended":
        return _Attended(*(tensor.flatten(2, 3)[:, :, :time] for tensor in self))


def _attend(scores: Tensor, values: Tensor) -> _Attended:
    weights = scores.float().softmax(-1)
    top, index = scores.max(-1, keepdim=True)
    # A score and its weight give the denominator, which spares a second round of exponentials.
    return _Attended(weights.to(values.dtype) @ values, top - weights.gather(-1, index).log())


def _ordered(x: Tensor, order: Tensor) -> Tensor:
    return x.gather(2, order.expand_as(x))


def _merged(parts: list[_Attended]) -> Tensor:
    """What one softmax over the keys of all parts would give."""
    outputs, log_totals = map(torch.stack, zip(*parts, strict=True))
    return (outputs * log_totals.softmax(0)).sum(0)


def _pooled(x: Tensor, scores: Tensor, mask: Tensor) -> Tensor:
    """Means of `(batch, heads, time, width)` over time, one for each column of `scores`."""
    return scores.masked_fill(~mask[:, None], -math.inf).softmax(2).mT @ x


def _rotated(x: Tensor) -> Tensor:
    """Rotary positions (Su et al., 2021, arXiv 2104.09864)."""
    first, second = x.chunk(2, 3)
    turns = angles(torch.arange(x.shape[2], device=x.device), first.shape[3])
    cos, sin = turns.cos(), turns.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], 3)


def _chunks(x: Tensor, size: int) -> Tensor:
    """`(batch, heads, time, width)` to `(batch, heads, chunks, size, width)`."""
    return F.pad(x, (0, 0, 0, -x.shape[2] % size)).unflatten(2, (-1, size))


def _windows(x: Tensor, size: int) -> Tensor:
    """`_chunks`, each with half a chunk more on either side."""
    shifted = _chunks(F.pad(x, (0, 0, size // 2, size // 2)), size)
    return torch.cat([shifted[:, :, :-1], shifted[:, :, 1:]], 3)
