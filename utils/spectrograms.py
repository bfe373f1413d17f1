"""Spectrograms as VITS, HiFi-GAN and SpeechT5 define them, always in float32."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
import torchaudio.functional
from torch import Tensor, nn

from utils.settings import AudioSettings, MelConvention


class _Convention(NamedTuple):
    added_power: float  # to each bin, before the square root
    floor: float  # of each band, before the logarithm
    base: float = math.e
    centred: bool = False  # on the first sample of its hop, and not on the middle one


_CONVENTIONS: dict[MelConvention, _Convention] = {
    "vits": _Convention(1e-6, 1e-5),
    "hifigan": _Convention(1e-9, 1e-5),
    "speecht5": _Convention(0.0, 1e-10, base=10, centred=True),
}


class Spectrograms(nn.Module):
    """`samples // hop_length` frames per signal, so that frames and samples slice together."""

    window: Tensor
    mel_filters: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        self.audio = audio
        self._convention = _CONVENTIONS[audio.mel_convention]
        self.nepers = math.log(self._convention.base)  # in one unit of these logarithms
        filters = torchaudio.functional.melscale_fbanks(
            audio.bins,
            audio.f_min,
            audio.top_frequency,
            audio.n_mels,
            audio.sample_rate,
            norm="slaney",
            mel_scale="slaney",
        )
        self.register_buffer("mel_filters", filters.T.contiguous(), persistent=False)
        self.register_buffer("window", torch.hann_window(audio.win_length), persistent=False)

    @property
    def margins(self) -> tuple[int, int]:
        """How many samples the frames reach before and after the hops that they stand for."""
        overlap = self.audio.n_fft - self.audio.hop_length
        before = self.audio.n_fft // 2 if self._convention.centred else overlap // 2
        return before, overlap - before

    def inverse_filters(self) -> Tensor:
        """`(bins, mels)`: the pseudo-inverse of the mel filters. It can give negative values."""
        return torch.linalg.pinv(self.mel_filters.double(), rtol=1e-3).float()

    def band_levels(self) -> Tensor:
        """`(mels, bins)`: each bin's magnitude as a smooth and positive mix of the bands'.

        Bins that no band covers take the nearest covered bin's.
        """
        filters = self.mel_filters
        covered = filters.sum(0).nonzero()[:, 0]
        nearest = covered[(covered - torch.arange(self.audio.bins)[:, None]).abs().argmin(1)]
        shares = (filters / filters.sum(0))[:, nearest]
        return shares / filters.sum(1, keepdim=True).clamp(min=1e-9)

    def linear(self, audio: Tensor, has_margins: bool = False) -> Tensor:
        """`(batch, 1, samples)` to `(batch, bins, frames)` magnitudes.

        A part of a longer signal `has_margins` of real samples, which otherwise are reflected.
        """
        settings = self.audio
        audio = audio.float()
        if not has_margins:
            # A signal too short to be reflected is the few frames of a one-letter text.
            mode = "reflect" if audio.shape[2] > max(self.margins) else "constant"
            audio = F.pad(audio, self.margins, mode=mode)
        spectrum = torch.stft(
            audio.squeeze(1),
            settings.n_fft,
            settings.hop_length,
            settings.win_length,
            self.window,
            center=False,
            return_complex=True,
        )
        power = spectrum.real.square() + spectrum.imag.square()
        return (power + self._convention.added_power).sqrt()

    def to_mel(self, linear: Tensor) -> Tensor:
        """`(batch, bins, frames)` magnitudes to `(batch, mels, frames)` logarithms."""
        with torch.autocast(linear.device.type, enabled=False):
            bands = (self.mel_filters @ linear.float()).clamp(min=self._convention.floor)
        return bands.log() / self.nepers

    def mel(self, audio: Tensor, has_margins: bool = False) -> Tensor:
        """`(batch, 1, samples)` to `(batch, mels, frames)` logarithms."""
        return self.to_mel(self.linear(audio, has_margins))


def centred_stft(audio: Tensor, size: int) -> Tensor:
    """`(batch, 1, samples)` to a complex `(batch, size / 2 + 1, frames)`, hopping a quarter."""
    window = torch.hann_window(size, device=audio.device)
    return torch.stft(
        audio[:, 0].float(), size, window=window, pad_mode="constant", return_complex=True
    )


def magnitudes(audio: Tensor, size: int) -> Tensor:
    """`(batch, 1, samples)` to the `(batch, size / 2 + 1, frames)` magnitudes of its STFT."""
    return magnitudes_of(centred_stft(audio, size))


def magnitudes_of(spectrum: Tensor) -> Tensor:
    """A complex tensor's magnitudes, with a floor that keeps logarithms and gradients finite."""
    return (spectrum.real.square() + spectrum.imag.square() + 1e-7).sqrt()
