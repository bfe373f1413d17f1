"""Finds writing that an espeak-ng language cannot read. It would say "Chinese letter" instead."""

import unicodedata
from functools import cache, lru_cache
from itertools import groupby

from data.text import espeak

_STRESS_MARKS = "ˈˌ"  # a transcript that has these is phonemes already
_PART_OF_LATIN = ("LATIN", "COMBINING", "MODIFIER", "ORDINAL", "MICRO", "VARIATION")


def unreadable_words(text: str, language: str) -> list[str]:
    if text.isascii():
        return []
    words = ("".join(letters) for other, letters in groupby(text, _is_not_latin) if other)
    transcribed = [word for word in text.split() if any(mark in word for mark in _STRESS_MARKS)]
    return transcribed + [
        # Chinese and Japanese have no spaces, so name the letters at fault where they can be told.
        "".join(letter for letter in word if _is_spelled_out(letter, language)) or word
        for word in words
        if _is_spelled_out(word, language)
    ]


@cache
def _is_not_latin(character: str) -> bool:
    name = unicodedata.name(character, "")
    is_latin = any(part in name for part in _PART_OF_LATIN)
    return unicodedata.category(character)[0] in "LM" and not is_latin


@lru_cache(maxsize=100_000)
def _is_spelled_out(word: str, language: str) -> bool:
    """espeak-ng names the letters that it cannot read: in English, or else one by one."""
    if len(word) == 1 and "GREEK" in unicodedata.name(word, ""):  # "α" is rightly read as "alpha"
        return False
    if "(en)" in _phonemes(word, language):
        return True
    if "(en)" in _phonemes("a", language) or language.startswith(("cmn", "yue", "zh")):
        return False  # a language with a script of its own, where a letter may well be a word
    longer = word if len(word) > 2 else word * 3
    return len(_phonemes(longer, language).split()) >= len(longer)


def _phonemes(word: str, language: str) -> str:
    return " ".join(clause.phonemes for clause in espeak.clauses(word, language))
