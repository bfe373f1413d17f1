"""The ConvNeXt block (Liu et al., 2022, arXiv 2201.03545), over time."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.convolution import Conv
from models.layers.dropout import Dropout
from models.layers.projection import Projection


class ConvNextBlock(nn.Module):
    def __init__(
        self,
        channels: int,
        inner_channels: int,
        scale: float,
        kernel: int = 7,
        dropout: float = 0,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        self.depthwise = Conv(channels, channels, kernel, dilation=dilation, groups=channels)
        self.norm = nn.LayerNorm(channels, eps=1e-6)
        self.expand = Projection(channels, inner_channels)
        self.contract = Projection(inner_channels, channels)
        self.dropout = Dropout(dropout)
        self.scale = nn.Parameter(torch.full((channels,), scale))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to the same."""
        mixed = self.norm(self.depthwise(x if mask is None else x * mask))
        return x + self.scale * self.dropout(self.contract(F.gelu(self.expand(mixed))))


class ConvNextStack(nn.Module):
    """A sequence of ConvNeXt blocks, followed by a layer norm."""

    def __init__(
        self, channels: int, inner_channels: int, layers: int, kernel: int = 7, dropout: float = 0
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            ConvNextBlock(channels, inner_channels, 1 / layers, kernel, dropout)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to the same."""
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)
