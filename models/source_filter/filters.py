"""Filters that change every few milliseconds, applied by overlap-add."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.sequences import overlap_add

_LINEAR_BELOW_HERTZ = 1000.0


class VaryingFilter(nn.Module):
    """Applies another frequency response every `step` samples, and fades between them.

    Each piece of the source is two steps long. Its response may begin one step before it, and must
    have died away within the `steps_per_fft` steps of the transform.
    """

    window: Tensor

    def __init__(self, step: int, steps_per_fft: int) -> None:
        super().__init__()
        self.step = step
        self.size = step * steps_per_fft
        self.bins = self.size // 2 + 1
        self.register_buffer("window", torch.hann_window(2 * step), persistent=False)

    def forward(self, source: Tensor, gain: Tensor, phase: Tensor | None = None) -> Tensor:
        """`(..., batch, steps * step)` to the same, by responses of `(batch, steps, bins)`."""
        step = self.step
        padded = F.pad(source, (step // 2, step // 2))
        halves = padded.reshape(*source.shape[:-1], -1, step)
        pieces = torch.cat([halves[..., :-1, :], halves[..., 1:, :]], dim=-1) * self.window
        pieces = F.pad(pieces, (step, self.size - 3 * step))

        if torch.onnx.is_in_onnx_export():
            filtered = self._by_matrices(pieces, gain, phase)
        else:
            response = gain
            if phase is not None:
                response = torch.complex(gain * phase.cos(), gain * phase.sin())
            filtered = torch.fft.irfft(torch.fft.rfft(pieces) * response, self.size)

        overlapped = overlap_add(filtered, step)
        delay = step + step // 2
        return overlapped[..., delay : delay + source.shape[-1]]

    def _by_matrices(self, pieces: Tensor, gain: Tensor, phase: Tensor | None) -> Tensor:
        """The same transforms for ONNX, which has no complex numbers."""
        forward = np.fft.rfft(np.eye(self.size))
        real = pieces @ torch.from_numpy(forward.real).float() * gain
        imaginary = pieces @ torch.from_numpy(forward.imag).float() * gain
        if phase is not None:
            cosine, sine = phase.cos(), phase.sin()
            real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
        from_real = torch.from_numpy(np.fft.irfft(np.eye(self.bins), self.size)).float()
        from_imaginary = torch.from_numpy(np.fft.irfft(1j * np.eye(self.bins), self.size)).float()
        return real @ from_real + imaginary @ from_imaginary


def curve_basis(points: int, bins: int, sample_rate: int) -> Tensor:
    """`(points, bins)`: interpolates linearly between points that are spaced as on a mel scale."""
    warped = torch.log1p(torch.linspace(0, sample_rate / 2, bins) / _LINEAR_BELOW_HERTZ)
    positions = warped / warped[-1] * (points - 1)
    return (1 - (positions - torch.arange(points)[:, None]).abs()).clamp(min=0)


def minimum_phase(log_gain: Tensor) -> Tensor:
    """`(..., bins)` to the phase of the causal filter with that gain. The map is linear."""
    cepstrum = torch.fft.irfft(log_gain)
    middle = cepstrum.shape[-1] // 2
    folding = cepstrum.new_zeros(cepstrum.shape[-1])
    folding[: middle + 1] = 1
    folding[1:middle] = 2
    return torch.fft.rfft(cepstrum * folding).imag
