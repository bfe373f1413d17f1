"""A contour as ten Mexican-hat wavelet scales (Suni et al., 2013), which sum to it again."""

import math

import torch
from torch import Tensor

from models.layers.sequences import time_means

SCALES = 10  # an octave apart, from one frame on


def standardised(contour: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns a `(batch, frames, 1)` contour's z-scores, its mean and its deviation."""
    mean = time_means(contour, mask)
    deviation = (time_means((contour - mean).square(), mask) + 1e-6).sqrt()
    return (contour - mean) / deviation * mask, mean, deviation


def wavelet_transform(contour: Tensor) -> Tensor:
    """`(batch, frames, 1)` to `(batch, frames, SCALES)`. Zeros at the end change nothing."""
    frames, device = contour.shape[1], contour.device
    offsets = torch.fft.fftfreq(2 * frames, 1 / (2 * frames), device=device)
    scales = 2.0 ** torch.arange(SCALES, device=device)
    squared = (offsets[:, None] / scales).square()
    # At this height, the scales' responses to any frequency between them add up to 1.
    hats = (1 - squared) * (-squared / 2).exp() / scales * math.log(2) / math.sqrt(math.tau)
    spectrum = torch.fft.rfft(contour, 2 * frames, dim=1) * torch.fft.rfft(hats, dim=0)
    return torch.fft.irfft(spectrum, 2 * frames, dim=1)[:, :frames]
