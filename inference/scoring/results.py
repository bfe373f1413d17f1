"""What is kept of each scored system, and of each comparison between two."""

import math
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import soundfile

from inference.scoring.intervals import (
    Interval,
    Measure,
    difference,
    has_enough_nonzero,
    has_enough_sentences,
    interval_of,
    values_of,
)
from inference.scoring.readings import Reading
from utils.files import written_aside
from utils.run.record.history import Contrast, RunHistory, contrast_of
from utils.settings import HIGHER_IS_BETTER

Verdict = Literal["better", "worse", "same", "too close", "too few"]

# Its differences come from the machine's load as well, which no choice of sentences shows.
_UNCOMPARED = ("real_time_factor",)


class ClipResult(NamedTuple):
    """What is kept of a reading. Its audio waits on disk, so that memory does not fill."""

    scores: Mapping[str, float]
    heard: str | None
    failure: str | None
    audio_file: Path | None


class Result(NamedTuple):
    name: str
    measures: Mapping[str, Measure]
    intervals: Mapping[str, Interval | None]
    clips: Sequence[ClipResult]
    settings: Mapping[str, Any] = {}  # how it spoke
    step: int | None = None
    weights: str | None = None  # their digest
    history: RunHistory | None = None

    @property
    def scores(self) -> dict[str, float]:
        return values_of(self.measures)


class Difference(NamedTuple):
    value: float
    interval: Interval | None
    verdict: Verdict  # on the first of the two


class Comparison(NamedTuple):
    first: Result
    second: Result
    differences: Mapping[str, Difference]  # the first's scores minus the second's
    contrast: Contrast | None  # if both are runs'


def result_of(
    name: str, readings: Sequence[Reading], measures: Mapping[str, Measure], folder: Path | None
) -> Result:
    """With a `folder`, the audio is kept there for a page. Otherwise it is dropped."""
    clips = []
    for reading in readings:
        audio_file = _write_flac(reading, folder) if folder else None
        clips.append(ClipResult(reading.scores, reading.heard, reading.failure, audio_file))
    intervals = {score: _possible(score, interval_of(measures[score])) for score in measures}
    return Result(name, measures, intervals, clips)


def compare(first: Result, second: Result) -> Comparison:
    shared = [name for name in first.measures if name in second.measures]
    differences = {
        name: paired_difference(name, first.measures[name], second.measures[name])
        for name in shared
        if name not in _UNCOMPARED
    }
    contrast = None
    if first.history and second.history:
        contrast = contrast_of(first.history, second.history)
    return Comparison(first, second, differences, contrast)


def paired_difference(score: str, first: Measure, second: Measure) -> Difference:
    measure = difference(first, second)
    interval = interval_of(measure)
    if not has_enough_sentences(measure) or math.isnan(measure.value):
        return Difference(measure.value, None, "too few")
    if interval is None and measure.value == 0:
        return Difference(measure.value, None, "same")
    if interval is not None and interval[0] <= 0 <= interval[1]:
        return Difference(measure.value, interval, "too close")
    # Where most sentences tie, a few that lean one way can do so by chance.
    if not has_enough_nonzero(measure):
        return Difference(measure.value, None, "too few")
    is_better = (measure.value > 0) == (score in HIGHER_IS_BETTER)
    return Difference(measure.value, interval, "better" if is_better else "worse")


def _possible(score: str, interval: Interval | None) -> Interval | None:
    """Centring can move an end past what the score can be."""
    if interval is None:
        return None
    low, high = interval
    return (low, min(high, 1.0)) if score in ("similarity", "stoi") else (max(low, 0.0), high)


def _write_flac(reading: Reading, folder: Path) -> Path:
    path = folder / f"{uuid.uuid4()}.flac"
    with written_aside(path, durable=False) as aside:
        soundfile.write(aside, reading.audio.clip(-1, 1), reading.sample_rate, format="FLAC")
    return path
