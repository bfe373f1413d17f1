"""What a document of any format is to a voice: prose, and the pauses between its pieces."""

from enum import Enum
from typing import NamedTuple


class Manner(NamedTuple):
    """How SSML asks for a piece to be spoken. `None` and the defaults change nothing."""

    speaker: str | None = None
    language: str | None = None
    speed: float = 1.0  # a factor, like the pitch
    pitch: float = 1.0
    decibels: float = 0.0


class Prose(NamedTuple):
    """A paragraph, a heading or an item of a list; in SSML, also a part of a sentence."""

    text: str
    place: str  # for errors, such as "line 12"
    manner: Manner = Manner()


class Break(Enum):
    """A pause that the layout calls for, by the seconds that it adds to that of a sentence.

    Of several in a row, the longest counts.
    """

    SENTENCE = 0.0
    LINE = 0.2
    PARAGRAPH = 0.5
    HEADING = 1.0


class Silence(NamedTuple):
    """A pause of a stated length, which takes the place of any `Break` beside it."""

    seconds: float


Part = Prose | Break | Silence
