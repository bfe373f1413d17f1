"""The pauses of a long recording, found by its level."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from data.audio.conversion import resample
from data.audio.streaming import frame_blocks

FRAME_SECONDS = 0.01
_RATE, _FRAME = 16000, 160
# In bins of 100 Hz. Under a room's rumble, a faint "s" shows only in the upper band.
_BAND_STARTS = (1, 12)
_BLOCK_FRAMES = 2000  # over which the noise and the speaker's level are taken to be steady
_ABOVE_NOISE_DB = 6
# A pause is at least so far below the speech, and is surely one from the second figure on.
_NEAREST_DB, _SURELY_DB = 14, 35
_LOUD_WITHIN_DB = 12
_MIN_PAUSE_FRAMES = 8
_MARGIN_SECONDS = 0.2  # of a pause, that a clip keeps at each end
_MAX_CLICK_SECONDS = 0.12  # shorter than any word
_MIN_GAP_SECONDS = 0.2  # longer than the silence before a word's last burst, as in "act"


class Pause(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def clip_end(self) -> float:
        """Where to end the clip before this pause, so that it shares nothing with the next."""
        return round(self.start + min(_MARGIN_SECONDS, self.seconds / 2), 3)

    @property
    def clip_start(self) -> float:
        return round(self.end - min(_MARGIN_SECONDS, self.seconds / 2), 3)


class Pauses(NamedTuple):
    quiet: np.ndarray  # (frames,): whether each could be part of a pause
    loud: np.ndarray  # (frames,): whether each is about as loud as a vowel
    bounds: np.ndarray  # (pauses, 2), in seconds. The recording's ends count as pauses
    speech_db: float  # the level of its vowels, relative to full scale

    @classmethod
    def of_recording(cls, path: Path) -> Self:
        blocks = frame_blocks(path, _RATE, _FRAME, "Finding the pauses in")
        return cls.of_powers(np.concatenate([_band_powers(block) for block in blocks]))

    @classmethod
    def of_audio(cls, audio: np.ndarray, sample_rate: int) -> Self:
        """`audio` is `(samples,)`."""
        audio = resample(audio, sample_rate, _RATE)
        frames = np.pad(audio, (0, -len(audio) % _FRAME)).reshape(-1, _FRAME)
        return cls.of_powers(_band_powers(frames))

    @classmethod
    def of_powers(cls, powers: np.ndarray) -> Self:
        """`powers` is `(frames, bands)`."""
        padded = np.pad(powers, ((1, 2 - bool(len(powers))), (0, 0)))
        levels = 10 * np.log10((padded[:-2] + padded[1:-1] + padded[2:]) / 3 + 1e-12)
        speech_db = float(np.quantile(levels.max(1), 0.95))
        quiet_blocks = []
        loud_blocks = []
        for block in np.array_split(levels, max(1, len(levels) // _BLOCK_FRAMES)):
            speech = max(np.quantile(block.max(1), 0.95), speech_db - _LOUD_WITHIN_DB)
            noise = np.quantile(block, 0.05, axis=0)
            limits = (noise + _ABOVE_NOISE_DB).clip(speech - _SURELY_DB, speech - _NEAREST_DB)
            quiet_blocks.append((block < limits).all(1))
            loud_blocks.append(block.max(1) > speech - _LOUD_WITHIN_DB)
        quiet = np.concatenate(quiet_blocks)
        beyond = np.ones(_MIN_PAUSE_FRAMES, bool)
        edges = np.diff(np.r_[beyond, quiet, beyond], prepend=False, append=False)
        runs = np.flatnonzero(edges).reshape(-1, 2) - len(beyond)
        runs = runs[runs[:, 1] - runs[:, 0] >= _MIN_PAUSE_FRAMES].clip(0, len(quiet))
        return cls(quiet, np.concatenate(loud_blocks), runs * FRAME_SECONDS, speech_db)

    @property
    def seconds(self) -> float:
        return len(self.quiet) * FRAME_SECONDS

    def within(self, earliest: float, latest: float) -> list[Pause]:
        """The pauses that touch this stretch of time."""
        first = np.searchsorted(self.bounds[:, 1], earliest)
        last = np.searchsorted(self.bounds[:, 0], latest, side="right")
        return [Pause(*bounds) for bounds in self.bounds[first:last].tolist()]

    def longest_within(self, earliest: float, latest: float) -> Pause | None:
        """A shorter one nearby may be only the silence within a stop, as before the t of "act"."""
        return max(self.within(earliest, latest), key=lambda pause: pause.seconds, default=None)

    def speech_span(self) -> tuple[float, float] | None:
        """The seconds of a take without the wait at each end, and the key press within it."""
        gaps = [
            pause
            for pause in self.within(0, self.seconds)
            if pause.seconds >= _MIN_GAP_SECONDS or pause.start <= 0 or pause.end >= self.seconds
        ]

        def holds_speech(before: Pause, after: Pause) -> bool:
            frames = slice(round(before.end / FRAME_SECONDS), round(after.start / FRAME_SECONDS))
            return bool(np.count_nonzero(~self.quiet[frames]) * FRAME_SECONDS > _MAX_CLICK_SECONDS)

        spoken = [pair for pair in pairwise(gaps) if holds_speech(*pair)]
        return (spoken[0][0].clip_start, spoken[-1][1].clip_end) if spoken else None

    def loud_seconds(self, start: float, end: float) -> float:
        frames = slice(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS))
        return float(self.loud[frames].sum() * FRAME_SECONDS)


def _band_powers(frames: np.ndarray) -> np.ndarray:
    """`(frames, samples)` to `(frames, bands)` shares of the mean square."""
    window = np.hanning(_FRAME)
    spectra = np.square(np.abs(np.fft.rfft(frames * window)))
    scale = 2 / (_FRAME * np.square(window).sum())
    return (np.add.reduceat(spectra, _BAND_STARTS, axis=1) * scale).astype(np.float32)
