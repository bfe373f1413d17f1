"""Spectral and pitch distances between two readings of a sentence, after warping time."""

from typing import NamedTuple

import numpy as np

from data.audio.conversion import resample
from data.audio.measurements import speech_bounds
from inference.scoring.judges.warping import warping_path

_RATE = 16000
_HOP = 160
_BANDS = 80
_COEFFICIENTS = 24
_RANGE_DB = 80  # below the loudest band; what lies deeper is inaudible, and would dominate


class Contours(NamedTuple):
    """One reading, every 10 ms, without the silence at its ends."""

    cepstra: np.ndarray  # (frames, coefficients), in dB, without the level
    pitch: np.ndarray  # (frames,), in Hz; NaN where unvoiced


def contours(audio: np.ndarray, sample_rate: int) -> Contours:
    import librosa
    import parselmouth

    audio = resample(audio, sample_rate, _RATE)
    audio = audio[slice(*speech_bounds(audio, _RATE))]
    audio = np.pad(audio, (0, max(0, _RATE // 10 - len(audio))))  # Praat needs three periods
    power = librosa.feature.melspectrogram(
        y=audio, sr=_RATE, n_fft=512, hop_length=_HOP, n_mels=_BANDS
    )
    decibels = librosa.power_to_db(power, ref=np.max, amin=1e-20, top_db=_RANGE_DB).T
    # Scaled so that the distance of two frames is the RMS difference of their smoothed spectra.
    orders = np.arange(1, _COEFFICIENTS + 1)
    bands = np.arange(_BANDS) + 0.5
    cosines = np.cos(np.pi / _BANDS * bands[:, None] * orders) * np.sqrt(2) / _BANDS
    track = parselmouth.Sound(audio, _RATE).to_pitch(_HOP / _RATE, pitch_floor=60)
    pitch = [track.get_value_at_time(frame * _HOP / _RATE) for frame in range(len(decibels))]
    return Contours(decibels @ cosines, np.array(pitch))


def distances(first: Contours, second: Contours) -> tuple[float, float]:
    """Mel-cepstral distortion in dB, and the mean pitch error in cents (NaN if unvoiced)."""
    first_frames, second_frames = warping_path(first.cepstra, second.cepstra).T
    differences = first.cepstra[first_frames] - second.cepstra[second_frames]
    distortion = np.linalg.norm(differences, axis=1).mean()
    cents = np.abs(1200 * np.log2(first.pitch[first_frames] / second.pitch[second_frames]))
    voiced = cents[np.isfinite(cents)]
    return float(distortion), float(voiced.mean()) if len(voiced) else float("nan")
