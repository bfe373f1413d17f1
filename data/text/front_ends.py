"""Turns text into sentences of symbols, with the phonemiser that the settings name."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from data.text import espeak
from data.text.cleaning import text_to_read, visible_text
from data.text.dictionary import Dictionary, WordList
from data.text.espeak_phonemes import Spoken, spoken_sentences
from data.text.espeak_spelling import spelling_of
from data.text.letter_case import lower_case
from data.text.multilingual import reader
from data.text.passages import split_passages
from data.text.scripts import unreadable_words
from data.text.sentence_ends import split_sentences
from data.text.sentences import Phone, Sentence, Word, divide_among_words
from data.text.symbols import MULTILINGUAL_SYMBOLS, PIPER_SYMBOLS, SPECIALS, SymbolTable
from utils.console import logger, progress
from utils.errors import UserError
from utils.settings import TextSettings

_PASSAGES_WORTH_A_BAR = 20


class Phonemes(NamedTuple):
    sentences: list[str]
    switches_language: bool = False  # espeak-ng read some words by another language's rules
    unspoken: str = ""  # signs, such as ♪, that were passed over


class FrontEnd:
    """A phonemiser with its dictionary. A sentence is a string, which `symbols` divides.

    A `language` is one of `settings.languages`; `None` stands for `settings.language`.
    """

    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        self.version = "1"  # stored with a model, which warns when it is read by another version
        self.is_multilingual = settings.phonemizer == "multilingual"
        self._dictionaries = {
            language: Dictionary(settings.dictionary, language, self.language_of)
            for language in settings.languages
        }
        # For each language, the dictionary's entries that give phones and not a respelling.
        self._lexicons = {
            language: WordList(dictionary.phones)
            for language, dictionary in self._dictionaries.items()
        }
        if settings.phonemizer == "espeak":
            self._spellings = {
                language: spelling_of(language, settings) for language in settings.languages
            }
            for lexicon in self._lexicons.values():
                for word, ipa in lexicon.entries.items():
                    if re.search("[A-WYZ]", ipa):  # Piper's table has an X
                        raise UserError(f"text.dictionary: /{ipa}/, for {word!r}, must be IPA.")
            self.version = espeak.version()
        elif self.is_multilingual:
            self.version = reader.version()
            self._lexicons = reader.entries_by_notation(self._lexicons)
        default = self.language_of(settings.language)
        if default is None:
            raise UserError(
                f"text.language is '{settings.language}', but the multilingual front end reads "
                "en, ja and zh. For other languages, set text.phonemizer to espeak."
            )
        self.language = default

    def warn_if_version_differs(self, trained_with: str) -> None:
        if trained_with and trained_with != self.version:
            logger.warning(
                f"The model was trained with {trained_with}, and this is {self.version}: "
                "some words may be pronounced differently."
            )

    def stock_symbols(self) -> SymbolTable:
        """The table that a new model starts with."""
        if self.is_multilingual:
            return SymbolTable(MULTILINGUAL_SYMBOLS, "framed")
        return SymbolTable(PIPER_SYMBOLS if self.settings.phonemizer == "espeak" else SPECIALS)

    def language_of(self, marked: str) -> str | None:
        """The language that a row or a user means by `marked`, if it is one of this front end's."""
        if self.is_multilingual:
            return reader.language_of(marked)
        languages = self.settings.languages
        related = (code for code in languages if language_family(code) == language_family(marked))
        return marked.lower() if marked.lower() in languages else next(related, None)

    def language_for(self, text: str, marked: str | None, default: str | None = None) -> str:
        """The language to read a text in. Unlike Chinese letters, kana can only be Japanese."""
        if marked is None and self.is_multilingual and re.search("[ぁ-ゖァ-ヺ]", text):
            return "ja"
        return (marked and self.language_of(marked)) or default or self.language

    def passages(self, text: str, language: str | None = None) -> Iterator[str]:
        """Yields a text in short pieces that read as the whole does, and shows the progress."""
        entries = self._dictionaries[language or self.language].words
        by_line = self.is_multilingual or self.settings.phonemizer == "none"
        passages = list(split_passages(visible_text(text), entries, by_line))
        if len(passages) < _PASSAGES_WORTH_A_BAR:
            return iter(passages)
        return progress(passages, len(passages), "Reading the text")

    def phonemize(self, text: str, language: str | None = None) -> Phonemes:
        if self.is_multilingual:
            reading = self._reading(text, language or self.language)
            sentences = [" ".join(sentence.symbols) for sentence in reading.sentences]
            return Phonemes(sentences, unspoken=reading.unspoken)
        spoken = list(self._spoken(text, language or self.language))
        switches_language = any(sentence.switches_language for sentence in spoken)
        return Phonemes([sentence.phonemes for sentence in spoken], switches_language)

    def sentences(
        self, text: str, language: str | None = None, by_word: bool = False
    ) -> list[Sentence]:
        """Like `phonemize`, with tones and languages. A sentence is one word unless `by_word`."""
        language = language or self.language
        if self.is_multilingual:
            return self._reading(text, language).sentences
        edge = Phone("", 0, self.settings.languages.index(language))
        sentences = []
        for spoken in self._spoken(text, language):
            phones = [edge._replace(symbol=symbol) for symbol in self.symbols(spoken.phonemes)]
            words = [Word(spoken.text, phones)]
            if by_word:
                words = divide_among_words(spoken.text, phones, partial(self._alone, language))
            sentences.append(Sentence(words, edge))
        return sentences

    def unreadable(self, text: str, language: str | None = None) -> str:
        """The words that this front end would mangle, such as kanji under espeak-ng."""
        language = language or self.language
        if self.is_multilingual:
            return self._reading(text, language).unreadable
        if self.settings.phonemizer != "espeak":
            return ""
        pieces = self._lexicons[language].split("".join(self._respelt_passages(text, language)))
        rest = " ".join(piece for piece, phones in pieces if phones is None)
        return " ".join(unreadable_words(rest, language))

    def symbols(self, sentence: str) -> list[str]:
        is_spaced = self.settings.phonemizer == "none" or self.is_multilingual
        return sentence.split() if is_spaced else list(sentence)

    def _respelt_passages(self, text: str, language: str) -> Iterator[str]:
        for passage in self.passages(text, language):
            yield self._dictionaries[language].respelt(text_to_read(passage))

    def _reading(self, text: str, language: str) -> reader.Reading:
        readings = [
            reader.read(passage, language, self._lexicons[language], self.settings.merge_n)
            for passage in self._respelt_passages(text, language)
        ]
        return reader.Reading(
            [sentence for reading in readings for sentence in reading.sentences],
            "".join(reading.unreadable for reading in readings),
            "".join(reading.unspoken for reading in readings),
        )

    def _spoken(self, text: str, language: str) -> Iterator[Spoken]:
        for passage in self._respelt_passages(text, language):
            if self.settings.phonemizer == "espeak":
                spelling = self._spellings[language]
                yield from spoken_sentences(passage, spelling, self._lexicons[language])
            else:
                yield from self._as_written(passage, language)

    def _as_written(self, text: str, language: str) -> Iterator[Spoken]:
        """The sentences of the front ends whose symbols are in the text itself."""
        phonemizer = self.settings.phonemizer
        text = "".join(phones or piece for piece, phones in self._lexicons[language].split(text))
        sentences = text.splitlines() if phonemizer == "none" else split_sentences(text)
        for sentence in filter(None, (" ".join(sentence.split()) for sentence in sentences)):
            symbols = sentence
            if phonemizer in ("letters", "characters"):
                symbols = lower_case(symbols, language)
            if phonemizer == "characters":
                symbols = unicodedata.normalize("NFD", symbols)
            yield Spoken(symbols, sentence, False)

    def _alone(self, language: str, word: str) -> list[str]:
        sentences = self.phonemize(word, language).sentences if word[:1].isalnum() else [word]
        return [symbol for sentence in sentences for symbol in self.symbols(sentence)]


@cache
def language_family(code: str) -> str:
    """The short code by which other tools know a language: `en` for `en-us`, `zh` for `cmn`."""
    primary = code.lower().replace("_", "-").partition("-")[0]
    return {"cmn": "zh", "yue": "zh", "nb": "no", "eng": "en"}.get(primary, primary)
