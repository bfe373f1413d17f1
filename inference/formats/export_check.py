"""Measures how far an exported graph's audio is from PyTorch's."""

import math

import numpy as np
import torch

from utils.spectrograms import magnitudes

TOLERANCE = 1e-3  # of full scale; float32 rounding alone can reach 2e-4

_WINDOW_SAMPLES = 256
_WINDOW_ENERGY = 3 / 8 * _WINDOW_SAMPLES  # of a Hann window


def audio_error(expected: np.ndarray, exported: np.ndarray, has_pulses: bool) -> float:
    """The largest difference between two `(batch, 1, samples)` arrays, as a share of full scale.

    A source-filter decoder `has_pulses`, which it places by summing its pitch. That also sums the
    pitch's rounding errors, until the pulses lie a fraction of a sample apart. Nobody can hear it,
    so such audio is compared by its short-time magnitudes, and not sample by sample.
    """
    if expected.shape != exported.shape:
        return math.inf
    if not has_pulses:
        return float(np.abs(expected - exported).max())
    difference = _spectra(expected) - _spectra(exported)
    window_powers = difference.square().mean(1) / _WINDOW_ENERGY
    return math.sqrt(window_powers.max())


def _spectra(audio: np.ndarray) -> torch.Tensor:
    """`(batch, bins, windows)`, without the windows in which an end may cut through a pulse."""
    return magnitudes(torch.from_numpy(audio), _WINDOW_SAMPLES)[..., 2:-2]
