"""Tiers of labelled intervals, and TextGrid files as Montreal Forced Aligner writes them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from praatio import textgrid as praatio

from utils.errors import UserError, some_of
from utils.outputs import safe_stem

_SILENCES = ("sil", "sp", "<eps>")  # MFA's; its `spn` is a word that it could not pronounce


class Interval(NamedTuple):
    start: float
    end: float
    label: str


class TextGrid(NamedTuple):
    seconds: float
    tiers: dict[str, list[Interval]]

    def tier(self, name: str, speaker: str | None = None) -> list[Interval]:
        """The tier `words` or `phones`, from 0 to the end, with an empty interval per silence."""
        matches = []
        for key, tier in self.tiers.items():
            owner, _, kind = key.rpartition(" - ")
            if kind.strip().lower() == name.lower() and (speaker is None or owner in ("", speaker)):
                matches.append(tier)
        if len(matches) != 1:
            wanted = f"{speaker} - {name}" if speaker else name
            raise UserError(f"Exactly one of the tiers {some_of(self.tiers)} must be '{wanted}'.")
        silences = ("", "<eps>") if name.lower() == "words" else ("", *_SILENCES)
        intervals = []
        reached = 0.0
        for start, end, label in matches[0]:
            if label.strip() not in silences:
                if start > reached:
                    intervals.append(Interval(reached, start, ""))
                intervals.append(Interval(start, end, label.strip()))
                reached = end
        if self.seconds > reached:
            intervals.append(Interval(reached, self.seconds, ""))
        return intervals


def frame_durations(intervals: Sequence[Interval], frame_rate: float, frames: int) -> list[int]:
    """A tier's durations, which sum to `frames`. Its boundaries are rounded, so none drifts."""
    ends = [min(frames, round(interval.end * frame_rate)) for interval in intervals[:-1]]
    return [end - start for start, end in pairwise([0, *ends, frames])]


def textgrid_name(clip_id: str) -> str:
    return f"{safe_stem(clip_id)}.TextGrid"


def write_textgrid(path: Path, grid: TextGrid) -> None:
    """Writes Praat's long form, as UTF-8."""
    document = praatio.Textgrid(0, grid.seconds)
    for name, intervals in grid.tiers.items():
        document.addTier(praatio.IntervalTier(name, intervals, 0, grid.seconds))
    document.save(str(path), "long_textgrid", includeBlankSpaces=True)
