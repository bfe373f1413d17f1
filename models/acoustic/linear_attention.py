"""Three kinds of attention whose cost grows in step with the length. None of them is causal."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.acoustic.attention import Attention, angles
from models.layers.projection import Projection

# Finite, since a padding position may have no key at all.
_NEVER, _LAST_RESORT = -1e9, -1e4
_MAX_DIRECTIONS = 32  # of a hash; each gives two buckets


class AdditiveAttention(Attention):
    """Fastformer's (Wu et al., 2021, arXiv 2108.09084), in which queries are values too."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels, heads)
        self.key = Projection(channels, channels, bias=False)
        self.scorers = nn.Parameter(0.1 * torch.randn(2, heads, channels // heads, 1))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query = self.query(x)
        queries, keys = self.split(query), self.split(self.key(x))
        if self.adapter is not None:
            more_keys, more_queries = self.prefix(keys)
            queries, keys = torch.cat([more_queries, queries], 2), torch.cat([more_keys, keys], 2)
            mask = F.pad(mask, (0, 0, more_keys.shape[2], 0), value=True)
        global_query = _pooled(queries, self.scale * queries @ self.scorers[0], mask)
        keys = keys * global_query
        global_key = _pooled(keys, self.scale * keys @ self.scorers[1], mask)
        return self.joined(self.split(query) * global_key) + query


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
        query, value = self.scale * self.split(self.query(x)), self.split(self.value(x))
        near, far = self.near_norm(value), self.far_norm(_pooled(value, self.scorer(value), mask))
        scores = _chunks(_rotated(query), self.window) @ _windows(_rotated(near), self.window).mT
        scores = scores.float().masked_fill(~_windows(mask[:, None], self.window).mT, _NEVER)
        parts = [
            _attend(scores, _windows(near, self.window)).unchunked(x.shape[1]),
            _attend(query @ far.mT, far),
        ]
        if self.adapter is not None:
            keys, values = self.prefix(query)
            parts.append(_attend(query @ keys.mT, values))
        return self.joined(_merged(parts))


class HashedAttention(Attention):
    """Reformer's (Kitaev et al., 2020, arXiv 2001.04451): similar queries meet in a bucket.

    Half of the heads hash, and the rest attend to their neighbours in time.
    """

    directions: Tensor

    def __init__(self, channels: int, heads: int, chunk: int, hashes: int) -> None:
        super().__init__(channels, heads)
        self.chunk, self.local_heads = chunk, heads // 2
        self.value = Projection(channels, channels, bias=False)
        # They are drawn once, so that a text always sounds the same.
        self.register_buffer("directions", torch.randn(hashes, channels // heads, _MAX_DIRECTIONS))

    def forward(self, x: Tensor, mask: Tensor, buckets: list[Tensor] | None = None) -> Tensor:
        """An empty list as `buckets` keeps them, for a second pass that must repeat this one."""
        query, value = self.split(self.query(x)), self.split(self.value(x))
        local, buckets = self.local_heads, [] if buckets is None else buckets
        if not buckets:
            buckets.append(self._hashed(query[:, local:], mask))
        outputs, in_time = [], (~mask).long().mT[:, None]  # one bucket, and another for padding
        for heads, own in ((slice(0, local), in_time), (slice(local, self.heads), buckets[0])):
            if query[:, heads].numel():
                parts = self._within(own, query[:, heads], value[:, heads])
                if self.adapter is not None:
                    keys, values = (prefix[:, heads] for prefix in self.prefix(query))
                    parts.append(_attend(self.scale * query[:, heads] @ keys.mT, values))
                outputs.append(_merged(parts))
        return self.joined(torch.cat(outputs, 1))

    @torch.no_grad()
    def _hashed(self, query: Tensor, mask: Tensor) -> Tensor:
        """`(batch, heads, hashes, time)`. A clip's own length decides how many buckets it has."""
        count = (mask.sum(1) // (2 * self.chunk)).clamp(min=1)
        usable = torch.arange(_MAX_DIRECTIONS, device=query.device) < count
        along = (query[:, :, None] @ self.directions) * usable[:, None, None, None]
        buckets = torch.cat([along, -along], 4).argmax(4)
        return buckets.masked_fill(~mask.mT[:, None], 2 * _MAX_DIRECTIONS)

    def _within(self, buckets: Tensor, query: Tensor, value: Tensor) -> list["_Attended"]:
        """For each hash, attention to those of a query's bucket that are sorted near it."""
        size, parts = self.chunk, []
        itself = torch.eye(size, 2 * size, dtype=torch.bool, device=query.device).roll(size // 2, 1)
        for own in buckets.unbind(2):
            labels, order = (own[..., None] + 1).sort(dim=2, stable=True)  # 0 is beyond the ends
            queries, values = _ordered(query, order), _ordered(value, order)
            scores = _chunks(queries, size) @ _windows(F.normalize(queries, dim=3), size).mT
            scores = scores.float().masked_fill(itself, _LAST_RESORT)
            scores = scores.masked_fill(_chunks(labels, size) != _windows(labels, size).mT, _NEVER)
            found = _attend(scores, _windows(values, size)).unchunked(query.shape[2])
            back = order.argsort(2)
            parts.append(_Attended(*(_ordered(tensor, back) for tensor in found)))
        return parts


class _Attended(NamedTuple):
    """Attention to some of the keys."""

    output: Tensor  # (batch, heads, time, width)
    log_total: Tensor  # (batch, heads, time, 1): of the softmax's denominator

    def unchunked(self, time: int) -> "_Attended":
        return _Attended(*(own.flatten(2, 3)[:, :, :time] for own in self))


def _attend(scores: Tensor, values: Tensor) -> _Attended:
    weights, (top, place) = scores.float().softmax(-1), scores.max(-1, keepdim=True)
    # Any weight gives the denominator away, which spares a second round of exponentials.
    return _Attended(weights.to(values.dtype) @ values, top - weights.gather(-1, place).log())


def _ordered(x: Tensor, order: Tensor) -> Tensor:
    return x.gather(2, order.expand_as(x))


def _merged(parts: list[_Attended]) -> Tensor:
    """What one softmax over the keys of all parts would give."""
    outputs, log_totals = (torch.stack(own) for own in zip(*parts, strict=True))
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
