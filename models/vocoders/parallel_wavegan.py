"""Parallel WaveGAN's generator (Yamamoto et al., arXiv 1910.11480): a WaveNet that shapes noise."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from models.layers.convolution import Conv
from models.vocoders.conditioning import SmoothUpsampler, standardised
from models.vocoders.settings import ParallelWaveGanSettings


class GatedLayer(nn.Module):
    def __init__(self, channels: int, mels: int, dilation: int, is_last: bool) -> None:
        super().__init__()
        self.gate = weight_norm(Conv(channels, 2 * channels, 3, dilation=dilation))
        self.mel = weight_norm(Conv(mels, 2 * channels, bias=False))
        self.skip = weight_norm(Conv(channels, channels))
        self.residual = None if is_last else weight_norm(Conv(channels, channels))

    def forward(self, x: Tensor, mel: Tensor) -> tuple[Tensor, Tensor]:
        """The next layer's input and the skip output, both `(batch, samples, channels)`."""
        signal, opening = (self.gate(x) + self.mel(mel)).chunk(2, dim=2)
        hidden = signal.tanh() * opening.sigmoid()
        if self.residual is not None:
            x = (x + self.residual(hidden)) * math.sqrt(0.5)
        return x, self.skip(hidden)


class ParallelWaveGan(nn.Module):
    def __init__(self, mels: int, sizes: ParallelWaveGanSettings) -> None:
        super().__init__()
        channels = sizes.channels
        layers = sizes.layers
        self.mel_input = weight_norm(Conv(mels, mels, 5, bias=False))
        self.upsampler = SmoothUpsampler(sizes.upsample_rates)
        self.input = weight_norm(Conv(1, channels))
        self.layers = nn.ModuleList(
            GatedLayer(channels, mels, 2 ** (index % sizes.layers_per_cycle), index == layers - 1)
            for index in range(layers)
        )
        hidden = weight_norm(Conv(channels, channels))
        self.output = nn.Sequential(nn.ReLU(), hidden, nn.ReLU(), weight_norm(Conv(channels, 1)))

    def forward(self, mel: Tensor, noise: Tensor | None = None) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`, the shape of the Gaussian `noise`."""
        mel = self.upsampler(self.mel_input(standardised(mel)))
        x = self.input(torch.randn_like(mel[:, :, :1]) if noise is None else noise.mT)
        skips = torch.zeros_like(x)
        for layer in self.layers:
            x, skip = layer(x, mel)
            skips = skips + skip
        return self.output(skips / math.sqrt(len(self.layers))).float().mT
