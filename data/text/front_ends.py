"""Turns text into sentences of symbols, with the phonemiser that the settings name."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from data.text import espeak
from data.text.dictionary import Dictionary
from data.text.espeak_phonemes import Spoken, spoken_sentences
from data.text.espeak_spelling import spelling_of
from data.text.languages import language_family
from data.text.letter_case import lower_case
from data.text.multilingual import reader
from data.text.multilingual.english_numbers import with_letters_apart
from data.text.reading.reader import Reader
from data.text.scripts import unreadable_words
from data.text.sentence_ends import sentence_starts, split_at_every_stop
from data.text.sentences import Phone, Sentence, Word, divide_among_words
from data.text.symbols import MULTILINGUAL_SYMBOLS, PIPER_SYMBOLS, SPECIALS, SymbolTable
from data.text.wording import Wording
from utils.console import logger
from utils.errors import UserError
from utils.settings import TextSettings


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
        self.reads_inline_phonemes = settings.phonemizer == "espeak"
        dictionaries = {
            language: Dictionary(
                settings.dictionary, language, self.language_of, self.reads_inline_phonemes
            )
            for language in settings.languages
        }
        by_line = self.is_multilingual or settings.phonemizer == "none"
        self._wordings = {
            language: Wording(dictionary, self._reader_for(language), by_line)
            for language, dictionary in dictionaries.items()
        }
        self._lexicons = {language: dictionaries[language].lexicon for language in dictionaries}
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

    def wording(self, language: str | None = None) -> Wording:
        return self._wordings[language or self.language]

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
        words = "".join(self._wordings[language].spoken_passages(text))
        pieces = self._lexicons[language].split(words)
        rest = " ".join(piece for piece, phones in pieces if phones is None)
        return " ".join(unreadable_words(rest, language))

    def symbols(self, sentence: str) -> list[str]:
        is_spaced = self.settings.phonemizer == "none" or self.is_multilingual
        return sentence.split() if is_spaced else list(sentence)

    def _reader_for(self, language: str) -> Reader | None:
        if self.settings.reading == 0 or self.settings.phonemizer == "none":
            return None
        # The multilingual front end writes Japanese and Mandarin numbers out itself.
        reads_numbers = language == "en" or not self.is_multilingual
        return Reader(language, self.settings.region_of(language), reads_numbers)

    def _reading(self, text: str, language: str) -> reader.Reading:
        passages = self._wordings[language].spoken_passages(text)
        if self.settings.reading and language == "en":
            passages = map(with_letters_apart, passages)
        readings = [
            reader.read(passage, language, self._lexicons[language], self.settings.merge_n)
            for passage in passages
        ]
        return reader.Reading(
            [sentence for reading in readings for sentence in reading.sentences],
            "".join(reading.unreadable for reading in readings),
            "".join(reading.unspoken for reading in readings),
        )

    def _spoken(self, text: str, language: str) -> Iterator[Spoken]:
        for passage in self._wordings[language].spoken_passages(text):
            if self.settings.phonemizer == "espeak":
                spelling = self._spellings[language]
                yield from spoken_sentences(passage, spelling, self._lexicons[language])
            else:
                yield from self._as_written(passage, language)

    def _as_written(self, text: str, language: str) -> Iterator[Spoken]:
        """The sentences of the front ends whose symbols are in the text itself."""
        phonemizer = self.settings.phonemizer
        text = "".join(phones or piece for piece, phones in self._lexicons[language].split(text))
        if phonemizer == "none":
            sentences = text.splitlines()
        elif self.settings.reading == 0:
            sentences = split_at_every_stop(text)
        else:
            sentences = [sentence for _, sentence in sentence_starts(text)]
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
