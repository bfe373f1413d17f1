"""The blocks that `block_type` chooses from. Each maps `(batch, time, channels)` to the same.

Where the papers have batch norm, these have layer norm: a clip then depends neither on padding nor
on its batch, and a frozen model has no statistics that could drift.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from models.acoustic.attention import Attention, FullAttention, RelativeAttention
from models.acoustic.linear_attention import AdditiveAttention, HashedAttention, LongShortAttention
from models.acoustic.settings import AcousticSettings, StackSettings
from models.layers.convnext import ConvNextBlock
from models.layers.convolution import Conv
from models.layers.dropout import Dropout

_CONFORMER_KERNEL = 31


class FeedForward(nn.Module):
    def __init__(
        self, channels: int, sizes: StackSettings, kernel: int, activation: nn.Module, scale: float
    ) -> None:
        super().__init__()
        self.expand = Conv(channels, sizes.inner_channels, kernel)
        self.activation, self.scale = activation, scale
        self.contract = nn.Linear(sizes.inner_channels, channels)
        self.dropout = Dropout(sizes.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        inner = self.activation(self.expand(x * (mask * self.scale)))
        return self.dropout(self.contract(inner))


class PreNormBlock(nn.Module):
    def __init__(self, attention: Attention, feed_forward: FeedForward, dropout: float) -> None:
        super().__init__()
        channels = attention.output.out_features
        self.attention, self.feed_forward, self.dropout = attention, feed_forward, Dropout(dropout)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(channels), nn.LayerNorm(channels)

    def attended(self, x: Tensor, mask: Tensor, **options: object) -> Tensor:
        return self.dropout(self.attention(self.attention_norm(x), mask, **options))

    def fed(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.feed_forward(self.feed_forward_norm(x), mask)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attended(x, mask)
        return x + self.fed(x, mask)


class PostNormBlock(PreNormBlock):
    """FastSpeech's (Ren et al., 2019, arXiv 1905.09263)."""

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, mask)))
        return self.feed_forward_norm(x + self.feed_forward(x, mask))


class ConformerBlock(PreNormBlock):
    """Gulati et al., 2020, arXiv 2005.08100."""

    def __init__(self, channels: int, heads: int, sizes: StackSettings) -> None:
        first, last = (FeedForward(channels, sizes, 1, nn.SiLU(), 1) for _ in range(2))
        super().__init__(RelativeAttention(channels, heads), last, sizes.dropout)
        self.first_norm, self.first = nn.LayerNorm(channels), first
        self.gates = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 2 * channels))
        self.convolution = nn.Sequential(
            Conv(channels, channels, _CONFORMER_KERNEL, groups=channels),
            *(nn.LayerNorm(channels), nn.SiLU()),
            *(nn.Linear(channels, channels), Dropout(sizes.dropout)),
        )
        self.last_norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.first(self.first_norm(x), mask) / 2
        x = x + self.attended(x, mask)
        x = x + self.convolution(F.glu(self.gates(x)) * mask)
        return self.last_norm(x + self.fed(x, mask) / 2)


def build_block(model: AcousticSettings, sizes: StackSettings) -> nn.Module:
    channels, own, kernel = model.channels, model.attention, sizes.kernel

    def block(attention: Attention, kernel: int, scale: float = 1) -> PreNormBlock:
        feed_forward = FeedForward(channels, sizes, kernel, nn.GELU(), scale)
        return PreNormBlock(attention, feed_forward, sizes.dropout)

    match model.block_type:
        case "transformer":
            feed_forward = FeedForward(channels, sizes, kernel, nn.ReLU(), 1)
            return PostNormBlock(FullAttention(channels, own.heads), feed_forward, sizes.dropout)
        case "transformer_fs2":
            return block(FullAttention(channels, own.heads), kernel, kernel**-0.5)
        case "conformer":
            return ConformerBlock(channels, own.heads, sizes)
        case "fastformer":
            return block(AdditiveAttention(channels, own.heads), kernel)
        case "lstransformer":
            return block(LongShortAttention(channels, own.heads, own.window, own.summaries), kernel)
        case "reformer":
            return block(HashedAttention(channels, own.heads, own.window // 2, own.hashes), 1)
        case "convnext":
            return ConvNextBlock(channels, sizes.inner_channels, 0.5, kernel, sizes.dropout)
