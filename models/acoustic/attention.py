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
    """The base of all kinds, which map `(batch, time, channels)` and a mask to the same shape."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.scale = (channels // heads) ** -0.5
        self.query = Projection(channels, channels, bias=False)
        self.output = nn.Linear(channels, channels, bias=False)
        self.adapter: nn.Module | None = None  # gives a prefix of keys and values

    def split_heads(self, x: Tensor) -> Tensor:
        return rearrange(x, "b t (h d) -> b h t d", h=self.heads)

    def merge_heads(self, x: Tensor) -> Tensor:
        return self.output(rearrange(x, "b h t d -> b t (h d)"))

    def prefix(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """The adapter's keys and values, as `(batch, heads, length, width)`."""
        assert self.adapter is not None
        keys, values = (part.to(like.dtype).expand(len(like), -1, -1) for part in self.adapter())
        return self.split_heads(keys), self.split_heads(values)


class FullAttention(Attention):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels, heads)
        self.key = nn.Linear(channels, channels, bias=False)
        self.value = Projection(channels, channels, bias=False)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            self.split_heads(layer(x)) for layer in (self.query, self.key, self.value)
        )
        query, bias = self._with_positions(query)
        bias = torch.where(mask.mT[:, None], bias, -math.inf)
        if self.adapter is not None:
            prefix_keys, prefix_values = self.prefix(key)
            key, value = torch.cat([prefix_keys, key], 2), torch.cat([prefix_values, value], 2)
            bias = F.pad(bias, (prefix_keys.shape[2], 0))
        return self.merge_heads(F.scaled_dot_product_attention(query, key, value, bias))

    def _with_positions(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the query to match with the keys, and what positions add to each score."""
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
        positions = self.position(sinusoids(offsets, self.position.in_features))
        scores = (self.scale * (query + self.position_bias)) @ self.split_heads(positions[None]).mT
        # Read with rows that are one shorter, each row starts one offset earlier.
        shifted = scores.flatten(2)[..., time:].unflatten(2, (time, -1))[..., :time]
        return (query + self.content_bias).to(query.dtype), shifted
