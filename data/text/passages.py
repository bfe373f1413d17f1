"""Divides a long text into passages, so that no front end's cost grows with the text's square."""

import re
from collections.abc import Callable, Iterable, Iterator

from data.text.sentence_ends import (
    CLAUSE_MARKS,
    SENTENCE_MARKS,
    UNSPACED_CLAUSE_MARKS,
    sentence_ends,
)

MAX_CHARACTERS = 2000  # about two minutes of speech
_LOOKAHEAD = 200  # to see what follows a cut, and the whole of a dictionary entry that it crosses

_PARAGRAPH_END = re.compile(r"\n\s*\n")
_ANY_STOP = re.compile(rf"[{SENTENCE_MARKS}]\s+")
_LINE_END = re.compile(r"\n")
_CLAUSE_END = re.compile(rf"[{CLAUSE_MARKS}]\s+|[{UNSPACED_CLAUSE_MARKS}](?!\d)")
_WORD_END = re.compile(r"\s+")


def split_passages(text: str, masked: Callable[[str], str], by_line: bool = False) -> Iterator[str]:
    """Yields pieces of at most `MAX_CHARACTERS` that add up to the text.

    Each ends with a sentence, unless that sentence is longer. `by_line` is for front ends to which
    each line is a sentence. `masked` hides the spaces and marks at which no cut may fall.
    """
    start = 0
    while len(text) - start > MAX_CHARACTERS:
        window = text[start : start + MAX_CHARACTERS + _LOOKAHEAD]
        length = _best_cut(masked(window), by_line)
        yield window[:length]
        start += length
    yield text[start:]


def _best_cut(window: str, by_line: bool) -> int:
    def latest_first(places: Iterable[int]) -> list[int]:
        return [place for place in places if place <= MAX_CHARACTERS][::-1]

    def after_each(ending: re.Pattern[str]) -> list[int]:
        return latest_first(match.end() for match in ending.finditer(window))

    def candidates() -> Iterator[int]:
        yield from after_each(_LINE_END if by_line else _PARAGRAPH_END)
        yield from latest_first(sentence_ends(window))
        for ending in (_ANY_STOP, _CLAUSE_END, _LINE_END, _WORD_END):
            yield from after_each(ending)

    return next(candidates(), MAX_CHARACTERS)
