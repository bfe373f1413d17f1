"""A word list with phonemes, from which sherpa-onnx 2 reads text, since it has no espeak-ng."""

import re
import unicodedata
from collections.abc import Container, Iterator
from functools import partial

from spellchecker import SpellChecker

from data.text.espeak_phonemes import LANGUAGE_SWITCH, STAND_IN_WORD
from data.text.espeak_spelling import Spelling, spelling_of
from data.text.languages import language_family
from data.text.letter_case import capitalised
from utils.console import progress
from utils.cores import map_on_all_cores
from utils.settings import TextSettings

# Those of pyspellchecker's lists that are in Latin letters. sherpa-onnx finds no other words.
LANGUAGES = ("de", "en", "es", "eu", "fr", "it", "lv", "nl", "pt")

_HIGHEST_NUMBER = 2100
_COMMON_WORDS = 200  # which are said as within a sentence, where they are often unstressed


def has_word_list(settings: TextSettings) -> bool:
    return settings.phonemizer == "espeak" and language_family(settings.language) in LANGUAGES


def word_list(language: str) -> list[str]:
    """The commonest first."""
    counts = SpellChecker(language=language_family(language)).word_frequency.dictionary
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    words = [word for word in ranked if re.fullmatch(r"[^\W\d_]+(?:'\w+)?", word)]
    return [*words, *map(str, range(_HIGHEST_NUMBER + 1))]


def lexicon_lines(settings: TextSettings, symbols: Container[str]) -> Iterator[str]:
    """Each line is a word, and then those of its phonemes that are among the voice's `symbols`."""
    words = word_list(settings.language)
    pronounce = partial(_phonemes, spelling_of(settings.language, settings))
    pronunciations = map_on_all_cores(pronounce, list(enumerate(words)))
    for word, phonemes in zip(words, progress(pronunciations, len(words), "Lexicon"), strict=True):
        if known := " ".join(symbol for symbol in phonemes if symbol in symbols):
            yield f"{word} {known}\n"
            if not word[0].isascii():  # sherpa-onnx makes only ASCII capitals small
                yield f"{capitalised(word, settings.language)} {known}\n"


def _phonemes(spelling: Spelling, ranked_word: tuple[int, str]) -> str:
    def said(text: str) -> str:
        phonemes = " ".join(clause.phonemes for clause in spelling.clauses(text))
        return unicodedata.normalize("NFD", LANGUAGE_SWITCH.sub("", phonemes).replace(" ", ""))

    rank, word = ranked_word
    if rank < _COMMON_WORDS:
        in_context, following = said(f"{word} {STAND_IN_WORD}"), said(STAND_IN_WORD)
        if in_context.endswith(following):
            return in_context.removesuffix(following)
    return said(word)
