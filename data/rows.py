"""What a corpus reader yields."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Row:
    """One clip as its corpus describes it. `source` and `line` say where."""

    id: str
    audio: Path
    text: str
    speaker: str
    source: Path
    line: int
    normalised: str | None = None

    @property
    def spoken(self) -> str:
        """The text to pronounce."""
        return self.normalised or self.text

    def rejected(self, reason: str) -> "Rejection":
        return Rejection(self.id, self.source, self.line, reason)


@dataclass(frozen=True, slots=True)
class Rejection:
    id: str
    source: Path
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.id} ({self.source}, line {self.line}): {self.reason}"


class UnusableClipError(Exception):
    """Rejects one clip, with the message as the reason. The other clips carry on."""
