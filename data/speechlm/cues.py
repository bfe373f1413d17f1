"""The cues that stand between the frames of interleaved speech, and say which phone comes next.

A model that only has its text at the start of a row must learn to find its place in that text,
and an hour of speech is too little for that. With a cue before each phone, it is enough.
"""

from collections.abc import Sequence
from typing import NamedTuple

from data.text.front_ends import FrontEnd
from data.text.pronunciations import is_phone, symbols_by_word

_PAUSE = " "


class Word(NamedTuple):
    phones: list[str]
    punctuation: str  # the signs that follow it


def words_in(phonemes: str, language: str, front_end: FrontEnd) -> list[Word]:
    """The words of a text that `front_end` has phonemised."""
    words = []
    for symbols in symbols_by_word(phonemes, language, front_end):
        phones = [symbol for symbol in symbols if is_phone(symbol)]
        punctuation = "".join(symbol for symbol in symbols if not is_phone(symbol))
        if phones:
            words.append(Word(phones, punctuation))
        elif words:
            words[-1] = Word(words[-1].phones, words[-1].punctuation + punctuation)
    return words


def cues_of(words: Sequence[Word]) -> list[str]:
    """A cue for each phone, and for the possible pause before, between and after the words.

    A pause's cue holds the whole word that follows, so that the model can plan its melody. A
    phone's cue also holds the next phone, towards which the mouth is already moving.
    """
    cues = []
    for number, (phones, punctuation) in enumerate(words, 1):
        next_words_start = words[number].phones[0] if number < len(words) else ""
        following = [*phones[1:], punctuation + _PAUSE + next_words_start]
        cues.append(_PAUSE + "".join(phones) + punctuation)
        cues += [phone + next_phone for phone, next_phone in zip(phones, following, strict=True)]
    return [*cues, _PAUSE]
