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
        self.activation = activation
        self.scale = scale
        self.contract = nn.Linear(sizes.inner_channels, channels)
        self.dropout = Dropout(sizes.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        inner = self.activation(self.expand(x * (mask * self.scale)))
        return self.dropout(self.contract(inner))


class PreNormBlock(nn.Module):
    def __init__(self, attention: Attention, feed_forward: FeedForward, dropout: float) -> None:
        super().__init__()
        channels = attention.output.out_features
        self.attention = attention
        self.feed_forward = feed_forward
        self.dropout = Dropout(dropout)
        self.attention_norm = nn.LayerNorm(channels)
        self.feed_forward_norm = nn.LayerNorm(channels)

    def attention_branch(self, x: Tensor, mask: Tensor, **options: object) -> Tensor:
        return self.dropout(self.attention(self.attention_norm(x), mask, **options))

    def feed_forward_branch(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.feed_forward(self.feed_forward_norm(x), mask)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.attention_branch(x, mask)
        return x + self.feed_forward_branch(x, mask)


class PostNormBlock(PreNormBlock):
    """FastSpeech's block (Ren et al., 2019, arXiv 1905.09263)."""

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, mask)))
        return self.feed_forward_norm(x + self.feed_forward(x, mask))


class ConformerBlock(PreNormBlock):
    """Attention and a convolution between two feed-forwards (Gulati et al., arXiv 2005.08100)."""

    def __init__(self, channels: int, heads: int, sizes: StackSettings) -> None:
        first, last = (FeedForward(channels, sizes, 1, nn.SiLU(), 1) for _ in range(2))
        super().__init__(RelativeAttention(channels, heads), last, sizes.dropout)
        self.first_norm = nn.LayerNorm(channels)
        self.first = first
        self.gates = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 2 * channels))
        self.convolution = nn.Sequential(
            Conv(channels, channels, _CONFORMER_KERNEL, groups=channels),
            nn.LayerNorm(channels),
            nn.SiLU(),
            nn.Linear(channels, channels),
            Dropout(sizes.dropout),
        )
        self.last_norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.first(self.first_norm(x), mask) / 2
        x = x + self.attention_branch(x, mask)
        x = x + self.convolution(F.glu(self.gates(x)) * mask)
        return self.last_norm(x + self.feed_forward_branch(x, mask) / 2)


def build_block(model: AcousticSettings, sizes: StackSettings) -> nn.Module:
    channels, heads, window = model.channels, model.attention.heads, model.attention.window

    def pre_norm(attention: Attention, kernel: int = sizes.kernel, scale: float = 1) -> nn.Module:
        feed_forward = FeedForward(channels, sizes, kernel, nn.GELU(), scale)
        return PreNormBlock(attention, feed_forward, sizes.dropout)

    match model.block_type:
        case "transformer":
            feed_forward = FeedForward(channels, sizes, sizes.kernel, nn.ReLU(), 1)
            return PostNormBlock(FullAttention(channels, heads), feed_forward, sizes.dropout)
        case "transformer_fs2":
            return pre_norm(FullAttention(channels, heads), scale=sizes.kernel**-0.5)
        case "conformer":
            return ConformerBlock(channels, heads, sizes)
        case "fastformer":
            return pre_norm(AdditiveAttention(channels, heads))
        case "lstransformer":
            return pre_norm(LongShortAttention(channels, heads, window, model.attention.summaries))
        case "reformer":
            attention = HashedAttention(channels, heads, window // 2, model.attention.hashes)
            return pre_norm(attention, kernel=1)
        case "convnext":
            return ConvNextBlock(channels, sizes.inner_channels, 0.5, sizes.kernel, sizes.dropout)
