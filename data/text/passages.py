"""Divides a long text into passages, so that no front end's cost grows with the text's square."""

import re
from collections.abc import Iterator

from data.text.dictionary import WordList
from data.text.sentence_ends import (
    CLAUSE_MARKS,
    CLOSERS,
    SENTENCE_MARKS,
    UNSPACED_CLAUSE_MARKS,
    UNSPACED_SENTENCE_MARKS,
    awaits_a_name,
)

MAX_CHARACTERS = 2000  # about two minutes of speech
_LOOKAHEAD = 200  # to see what follows a cut, and the whole of a dictionary entry that it crosses

_PARAGRAPH_END = re.compile(r"\n\s*\n")
_SENTENCE_END = re.compile(
    rf"(?<![\d.])[{SENTENCE_MARKS}][{CLOSERS}]*\s+|[{UNSPACED_SENTENCE_MARKS}]+[{CLOSERS}]*(?!\d)"
)
_LINE_END = re.compile(r"\n")
_CLAUSE_END = re.compile(rf"[{CLAUSE_MARKS}]\s+|[{UNSPACED_CLAUSE_MARKS}](?!\d)")
_WORD_END = re.compile(r"\s+")


def split_passages(text: str, dictionary: WordList, by_line: bool = False) -> Iterator[str]:
    """Yields pieces of at most `MAX_CHARACTERS` that add up to the text.

    Each ends with a sentence, unless that sentence is longer. `by_line` is for front ends to which
    each line is a sentence.
    """
    start = 0
    while len(text) - start > MAX_CHARACTERS:
        window = text[start : start + MAX_CHARACTERS + _LOOKAHEAD]
        # An entry such as "St. Louis" must stay whole, so its spaces and marks are hidden.
        masked = "".join(
            piece[0] * len(piece) if entry else piece for piece, entry in dictionary.split(window)
        )
        length = _best_cut(masked, by_line)
        yield window[:length]
        start += length
    yield text[start:]


def _best_cut(window: str, by_line: bool) -> int:
    def cuts(ending: re.Pattern[str]) -> Iterator[int]:
        """The places after each `ending`, the last first."""
        places = [match.end() for match in ending.finditer(window)]
        return (place for place in reversed(places) if place <= MAX_CHARACTERS)

    def candidates() -> Iterator[int]:
        yield from cuts(_LINE_END if by_line else _PARAGRAPH_END)
        for place in cuts(_SENTENCE_END):
            # A small letter after a full stop shows that it was an abbreviation's.
            if not (window[place].islower() or awaits_a_name(window[:place])):
                yield place
        for ending in (_SENTENCE_END, _CLAUSE_END, _LINE_END, _WORD_END):
            yield from cuts(ending)

    return next(candidates(), MAX_CHARACTERS)
