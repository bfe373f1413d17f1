"""Attention from every position to every other, and what all kinds of attention share."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.layers.projection import Projection


def angles(positions: Tensor, count: int) -> Tensor:
    """`(time,)` to `(time, count)`, with wavelengths from 2π to 10,000 times that."""
    steps = torch.arange(count, device=positions.device)
    return positions[:, None] * torch.exp(-math.log(10_000) * steps / count)


def sinusoids(positions: Tensor, channels: int) -> Tensor:
    """`(time,)` to `(time, channels)`."""
    turns = angles(positions, channels // 2)
    return torch.cat([turns.sin(), turns.cos()], 1)


class Attention(nn.Module):
    """Each kind maps `(batch, time, channels)` and its mask to the same shape."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (channels // heads) ** -0.5
        self.query = Projection(channels, channels, bias=False)
        self.output = nn.Linear(channels, channels, bias=False)
        self.adapter: nn.Module | None = None  # gives a prefix of keys and values

    def split(self, x: Tensor) -> Tensor:
        return rearrange(x, "b t (h d) -> b h t d", h=self.heads)

    def joined(self, x: Tensor) -> Tensor:
        return self.output(rearrange(x, "b h t d -> b t (h d)"))

    def prefix(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """The adapter's keys and values, as `(batch, heads, length, width)`."""
        assert self.adapter is not None
        keys, values = (own.to(like.dtype).expand(len(like), -1, -1) for own in self.adapter())
        return self.split(keys), self.split(values)


class FullAttention(Attention):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels, heads)
        self.key = nn.Linear(channels, channels, bias=False)
        self.value = Projection(channels, channels, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (self.split(own(x)) for own in (self.query, self.key, self.value))
        query, bias = self._with_positions(query)
        bias = torch.where(mask.mT[:, None], bias, -math.inf)
        if self.adapter is not None:
            keys, values = self.prefix(key)
            key, value = torch.cat([keys, key], 2), torch.cat([values, value], 2)
            bias = F.pad(bias, (keys.shape[2], 0))
        return self.joined(F.scaled_dot_product_attention(query, key, value, bias))

    def _with_positions(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """The query for the keys, and what the positions add to each score."""
        return query, query.new_zeros(())


class RelativeAttention(FullAttention):
    """With the relative positions of Transformer-XL (Dai et al., 2019, arXiv 1901.02860)."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels, heads)
        self.position = nn.Linear(channels, channels, bias=False)
        self.content_bias = nn.Parameter(torch.zeros(heads, 1, channels // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, 1, channels // heads))

    def _with_positions(self, query: Tensor) -> tuple[Tensor, Tensor]:
        time = query.shape[2]
        offsets = torch.arange(-time, time, device=query.device)
        positions = self.split(self.position(sinusoids(offsets, self.position.in_features))[None])
        scores = (self.scale * (query + self.position_bias)) @ positions.mT
        # Read with rows that are one shorter, each row starts one offset earlier.
        shifted = scores.flatten(2)[..., time:].unflatten(2, (time, -1))[..., :time]
        return (query + self.content_bias).to(query.dtype), shifted
