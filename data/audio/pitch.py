"""Each frame's pitch, by SwiftF0 (Nieradzik, 2025, arXiv 2508.18440)."""

import importlib.metadata
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from data.cache import Entry, Features
from data.clips import Clip, cached
from data.features import AudioFeatures
from data.rows import Row
from utils.settings import AudioSettings, CorpusSettings

_HIGHEST = 1000.0  # in Hz; what lies above it in speech is a whistle or a hiss
_UNVOICED_PITCH = 160.0  # in Hz, for a clip that is whispered throughout

Tracker = Callable[[np.ndarray, AudioSettings], dict[str, np.ndarray]]


def track_pitch(signal: np.ndarray, audio: AudioSettings) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's pitch in Hz, interpolated across unvoiced frames, and whether it is voiced.

    `signal` is `(samples,)`, and both results are `(frames,)`.
    """
    gain = 0.5 / max(float(np.abs(signal).max()), 1e-6)  # SwiftF0 misses a quiet voice
    track = _tracker(os.getpid()).detect(signal * gain, audio.sample_rate, fmax=_HIGHEST)
    middles = (np.arange(len(signal) // audio.hop_length) + 0.5) / audio.frame_rate
    sure = track.confidence >= 0.5
    if not sure.any():
        return np.full(len(middles), _UNVOICED_PITCH, np.float32), np.zeros(len(middles), bool)
    pitch = np.exp(np.interp(middles, track.timestamps[sure], np.log(track.pitch_hz[sure])))
    return pitch.astype(np.float32), np.interp(middles, track.timestamps, track.confidence) >= 0.5


def pitch_arrays(signal: np.ndarray, audio: AudioSettings) -> dict[str, np.ndarray]:
    pitch, voiced = track_pitch(signal, audio)
    return {"pitch": pitch, "voiced": voiced}


def cached_pitch(
    clips: Sequence[Clip],
    config: CorpusSettings,
    track: Tracker = pitch_arrays,
    name: str = "pitch",
) -> dict[Row, Entry]:
    """Each clip's cache entry, with the arrays that `track` returns."""
    settings = AudioFeatures(config.audio.sample_rate, config.dataset_params).depends_on | {
        "hop": config.audio.hop_length,
        "tracker": importlib.metadata.version("swift-f0"),
    }
    return cached(clips, name, settings, partial(_track_clip, track, config.audio), parallel=True)


def _track_clip(track: Tracker, audio: AudioSettings, clip: Clip) -> Features:
    # A clip that is shorter than a frame still needs a pitch.
    signal = np.pad(clip.audio(), (0, max(0, audio.hop_length - clip.samples)))
    return Features({}, track(signal, audio))


@cache
def _tracker(_process: int) -> Any:
    """A tracker for each process, since an ONNX session does not survive a fork."""
    from swift_f0 import SwiftF0  # onnxruntime is slow to import

    return SwiftF0(threads=1)
