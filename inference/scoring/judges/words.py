"""How far what a recogniser hears is from what was to be said."""

import re
import unicodedata
from functools import lru_cache, partial
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from data.text.letter_case import has_dotless_i
from inference.scoring.judges.numerals import ways_to_say


class Errors(NamedTuple):
    wrong: int  # substituted, dropped and inserted
    written: int


def word_errors(written: str, heard: str, language: str = "en") -> Errors:
    written_words, heard_words = _comparable_words(written, heard, language)
    return Errors(Levenshtein.distance(written_words, heard_words), len(written_words))


def character_errors(written: str, heard: str, language: str = "en") -> Errors:
    """Spaces do not count, so that it suits languages that write none."""
    written_letters, heard_letters = map("".join, _comparable_words(written, heard, language))
    return Errors(Levenshtein.distance(written_letters, heard_letters), len(written_letters))


@lru_cache(4096)  # both kinds of error ask for them, for each sentence and again for the total
def _comparable_words(written: str, heard: str, language: str) -> tuple[list[str], list[str]]:
    """The words of both texts, with each numeral said in the way that suits the other text."""
    written_parts = ways_to_say(_normalised(written, language), language)
    heard_parts = ways_to_say(_normalised(heard, language), language)
    heard_words = _plain_words("".join(ways[0] for ways in heard_parts))
    for _ in range(2):  # where both texts have numerals, each one's choice depends on the other's
        written_words = _said_like(written_parts, heard_words)
        heard_words = _said_like(heard_parts, written_words)
    return written_words, heard_words


def _said_like(parts: list[list[str]], other_words: list[str]) -> list[str]:
    """The words of `parts`, each said in the way that brings the whole closest to `other_words`."""
    other = " ".join(other_words)
    chosen = [ways[0] for ways in parts]

    def distance_with(index: int, way: str) -> int:
        words = _plain_words("".join([*chosen[:index], way, *chosen[index + 1 :]]))
        return Levenshtein.distance(" ".join(words), other)

    for index, ways in enumerate(parts):
        if len(ways) > 1:
            spaced = [*ways, *(_spaced_as_in(other, way) for way in ways)]
            spaced += [f" {way} " for way in spaced]  # apart from letters that touch it, as in "3D"
            chosen[index] = min(dict.fromkeys(spaced), key=partial(distance_with, index))
    return _plain_words("".join(chosen))


def _spaced_as_in(other: str, way: str) -> str:
    """Writers and recognisers disagree on the spaces within "zweitausend vier" or "p m"."""
    letters = "".join(_plain_words(way))
    found = re.search(" ?".join(map(re.escape, letters)), other)
    return found[0] if found and not re.search(r"\d", way) else way


def _normalised(text: str, language: str) -> str:
    if has_dotless_i(language):  # other capitals stay, since they mark Roman numerals
        text = text.replace("I", "ı").replace("İ", "i")
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def _plain_words(text: str) -> list[str]:
    """A text's words without case and punctuation, which a listener cannot get wrong."""
    text = text.replace("〇", "零")  # two ways to write the Chinese zero
    # The categories are letters, marks (such as vowel signs) and numbers.
    kept = (sign if unicodedata.category(sign)[0] in "LMN" or sign == "'" else " " for sign in text)
    words = (word.strip("'") for word in "".join(kept).lower().split())
    return [word for word in words if word]
