"""The scale and period discriminators of HiFi-GAN, as VITS combines them."""

from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm

from models.layers.convolution import Conv
from utils.spectrograms import magnitudes

Norm = Literal["weight", "spectral"]


class Verdict(NamedTuple):
    """What the discriminators make of one batch of audio. Tensors are `(rows, time, channels)`."""

    scores: list[Tensor]  # one per discriminator
    features: list[Tensor]  # every layer's output, the scores included
    mask: Tensor | None = None  # (rows, time, 1): the scores that count, if not all do


class ConvStack(nn.Module):
    """Convolutions over the audio's `period` interleaved phases, each phase as its own row."""

    def __init__(self, convs: Sequence[Conv], period: int, norm: Norm) -> None:
        super().__init__()
        self.period = period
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
                real, fake = F.leaky_relu(real, 0.1), F.leaky_relu(fake, 0.1)
            outputs.append((real, fake))
        return outputs

    def _phases(self, audio: Tensor) -> Tensor:
        audio = F.pad(audio, (0, -audio.shape[2] % self.period), mode="reflect")
        return rearrange(audio, "b 1 (t phase) -> (b phase) t 1", phase=self.period)


def scale_discriminator(channels: int, norm: Norm) -> ConvStack:
    widths = [channels // 64, channels // 16, channels // 4, channels, channels]
    grouped = [Conv(a, b, 41, stride=4, groups=a // gcd(a, 4)) for a, b in pairwise(widths)]
    return ConvStack([Conv(1, widths[0], 15), *grouped, Conv(channels, channels, 5)], 1, norm)


def period_discriminator(channels: int, period: int, norm: Norm) -> ConvStack:
    widths = [1, channels // 32, channels // 8, channels // 2, channels]
    strided = [Conv(a, b, 5, stride=3) for a, b in pairwise(widths)]
    return ConvStack([*strided, Conv(channels, channels, 5)], period, norm)


class SpectrumStack(nn.Module):
    """Convolutions over a spectrogram, as in UnivNet (Jang et al., arXiv 2106.07889).

    Given logarithms, it sees blurred harmonics within a hundred steps, at any loudness.
    """

    def __init__(self, size: int, norm: Norm, channels: int = 16) -> None:
        super().__init__()
        self.size = size
        normalise = weight_norm if norm == "weight" else spectral_norm
        widths = [1, channels, channels, channels]
        convs = [nn.Conv2d(a, b, (3, 7), (1, 2), (1, 3)) for a, b in pairwise(widths)]
        convs += [nn.Conv2d(channels, outputs, 3, padding=1) for outputs in (channels, 1)]
        self.convs = nn.ModuleList(normalise(conv) for conv in convs)

    def forward(self, real: Tensor, fake: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's output for two `(batch, 1, samples)` signals."""
        return list(zip(self._layers(real), self._layers(fake), strict=True))

    def _layers(self, audio: Tensor) -> list[Tensor]:
        x, outputs = (magnitudes(audio, self.size).log().mT[:, None] + 4) / 2, []
        for conv in self.convs:
            x = conv(x.contiguous(memory_format=torch.channels_last))
            x = x if conv is self.convs[-1] else F.leaky_relu(x, 0.1)
            outputs.append(rearrange(x, "b c t f -> b (t f) c"))
        return outputs


class Discriminators(nn.Module):
    """One scale discriminator, one per period, and one per resolution, which is an FFT size.

    `channels` is the width of the widest layers of the first two kinds.
    """

    def __init__(
        self,
        periods: Sequence[int] = (2, 3, 5, 7, 11),
        channels: int = 1024,
        norm: Norm = "weight",
        resolutions: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.stacks = nn.ModuleList([scale_discriminator(channels, norm)])
        self.stacks.extend(period_discriminator(channels, period, norm) for period in periods)
        self.stacks.extend(SpectrumStack(size, norm) for size in resolutions)

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Verdict, Verdict]:
        """The verdicts on real and on generated audio, both `(batch, 1, samples)`."""
        on_real, on_fake = Verdict([], []), Verdict([], [])
        for stack in self.stacks:
            layers = zip(*stack(real, fake), strict=True)
            for verdict, features in zip((on_real, on_fake), layers, strict=True):
                verdict.scores.append(features[-1])
                verdict.features.extend(features)
        return on_real, on_fake
