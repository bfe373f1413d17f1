"""Measures pitch and buzz with Praat, which no part of training uses."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import parselmouth

FRAME_RATE = 22050 / 256
_BUZZ_WITHIN_HERTZ = 2


class Pitch(NamedTuple):
    """A failing decoder repeats itself every frame, which a tracker takes for a pitch.

    Voiced frames near a multiple of the frame rate count as buzz, and not towards the median. Of
    real speech, about 5% lies there by chance.
    """

    median: float  # in Hz
    buzz: float  # the share of the voiced frames

    def __str__(self) -> str:
        return f"{self.median:.0f} Hz, buzz {self.buzz:.1%}"


def measure_pitch(sounds: Iterable[tuple[np.ndarray, int]]) -> Pitch:
    """Over all voiced frames of the sounds, each of which is `(samples,)` and its rate."""
    tracks = (
        parselmouth.Sound(audio.astype(np.float64), rate).to_pitch(
            pitch_floor=60, pitch_ceiling=600
        )
        for audio, rate in sounds
    )
    pitch = np.concatenate([track.selected_array["frequency"] for track in tracks])
    pitch = pitch[pitch > 0]
    buzzes = abs(pitch - FRAME_RATE * np.round(pitch / FRAME_RATE)) < _BUZZ_WITHIN_HERTZ
    return Pitch(float(np.median(pitch[~buzzes])), float(buzzes.mean()))
