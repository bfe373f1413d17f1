"""The HiFi-GAN generator (Kong, Kim and Bae, 2020, arXiv 2010.05646)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import weight_norm

from models.layers.activation import leaky_relu
from models.layers.convolution import Conv, Upsample
from models.layers.windows import in_windows
from models.vocoders.settings import DecoderSettings

_SLOPE = 0.1
_WINDOW_VALUES = 2**19  # in a stage's output; with fewer, each call's overhead would show


class ResidualBlock(nn.Module):
    """A residual unit per dilation. In type 1, each has a second, undilated convolution."""

    def __init__(
        self, channels: int, kernel_size: int, dilations: Sequence[int], block_type: int
    ) -> None:
        super().__init__()

        def conv(dilation: int) -> Conv:
            return weight_norm(Conv(channels, channels, kernel_size, dilation=dilation))

        self.dilated = nn.ModuleList(conv(dilation) for dilation in dilations)
        self.undilated = nn.ModuleList(conv(1) for _ in dilations if block_type == 1)
        # How many steps to either side an output depends on.
        self.reach = kernel_size // 2 * (sum(dilations) + len(self.undilated))

    def forward(self, x: Tensor, activated: Tensor) -> Tensor:
        """`(batch, time, channels)` to the same. A stage's blocks share `x`'s leaky ReLU."""
        for index, dilated in enumerate(self.dilated):
            branch = dilated(activated if index == 0 else leaky_relu(x, _SLOPE))
            if self.undilated:
                branch = self.undilated[index](leaky_relu(branch, _SLOPE))
            x = x + branch
        return x


class UpsamplingStage(nn.Module):
    def __init__(self, upsample: Upsample, blocks: Sequence[ResidualBlock]) -> None:
        super().__init__()
        self.upsample = weight_norm(upsample)
        self.blocks = nn.ModuleList(blocks)
        self._block_reach = max(block.reach for block in blocks)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, channels)` to `(batch, time * rate, channels / 2)`."""
        is_traced = torch.jit.is_tracing() or torch.compiler.is_compiling()
        if self.training or is_traced or not x.is_cpu:
            return self._upsampled(x)
        rate = self.upsample.stride[0]
        output_reach = int(self.upsample.padding[0]) + self._block_reach
        largest = _WINDOW_VALUES // (rate * self.upsample.out_channels)
        with parametrize.cached():  # normalises the weights once for all windows
            return in_windows(
                self._upsampled, x, rate=rate, reach=-(-output_reach // rate), largest=largest
            )

    def _upsampled(self, x: Tensor) -> Tensor:
        x = self.upsample(leaky_relu(x, _SLOPE))
        activated = leaky_relu(x, _SLOPE)
        first, *others = (block(x, activated) for block in self.blocks)
        return sum(others, start=first) / len(self.blocks)


class HifiGan(nn.Module):
    def __init__(
        self,
        inputs: int,
        sizes: DecoderSettings,
        speaker_channels: int = 0,
        output_bias: bool = False,
    ) -> None:
        super().__init__()
        channels = sizes.channels
        self.input = Conv(inputs, channels, 7)
        if speaker_channels:
            self.speaker = Conv(speaker_channels, channels)
        self.stages = nn.Sequential()
        for rate, kernel in zip(sizes.upsample_rates, sizes.upsample_kernels, strict=True):
            upsample = Upsample(channels, channels // 2, kernel, rate)
            channels //= 2
            shapes = zip(sizes.resblock_kernels, sizes.resblock_dilations, strict=True)
            blocks = [ResidualBlock(channels, *shape, sizes.resblock_type) for shape in shapes]
            self.stages.append(UpsamplingStage(upsample, blocks))
        self.output = Conv(channels, 1, 7, bias=output_bias)

    def forward(self, features: Tensor, speaker: Tensor | None = None) -> Tensor:
        """`(batch, inputs, frames)` to `(batch, 1, samples)` in [-1, 1].

        `speaker` is `(batch, 1, speaker_channels)`.
        """
        x = self.input(features.mT.contiguous())
        if speaker is not None:
            x = x + self.speaker(speaker)
        # Published weights were trained with this smaller slope before the last layer.
        return self.output(leaky_relu(self.stages(x), 0.01)).float().tanh().mT


class HifiGanVocoder(nn.Module):
    """VITS's decoder on mels, which an imported model may first shift and scale."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mels: int, sizes: DecoderSettings) -> None:
        super().__init__()
        self.decoder = HifiGan(mels, sizes, output_bias=True)
        self.register_buffer("mean", torch.zeros(mels))
        self.register_buffer("scale", torch.ones(mels))

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`."""
        return self.decoder((mel - self.mean[:, None]) / self.scale[:, None])
