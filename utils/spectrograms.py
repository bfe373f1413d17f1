"""Spectrograms as VITS and HiFi-GAN define them, always in float32."""

import torch
import torch.nn.functional as F
import torchaudio.functional
from torch import Tensor, nn

from utils.settings import AudioSettings


class Spectrograms(nn.Module):
    """`samples // hop_length` frames per signal, so that frames and samples slice together."""

    window: Tensor
    mel_filters: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        self.audio = audio
        filters = torchaudio.functional.melscale_fbanks(
            audio.bins,
            audio.f_min,
            audio.f_max or audio.sample_rate / 2,
            audio.n_mels,
            audio.sample_rate,
            norm="slaney",
            mel_scale="slaney",
        )
        self.register_buffer("mel_filters", filters.T.contiguous(), persistent=False)
        self.register_buffer("window", torch.hann_window(audio.win_length), persistent=False)

    def linear(self, audio: Tensor) -> Tensor:
        """`(batch, 1, samples)` to `(batch, bins, frames)` magnitudes."""
        settings = self.audio
        overlap = settings.n_fft - settings.hop_length
        # A signal too short to be reflected is the few frames of a one-letter text.
        mode = "reflect" if audio.shape[2] > overlap - overlap // 2 else "constant"
        spectrum = torch.stft(
            F.pad(audio.float(), (overlap // 2, overlap - overlap // 2), mode=mode).squeeze(1),
            settings.n_fft,
            settings.hop_length,
            settings.win_length,
            self.window,
            center=False,
            return_complex=True,
        )
        return (spectrum.real.square() + spectrum.imag.square() + 1e-6).sqrt()

    def to_mel(self, linear: Tensor) -> Tensor:
        """`(batch, bins, frames)` magnitudes to `(batch, mels, frames)` natural logarithms."""
        with torch.autocast(linear.device.type, enabled=False):
            return (self.mel_filters @ linear.float()).clamp(min=1e-5).log()

    def mel(self, audio: Tensor) -> Tensor:
        """`(batch, 1, samples)` to `(batch, mels, frames)` natural logarithms."""
        return self.to_mel(self.linear(audio))


def magnitudes(audio: Tensor, size: int) -> Tensor:
    """`(batch, 1, samples)` to a centred `(batch, size / 2 + 1, frames)`, hopping a quarter."""
    window = torch.hann_window(size, device=audio.device)
    spectrum = torch.stft(
        audio[:, 0].float(), size, window=window, pad_mode="constant", return_complex=True
    )
    return (spectrum.real.square() + spectrum.imag.square() + 1e-7).sqrt()
