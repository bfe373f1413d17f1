"""The ripple that a pitch leaves in a mel spectrum.

A decoder that is given the ripple only has to predict its depth. It can then follow any pitch, even
one that its corpus lacked.
"""

import math

import torch
from torch import Tensor, nn

from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_LOWEST_PITCH = 40.0  # in Hz
_OCTAVES, _STEPS_PER_OCTAVE = 5, 240
_PEAK_WIDTH = 0.8  # in bins: the deviation of a Gaussian that fits a Hann window's main lobe
_TROUGH = 0.03  # of a peak's height


class Harmonics(nn.Module):
    ripples: Tensor

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        steps = torch.arange(_OCTAVES * _STEPS_PER_OCTAVE)[:, None]
        pitch = _LOWEST_PITCH * 2 ** (steps / _STEPS_PER_OCTAVE)
        frequency = torch.linspace(0, audio.sample_rate / 2, audio.bins)
        distance = frequency - (frequency / pitch).round().clamp(min=1) * pitch
        width = _PEAK_WIDTH * audio.sample_rate / audio.win_length
        comb = _TROUGH + (-(distance / width).square() / 2).exp()
        spectrograms = Spectrograms(audio)
        flat = comb.mean(1, keepdim=True).expand_as(comb)
        ripples = spectrograms.to_mel(comb.T) - spectrograms.to_mel(flat.T)
        self.register_buffer("ripples", ripples.T.contiguous(), persistent=False)

    def forward(self, pitch: Tensor) -> Tensor:
        """`(batch, frames)` in Hz to `(batch, frames, mels)`."""
        step = (pitch.log2() - math.log2(_LOWEST_PITCH)) * _STEPS_PER_OCTAVE
        step = step.nan_to_num().clamp(0, len(self.ripples) - 2)
        below = step.long()
        return self.ripples[below].lerp(self.ripples[below + 1], step.frac()[..., None])
