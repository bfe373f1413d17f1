"""Tiers of labelled intervals, and TextGrid files as Montreal Forced Aligner writes them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from praatio import textgrid as praatio

from utils.errors import UserError, some_of
from utils.files import written_aside

_SILENCES = ("sil", "sp", "<eps>")  # MFA's; its `spn` is a word that it could not pronounce


class Interval(NamedTuple):
    start: float
    end: float
    label: str


class TextGrid(NamedTuple):
    seconds: float
    tiers: dict[str, list[Interval]]

    def tier(self, name: str, speaker: str | None = None) -> list[Interval]:
        """`words` or `phones`, from 0 to the end, with one empty interval for each silence."""
        own = [
            key
            for key in self.tiers
            for owner, _, kind in [key.rpartition(" - ")]
            if kind.strip().lower() == name.lower() and (speaker is None or owner in ("", speaker))
        ]
        if len(own) != 1:
            wanted = f"{speaker} - {name}" if speaker else name
            raise UserError(f"Of the tiers {some_of(self.tiers)}, not just one is '{wanted}'.")
        silences = ("", "<eps>") if name.lower() == "words" else ("", *_SILENCES)
        intervals, reached = [], 0.0
        for start, end, label in self.tiers[own[0]]:
            if label.strip() not in silences:
                intervals += [Interval(reached, start, "")] * (start > reached)
                intervals.append(Interval(start, end, label.strip()))
                reached = end
        return intervals + [Interval(reached, self.seconds, "")] * (self.seconds > reached)


def frame_durations(intervals: Sequence[Interval], frame_rate: float, frames: int) -> list[int]:
    """A tier's durations, which sum to `frames`. Its boundaries are rounded, so none drifts."""
    ends = [min(frames, round(interval.end * frame_rate)) for interval in intervals[:-1]]
    return [end - start for start, end in pairwise([0, *ends, frames])]


def write_textgrid(path: Path, grid: TextGrid) -> None:
    """In the long form, as UTF-8."""
    document = praatio.Textgrid(0, grid.seconds)
    for name, intervals in grid.tiers.items():
        document.addTier(praatio.IntervalTier(name, intervals, 0, grid.seconds))
    with written_aside(path, durable=False) as aside:
        document.save(str(aside), "long_textgrid", includeBlankSpaces=True)
