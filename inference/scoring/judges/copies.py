"""Scores of a vocoder's copy, which keeps its recording's timing. Signals are `(samples,)`."""

import math
import warnings

import numpy as np
import torch

from data.audio.conversion import resample
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_PESQ_RATE = 16000
_WORST_PESQ = 1.0


def stoi(recording: np.ndarray, copy: np.ndarray, sample_rate: int) -> float:
    """Intelligibility (Taal et al., 2011), up to 1. NaN for under 0.4 s of speech."""
    import pystoi

    if len(recording) < 0.4 * sample_rate:
        return math.nan
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return float(pystoi.stoi(recording, copy, sample_rate))
        except RuntimeWarning:  # pystoi would go on to call that 0
            return math.nan


def pesq(recording: np.ndarray, copy: np.ndarray, sample_rate: int) -> float:
    """Wide-band quality (ITU-T P.862.2), from 1 to 4.64. NaN where it finds no utterance."""
    import pesq as package

    if not copy.any():
        return _WORST_PESQ
    signals = (resample(signal, sample_rate, _PESQ_RATE) for signal in (recording, copy))
    try:
        return float(package.pesq(_PESQ_RATE, *signals, "wb"))
    except package.PesqError:
        return math.nan


def mel_distance(recording: np.ndarray, copy: np.ndarray, sample_rate: int) -> float:
    """The mean absolute difference, in nepers, of 80 mel bands up to half the sample rate."""
    audio = AudioSettings(sample_rate=sample_rate)
    if len(recording) < audio.n_fft:
        return math.nan
    mels = Spectrograms(audio).mel(torch.from_numpy(np.stack([recording, copy]))[:, None])
    return float((mels[0] - mels[1]).abs().mean())
