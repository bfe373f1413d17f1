"""A post-norm transformer with windowed relative positions (Shaw et al., arXiv 1803.02155)."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.layers.convolution import Conv
from models.layers.dropout import Dropout
from models.vits.settings import TextEncoderSettings


class RelativeAttention(nn.Module):
    """Self-attention whose keys and values gain a learnt vector per offset within `window`."""

    def __init__(self, channels: int, heads: int, dropout: float, window: int = 4) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query = Conv(channels, channels)
        self.key = Conv(channels, channels)
        self.value = Conv(channels, channels)
        self.output = Conv(channels, channels)
        for projection in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(projection.weight)
        width = channels // heads
        self.relative_keys = nn.Parameter(torch.randn(1, 2 * window + 1, width) * width**-0.5)
        self.relative_values = nn.Parameter(torch.randn(1, 2 * window + 1, width) * width**-0.5)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """`(batch, time, channels)` to the same."""
        query, key, value = (
            rearrange(projection(x), "b t (h c) -> b h t c", h=self.heads)
            for projection in (self.query, self.key, self.value)
        )
        query = query * query.shape[3] ** -0.5

        # Relative terms touch only a band of the attention matrix, so only the band is computed.
        batch, length, _ = x.shape
        offsets = torch.arange(-self.window, self.window + 1, device=x.device)
        neighbours = torch.arange(length, device=x.device)[:, None] + offsets
        inside = (neighbours >= 0) & (neighbours < length)
        band = neighbours.clamp(0, length - 1).expand(batch, self.heads, -1, -1)

        scores = (query @ key.mT).scatter_add(3, band, query @ self.relative_keys[0].T * inside)
        weights = self.dropout(scores.masked_fill(~mask.mT[:, None], -1e4).softmax(3))
        mixed = weights @ value + (weights.gather(3, band) * inside) @ self.relative_values[0]
        return self.output(rearrange(mixed, "b h t c -> b t (h c)"))


class TransformerLayer(nn.Module):
    def __init__(self, channels: int, sizes: TextEncoderSettings) -> None:
        super().__init__()
        self.attention = RelativeAttention(channels, sizes.heads, sizes.dropout)
        self.attention_norm = nn.LayerNorm(channels)
        self.expand = Conv(channels, sizes.inner_channels, sizes.kernel_size)
        self.contract = Conv(sizes.inner_channels, channels, sizes.kernel_size)
        self.output_norm = nn.LayerNorm(channels)
        self.dropout = Dropout(sizes.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """`(batch, time, channels)` to the same, with zeros in the padding."""
        x = self.attention_norm(x + self.dropout(self.attention(x, mask)))
        inner = self.dropout(F.relu(self.expand(x * mask)))
        return self.output_norm(x + self.dropout(self.contract(inner * mask))) * mask


class Transformer(nn.Module):
    """With `speaker_channels`, a speaker vector is added before layer `sizes.speaker_layer`."""

    def __init__(self, channels: int, sizes: TextEncoderSettings, speaker_channels: int) -> None:
        super().__init__()
        self.depth = sizes.layers
        self.speaker_layer = sizes.speaker_layer if speaker_channels else None
        for index in range(sizes.layers):
            self.add_module(str(index), TransformerLayer(channels, sizes))
        if self.speaker_layer is not None:
            self.speaker = nn.Linear(speaker_channels, channels)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to the same; `speaker` is `(batch, 1, speaker_channels)`."""
        for index in range(self.depth):
            if index == self.speaker_layer:
                x = x + self.speaker(speaker)
            x = self.get_submodule(str(index))(x, mask)
        return x
