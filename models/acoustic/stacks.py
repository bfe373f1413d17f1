"""Blocks in sequence, with a place for an adapter after each."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from models.acoustic.attention import sinusoids
from models.acoustic.blocks import PreNormBlock, build_block
from models.acoustic.reversible import Layer, reversibly
from models.acoustic.settings import AcousticSettings, PredictorSettings, StackSettings
from models.layers.convolution import Conv
from models.layers.dropout import Dropout
from models.layers.projection import Projection

# The others have relative or rotary positions, or only convolutions.
_WITH_ABSOLUTE_POSITIONS = ("transformer", "transformer_fs2", "fastformer", "reformer")
_ENDING_IN_A_NORM = ("transformer", "conformer")


class Stack(nn.Module):
    def __init__(self, blocks: Iterable[nn.Module], channels: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.channels = channels
        self.adapter: nn.Module | None = None  # see `models.acoustic.adapters`

    def through_blocks(self, x: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        for index, block in enumerate(self.blocks):
            x = block(x, mask)
            if self.adapter is not None:
                x = x + self.adapter(index, x, mask, speaker)
        return x


class Coder(Stack):
    """The encoder or the decoder."""

    def __init__(self, model: AcousticSettings, sizes: StackSettings) -> None:
        super().__init__((build_block(model, sizes) for _ in range(sizes.layers)), model.channels)
        self.block_type = kind = model.block_type
        self.position_scale = nn.Parameter(torch.ones(1)) if kind == "transformer_fs2" else 1.0
        self.norm = nn.Identity() if kind in _ENDING_IN_A_NORM else nn.LayerNorm(model.channels)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        """`(batch, time, channels)` to the same. `speaker` is `(batch, 1, channels)`."""
        if self.block_type in _WITH_ABSOLUTE_POSITIONS:
            positions = torch.arange(x.shape[1], device=x.device)
            x = x + self.position_scale * sinusoids(positions, self.channels)
        if self.block_type == "reformer":
            x = reversibly(self.residual_branches(mask, speaker), x, [speaker, *self.parameters()])
        else:
            x = self.through_blocks(x, mask, speaker)
        return self.norm(x) * mask

    def residual_branches(self, mask: Tensor, speaker: Tensor) -> list[Layer]:
        """The attention branch and the feed-forward branch of each of the reformer's blocks."""

        def feed_forward(index: int, block: PreNormBlock, x: Tensor) -> Tensor:
            added = block.feed_forward_branch(x, mask)
            if self.adapter is not None:
                added = added + self.adapter(index, x + added, mask, speaker)
            return added

        layers: list[Layer] = []
        for index, block in enumerate(self.blocks):
            assert isinstance(block, PreNormBlock)
            layers.append(partial(block.attention_branch, mask=mask, buckets=[]))
            layers.append(partial(feed_forward, index, block))
        return layers


class ConvBlock(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int, dropout: float) -> None:
        super().__init__(
            Conv(inputs, outputs, kernel), nn.ReLU(), nn.LayerNorm(outputs), Dropout(dropout)
        )

    def forward(self, input: Tensor, mask: Tensor | float = 1.0) -> Tensor:
        return super().forward(input * mask)


class Predictor(Stack):
    """Two convolutions that predict durations, pitch or energy."""

    def __init__(self, inputs: int, outputs: int, kernel: int, sizes: PredictorSettings) -> None:
        width = sizes.channels
        blocks = [ConvBlock(size, width, kernel, sizes.dropout) for size in (inputs, width)]
        super().__init__(blocks, width)
        self.gradient_scale = sizes.gradient_scale
        self.head = Projection(width, outputs)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, text: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        """`(batch, time, inputs)` to `(batch, time, outputs)`, in float32."""
        # The encoder is to serve the mel first, so only a share of this gradient reaches it.
        x = text.detach().lerp(text, self.gradient_scale) + speaker
        return self.head(self.through_blocks(x, mask, speaker)).float()
