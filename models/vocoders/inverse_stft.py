"""From frames back to audio: the inverse of `Spectrograms`' framing."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.sequences import overlap_add
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms


class InverseStft(nn.Module):
    """Unlike `torch.istft`, it gives `frames * hop` samples, reads nothing back, and exports."""

    window: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        self.size, self.hop_length = audio.n_fft, audio.hop_length
        self.margins = Spectrograms(audio).margins
        spare = audio.n_fft - audio.win_length
        window = F.pad(torch.hann_window(audio.win_length), (spare // 2, spare - spare // 2))
        self.register_buffer("window", window, persistent=False)

    def forward(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Two `(batch, frames, bins)` to `(batch, 1, samples)`."""
        before, after = self.margins
        return self.with_margins(real, imaginary)[:, None, before : -after or None]

    def with_margins(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Like `forward`, but `(batch, samples)` with the margins that the frames reach into."""
        if torch.onnx.is_in_onnx_export():  # which knows no complex numbers
            unit = np.eye(self.size // 2 + 1)
            from_real = torch.from_numpy(np.fft.irfft(unit, self.size)).float()
            from_imaginary = torch.from_numpy(np.fft.irfft(1j * unit, self.size)).float()
            frames = real @ from_real + imaginary @ from_imaginary
        else:
            # A real signal has no imaginary part at 0 Hz or Nyquist, but cuFFT would use one.
            imaginary = F.pad(imaginary[..., 1 : (self.size + 1) // 2], (1, 1 - self.size % 2))
            frames = torch.fft.irfft(torch.complex(real, imaginary), self.size)
        weights = self._overlap_add(torch.ones_like(frames[:1]) * self.window.square())
        return self._overlap_add(frames * self.window) / weights.clamp(min=1e-3)

    def _overlap_add(self, frames: Tensor) -> Tensor:
        spare = -self.size % self.hop_length
        padded = F.pad(frames, (0, spare)) if spare else frames
        return overlap_add(padded, self.hop_length)[:, : -spare or None]
