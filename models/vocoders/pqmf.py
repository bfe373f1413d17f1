"""A pseudo-quadrature mirror filter bank (Nguyen, 1994): audio as four bands at a quarter rate."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BANDS = 4
_REACH = 31  # taps on each side of the middle one
_CUTOFF, _KAISER_BETA = 0.142, 9.0  # at which the bands' aliases cancel best


@cache
def _filters(device: torch.device) -> Tensor:
    """`(bands, 1, taps)` for analysis. Synthesis is its transpose."""
    time, band = np.arange(-_REACH, _REACH + 1), np.arange(BANDS)[:, None]
    prototype = _CUTOFF * np.sinc(_CUTOFF * time) * np.kaiser(len(time), _KAISER_BETA)
    carriers = np.cos((2 * band + 1) * np.pi / (2 * BANDS) * time + (-1) ** band * np.pi / 4)
    return torch.tensor(2 * prototype * carriers, dtype=torch.float32, device=device)[:, None]


def split_bands(audio: Tensor) -> Tensor:
    """`(batch, 1, samples)` to `(batch, bands, samples / bands)`."""
    with torch.autocast(audio.device.type, enabled=False):
        return F.conv1d(audio.float(), _filters(audio.device), stride=BANDS, padding=_REACH)


def merge_bands(bands: Tensor) -> Tensor:
    """`(batch, bands, samples / bands)` to `(batch, 1, samples)`."""
    filters = BANDS * _filters(bands.device)
    with torch.autocast(bands.device.type, enabled=False):
        return F.conv_transpose1d(
            bands.float(), filters, stride=BANDS, padding=_REACH, output_padding=BANDS - 1
        )
