"""Discriminators of waveforms, in any combination."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from models.layers.activation import leaky_relu
from models.layers.convolution import Conv
from models.vocoders.random_windows import RandomWindow
from utils.spectrograms import magnitudes

Norm = Literal["weight", "spectral"]
ScaleDesign = Literal["vits", "hifigan", "melgan"]


class DiscriminatorOutput(NamedTuple):
    """The discriminators' outputs for one batch of audio. Tensors are `(rows, time, channels)`."""

    scores: list[Tensor]  # one per discriminator
    features: list[Tensor]  # every layer's output, the scores included
    mask: Tensor | None = None  # (rows, time, 1): the scores that count, if not all do


class ConvStack(nn.Module):
    """Convolutions over the audio's `period` interleaved phases, each phase as its own row.

    `pools` first lower the sample rate.
    """

    def __init__(
        self,
        convs: Sequence[Conv],
        period: int,
        norm: Norm,
        slope: float = 0.1,
        pools: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.period = period
        self.slope = slope
        self.pools = nn.Sequential(*pools)
        normalise = weight_norm if norm == "weight" else spectral_norm
        score = Conv(convs[-1].out_channels, 1, 3)
        self.convs = nn.ModuleList(normalise(conv) for conv in [*convs, score])

    def forward(self, real: Tensor, fake: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's output for two `(batch, 1, samples)` signals.

        The two share the prepared weights but not a batch, so that the generator's gradient need
        not pass through the real half.
        """
        real, fake = self._phases(real), self._phases(fake)
        outputs = []
        for conv in self.convs:
            assert isinstance(conv, Conv)
            convolve = conv.prepared()
            real, fake = convolve(real), convolve(fake)
            if conv is not self.convs[-1]:
                real, fake = leaky_relu(real, self.slope), leaky_relu(fake, self.slope)
            outputs.append((real, fake))
        return outputs

    def _phases(self, audio: Tensor) -> Tensor:
        audio = self.pools(audio)
        audio = F.pad(audio, (0, -audio.shape[2] % self.period), mode="reflect")
        return rearrange(audio, "b 1 (t phase) -> (b phase) t 1", phase=self.period)


def scale_discriminator(
    channels: int, norm: Norm, design: ScaleDesign = "vits", halvings: int = 0
) -> ConvStack:
    """A discriminator of audio whose sample rate is halved `halvings` times."""
    if design == "hifigan":
        return _hifigan_scale(channels, norm if halvings else "spectral", halvings)
    widths = [channels // 64, channels // 16, channels // 4]
    widths += [channels, channels] if design == "vits" else [channels // 2]
    grouped = [
        Conv(inputs, outputs, 41, stride=4, groups=inputs // gcd(inputs, 4))
        for inputs, outputs in pairwise(widths)
    ]
    convs = [Conv(1, widths[0], 15), *grouped, Conv(widths[-1], widths[-1], 5)]
    pools = [nn.AvgPool1d(4, 2, 1, count_include_pad=False)] * halvings
    return ConvStack(convs, 1, norm, 0.1 if design == "vits" else 0.2, pools)


def _hifigan_scale(channels: int, norm: Norm, halvings: int) -> ConvStack:
    widths = [channels // 8, channels // 8, channels // 4, channels // 2, channels, channels]
    layers = zip(pairwise(widths), (2, 2, 4, 4, 1), (4, 16, 16, 16, 16), strict=True)
    grouped = [
        Conv(inputs, outputs, 41, stride=stride, groups=gcd(inputs, groups))
        for (inputs, outputs), stride, groups in layers
    ]
    convs = [Conv(1, widths[0], 15), *grouped, Conv(channels, channels, 5)]
    return ConvStack(convs, 1, norm, pools=[nn.AvgPool1d(4, 2, 2)] * halvings)


def dilated_discriminator(channels: int, layers: int, norm: Norm) -> ConvStack:
    """Parallel WaveGAN's discriminator, which scores every sample. `layers` omits the last."""
    width = channels // 16
    dilated = [Conv(width, width, 3, dilation=dilation) for dilation in range(1, layers)]
    return ConvStack([Conv(1, width, 3), *dilated], 1, norm, slope=0.2)


def period_discriminator(channels: int, period: int, norm: Norm) -> ConvStack:
    widths = [1, channels // 32, channels // 8, channels // 2, channels]
    strided = [Conv(inputs, outputs, 5, stride=3) for inputs, outputs in pairwise(widths)]
    return ConvStack([*strided, Conv(channels, channels, 5)], period, norm)


class SpectrumStack(nn.Module):
    """Convolutions over a spectrogram, as in UnivNet (Jang et al., arXiv 2106.07889).

    It reads log-magnitudes, and so notices blurred harmonics within 100 steps, at any loudness.
    """

    def __init__(self, size: int, norm: Norm, channels: int = 16) -> None:
        super().__init__()
        self.size = size
        normalise = weight_norm if norm == "weight" else spectral_norm
        widths = 1, channels, channels
        convs = [nn.Conv2d(inputs, channels, (3, 7), (1, 2), (1, 3)) for inputs in widths]
        convs += [nn.Conv2d(channels, outputs, 3, padding=1) for outputs in (channels, 1)]
        self.convs = nn.ModuleList(normalise(conv) for conv in convs)

    def forward(self, real: Tensor, fake: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's output for two `(batch, 1, samples)` signals."""
        return list(zip(self._layers(real), self._layers(fake), strict=True))

    def _layers(self, audio: Tensor) -> list[Tensor]:
        x = (magnitudes(audio, self.size).log().mT[:, None] + 4) / 2
        outputs = []
        for conv in self.convs:
            x = conv(x.contiguous(memory_format=torch.channels_last))
            x = x if conv is self.convs[-1] else leaky_relu(x, 0.1)
            outputs.append(rearrange(x, "b c t f -> b (t f) c"))
        return outputs


class Discriminators(nn.Module):
    """The defaults are VITS's. A resolution is an FFT size, and a window is in samples.

    `channels` is the width of the period discriminators' widest layers, and all other kinds but
    the resolutions grow with it. `mels` and `hop_length` describe what the windows are shown.
    """

    def __init__(
        self,
        periods: Sequence[int] = (2, 3, 5, 7, 11),
        channels: int = 1024,
        norm: Norm = "weight",
        resolutions: Sequence[int] = (),
        *,
        scales: int = 1,
        scale_design: ScaleDesign = "vits",
        dilated_layers: int = 0,
        windows: Sequence[int] = (),
        mels: int = 80,
        hop_length: int = 256,
    ) -> None:
        super().__init__()
        self.stacks = nn.ModuleList(
            scale_discriminator(channels, norm, scale_design, halvings)
            for halvings in range(scales)
        )
        self.stacks.extend(period_discriminator(channels, period, norm) for period in periods)
        self.stacks.extend(SpectrumStack(size, norm) for size in resolutions)
        if dilated_layers:
            self.stacks.append(dilated_discriminator(channels, dilated_layers, norm))
        self.windows = nn.ModuleList(
            RandomWindow(size, hop_length, channels // 16, conditioning)
            for size in windows
            for conditioning in (0, mels)
        )

    def forward(
        self, real: Tensor, fake: Tensor, mel: Tensor | None = None
    ) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """The outputs for real and for generated audio, both `(batch, 1, samples)`.

        `mel`, `(batch, mels, frames)`, is what both should sound like. Only the windows need it.
        """
        on_real, on_fake = DiscriminatorOutput([], []), DiscriminatorOutput([], [])
        outputs = [stack(real, fake) for stack in self.stacks]
        outputs += [window(real, fake, mel) for window in self.windows]
        for layers in outputs:
            for side, features in zip((on_real, on_fake), zip(*layers, strict=True), strict=True):
                side.scores.append(features[-1])
                side.features.extend(features)
        return on_real, on_fake
