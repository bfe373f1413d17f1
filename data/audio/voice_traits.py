"""A few numbers that differ more between people than between one person's clips."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from data.audio.conversion import resample

_RATE, _FRAME, _HOP, _FFT = 16000, 640, 320, 1024
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_LOUD_WITHIN_DB = 18
_MAX_FRAMES = 150
_LOWEST_PITCH, _HIGHEST_PITCH = 65, 500
_VOICED = 0.6  # the correlation of a frame with itself, a period later
_BANDS, _CEPSTRA = 48, 24
_LOWEST_HZ, _HIGHEST_HZ = 120, 7000
_MIN_VARIANCE = 0.1  # in dB squared; a steady tone has none


def voice_traits(audio: np.ndarray, sample_rate: int) -> dict[str, Any]:
    """The median `pitch` of `(samples,)` in Hz or None, and its `timbre`: its mean cepstra."""
    spectra = _loud_spectra(audio, sample_rate)
    return {"pitch": _median_pitch(spectra), "timbre": _cepstra(spectra).mean(0).round(2).tolist()}


def timbre_whitening(audios: Iterable[np.ndarray], sample_rate: int) -> np.ndarray:
    """A `(cepstra, cepstra)` matrix that shrinks what varies within these clips.

    That is mostly what is being said, so distances between whitened timbres show who says it.
    """
    cepstra = (_cepstra(_loud_spectra(audio, sample_rate)) for audio in audios)
    deviations = np.concatenate([frames - frames.mean(0) for frames in cepstra])
    variances, directions = np.linalg.eigh(deviations.T @ deviations / len(deviations))
    return np.asarray(directions / np.sqrt(variances.clip(min=_MIN_VARIANCE)))


def _loud_spectra(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    audio = resample(audio, sample_rate, _RATE)
    frames = sliding_window_view(np.pad(audio, (0, _FRAME)), _FRAME)[::_HOP]
    powers = frames.var(1)
    frames = frames[powers >= powers.max() * 10 ** (-_LOUD_WITHIN_DB / 10)]
    frames = frames[:: len(frames) // _MAX_FRAMES + 1]
    return np.asarray(np.square(np.abs(np.fft.rfft(frames * _WINDOW, _FFT))) + 1e-20)


def _cepstra(spectra: np.ndarray) -> np.ndarray:
    """`(frames, bins)` powers to `(frames, cepstra)` in dB, without the overall level."""
    # Unlike a matrix product, this starts no threads beside the other workers.
    bands = np.einsum("fb,mb->fm", spectra, _mel_bands())
    levels = 10 * np.log10(bands + 1e-6 * bands.max(1, keepdims=True))
    cosines = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(1, _CEPSTRA + 1)) / _BANDS)
    return np.asarray(levels @ cosines * 2 / _BANDS)


def _median_pitch(spectra: np.ndarray) -> float | None:
    """By autocorrelation, which is rough but costs next to nothing."""
    lags = np.arange(_RATE // _HIGHEST_PITCH, _RATE // _LOWEST_PITCH)
    window = np.fft.irfft(np.square(np.abs(np.fft.rfft(_WINDOW, _FFT))))
    correlations = np.fft.irfft(spectra)
    correlations = correlations[:, lags] / correlations[:, :1] / (window[lags] / window[0])
    # Two periods correlate as well as one, so the shorter lag gets a small lead.
    best = (correlations - 0.08 * np.log2(lags)).argmax(1)
    voiced = best[(correlations[np.arange(len(best)), best] > _VOICED) & (best > 0)]
    return round(float(np.median(_RATE / lags[voiced])), 1) if len(voiced) >= 5 else None


@cache
def _mel_bands() -> np.ndarray:
    """`(bands, bins)` triangles."""
    mels = np.log1p(np.fft.rfftfreq(_FFT, 1 / _RATE) / 700)
    centres = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700), _BANDS)
    distances = np.abs(mels - centres[:, None]) / (centres[1] - centres[0])
    return np.asarray(np.maximum(0, 1 - distances), np.float32)
