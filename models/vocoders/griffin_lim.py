"""Fast Griffin-Lim (Perraudin, Balazs and Søndergaard, 2013): a vocoder that needs no training."""

import torch
from torch import Tensor, nn

from models.vocoders.inverse_stft import InverseStft
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_MOMENTUM = 0.99


class GriffinLim(nn.Module):
    from_bands: Tensor

    def __init__(self, audio: AudioSettings, iterations: int = 32) -> None:
        super().__init__()
        spectrograms = Spectrograms(audio)
        self.iterations = iterations
        self.nepers = spectrograms.nepers
        self.register_buffer("from_bands", spectrograms.inverse_filters(), persistent=False)
        self.inverse = InverseStft(audio)

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`, from random phases."""
        inverse = self.inverse
        magnitude = (self.from_bands @ (mel * self.nepers).exp()).clamp(min=0).mT
        spectrum = torch.polar(magnitude, 2 * torch.pi * torch.rand_like(magnitude))
        previous = torch.zeros_like(spectrum)
        for _ in range(self.iterations):
            audio = inverse.with_margins(spectrum.real, spectrum.imag)
            frames = audio.unfold(1, inverse.size, inverse.hop_length)
            rebuilt = torch.fft.rfft(frames * inverse.window)
            spectrum = magnitude * (rebuilt + _MOMENTUM * (rebuilt - previous)).sgn()
            previous = rebuilt
        return inverse(spectrum.real, spectrum.imag)
