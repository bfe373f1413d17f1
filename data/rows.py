"""What a corpus reader yields: a row for each clip, or the reason for rejecting its line."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Span = tuple[float, float | None]  # seconds into a file; None is its end
Bounds = tuple[float, float]  # in seconds, where both are known
REMOVED = "removed in review"  # the kind of rejection for a clip that a reviewer left out
TEXT_FAULTS = ("no transcript", "unreadable transcript")  # kinds of rejection with usable audio


class Row(NamedTuple):
    """One clip as its corpus describes it. `source` and `line` say where."""

    id: str
    audio: Path
    text: str
    source: Path
    line: int
    speaker: str = ""
    normalised: str | None = None
    language: str | None = None
    style: str | None = None
    span: Span | None = None
    doubts: tuple[str, ...] = ()  # reasons to look at a clip that is kept
    is_approved: bool = False  # a reviewer has heard it, which overrules the screening
    as_listed: "Row | None" = None  # the row before a review corrected it

    @property
    def spoken(self) -> str:
        """The text to pronounce."""
        return self.normalised or self.text

    def doubted(self, *doubts: str) -> "Row":
        return self._replace(doubts=self.doubts + doubts)

    def rejected(self, reason: str) -> "Rejection":
        return Rejection(self.id, self.source, self.line, reason, self)


@dataclass(frozen=True, slots=True)
class Rejection:
    """A line that gives no clip. Its reason is a kind and details, as in `silent: peak -90 dB`."""

    id: str
    source: Path
    line: int
    reason: str
    row: Row | None = None  # if reading got that far

    def __str__(self) -> str:
        return f"{self.id} ({self.source}, line {self.line}): {self.reason}"


class UnusableClipError(Exception):
    """Rejects one clip, with the message as the reason. The other clips carry on."""


def kind_of(reason: str) -> str:
    return reason.partition(":")[0]


def is_removed(item: Row | Rejection) -> bool:
    return isinstance(item, Rejection) and kind_of(item.reason) == REMOVED
