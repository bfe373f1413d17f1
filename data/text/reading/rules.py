"""Rules that each put words in place of a piece of text, and how they share a text among them."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

Match = re.Match[str]
Say = Callable[[Match], str | None]  # None leaves the match to later rules

_CONTEXT_CHARACTERS = 60
_WORD_OR_SIGN = re.compile(r"[^\W_]+(?:['’][^\W_]+)*|[^\s*_]")


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    say: Say


class Replacement(NamedTuple):
    start: int
    end: int
    words: str


def rule(pattern: str, say: Say | str) -> Rule:
    """`say` is a function of the match, or else the words themselves."""
    if isinstance(say, str):
        return Rule(re.compile(pattern), lambda _: say)
    return Rule(re.compile(pattern), say)


def any_of(spellings: Iterable[str]) -> str:
    """A pattern that matches the longest of these spellings."""
    return f"(?:{'|'.join(map(re.escape, sorted(spellings, key=len, reverse=True)))})"


def find_replacements(
    text: str, rules: Iterable[Rule], untouchable: Iterable[range] = ()
) -> list[Replacement]:
    """What the rules replace, in the text's order. An earlier rule has the first claim.

    Every rule sees the text as it was written, so that one's words never mislead another.
    """
    is_claimed = bytearray(len(text))

    def claim(start: int, end: int) -> None:
        is_claimed[start:end] = b"\1" * (end - start)

    for span in untouchable:
        claim(span.start, span.stop)
    replacements = []
    for pattern, say in rules:
        position = 0
        while match := pattern.search(text, position):
            start, end = match.span()
            words = None if any(is_claimed[start:end]) else say(match)
            if words is None:
                position = start + 1
            else:
                claim(start, end)
                replacements.append(Replacement(start, end, words))
                position = end
    return sorted(replacements)


def words_before(match: Match, count: int) -> list[str]:
    """The words and signs before a match, the nearest first. Empty strings stand for none."""
    start = max(0, match.start() - _CONTEXT_CHARACTERS)
    words = _WORD_OR_SIGN.findall(match.string, start, match.start())
    return [*reversed(words), *[""] * count][:count]


def word_before(match: Match) -> str:
    return words_before(match, 1)[0]


def word_after(match: Match) -> str:
    """The word or sign after a match; empty at the end of the text."""
    word = _WORD_OR_SIGN.search(match.string, match.end(), match.end() + _CONTEXT_CHARACTERS)
    return word[0] if word else ""


def text_before(match: Match) -> str:
    return match.string[max(0, match.start() - _CONTEXT_CHARACTERS) : match.start()]


def text_after(match: Match) -> str:
    return match.string[match.end() : match.end() + _CONTEXT_CHARACTERS]
