"""Vocos (Siuzdak, arXiv 2306.00814): ConvNeXt blocks at the frame rate, then an inverse STFT."""

import math

import torch
from torch import Tensor, nn

from models.layers.convnext import ConvNextBlock
from models.layers.convolution import Conv
from models.vocoders.conditioning import standardised
from models.vocoders.inverse_stft import InverseStft
from models.vocoders.settings import VocosSettings
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_MAX_LOG_MAGNITUDE = 6.0  # above a full-scale tone's; it keeps `exp` finite


class MelPrior(nn.Module):
    """The magnitudes that a mel implies, as in FreeV (Lv et al., arXiv 2406.08196)."""

    inverse: Tensor
    envelope: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        spectrograms = Spectrograms(audio)
        self.nepers = spectrograms.nepers
        self.register_buffer("envelope", spectrograms.band_levels())
        self.register_buffer("inverse", spectrograms.inverse_filters().T.contiguous())

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, frames, bins)` natural logarithms."""
        with torch.autocast(mel.device.type, enabled=False):
            bands = (mel.mT * self.nepers).exp()
            # The pseudo-inverse sharpens the harmonics, but goes below zero between them.
            magnitudes = torch.maximum(bands @ self.inverse, 0.1 * bands @ self.envelope)
        return magnitudes.clamp(min=1e-4).log()


class Vocos(nn.Module):
    """With a `mel_prior`, the network only corrects magnitudes that are roughly right already."""

    def __init__(self, audio: AudioSettings, sizes: VocosSettings) -> None:
        super().__init__()
        channels = sizes.channels
        layers = sizes.layers
        self.backbone = nn.Sequential(
            Conv(audio.n_mels, channels, 7),
            nn.LayerNorm(channels, eps=1e-6),
            *(ConvNextBlock(channels, sizes.inner_channels, 1 / layers) for _ in range(layers)),
            nn.LayerNorm(channels, eps=1e-6),
        )
        self.head = nn.Linear(channels, 2 * audio.bins)
        for module in self.modules():
            if isinstance(module, nn.Linear | Conv):
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.get_parameter("bias"))
        self.prior = MelPrior(audio) if sizes.mel_prior else None
        self.inverse = InverseStft(audio)

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`."""
        level, phase = self.head(self.backbone(standardised(mel))).float().chunk(2, dim=2)
        if self.prior is not None:
            level = level + self.prior(mel)
        magnitude = level.clamp(max=_MAX_LOG_MAGNITUDE).exp()
        # Phases of zero then put a pulse in the frame's middle, where the window lets it through.
        phase = phase + math.pi * (torch.arange(phase.shape[2], device=phase.device) % 2)
        return self.inverse(magnitude * phase.cos(), magnitude * phase.sin())
