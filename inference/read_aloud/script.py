"""A script as the search sees it: phrases of words, each with the states of its phones."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data.layouts.cells import sample_of
from data.quality.language_checks import unset_language_fault
from data.text.front_ends import FrontEnd
from data.text.pronunciations import Pronunciation, bare, pronunciations
from data.text.script_sentences import ScriptSentence, script_sentences, script_text
from data.text.sentence_ends import CLAUSE_END
from utils.console import progress
from utils.errors import UserError

PAUSE = 0  # the state of silence
STATES_PER_PHONE = 2
_MAX_PHRASE_PHONES = 130  # about 11 s of speech


class ScriptWord(NamedTuple):
    start: int  # in its phrase's text
    text: str
    phones: list[str]


class Phrase(NamedTuple):
    """A sentence, or a part of a long one. It is found, judged and kept as a whole."""

    text: str
    line: int
    words: list[ScriptWord]  # none, if it cannot be pronounced
    ends_sentence: bool

    @property
    def phones(self) -> list[str]:
        return [phone for word in self.words for phone in word.phones]


def read_script(path: Path, front_end: FrontEnd, encoding: str | None) -> list[Phrase]:
    script = script_text(path, encoding)
    sentences = script_sentences(script, front_end.wording().masked)
    sample = [sentence.text for sentence in sample_of(sentences)]
    if fault := unset_language_fault(sample, path, front_end.settings):
        raise UserError(fault)
    phrases: list[Phrase] = []
    for sentence in progress(sentences, len(sentences), f"Reading {path.name}"):
        if any(map(str.isalnum, sentence.text)):  # unlike a row of stars
            phrases += _phrases(sentence, front_end)
    if not any(phrase.words for phrase in phrases):
        raise UserError(
            f"{path} holds nothing that '{front_end.language}' can pronounce. Give the text that "
            "is read, and set text.language to its language."
        )
    return phrases


def _phrases(sentence: ScriptSentence, front_end: FrontEnd) -> Iterator[Phrase]:
    text = sentence.text
    language = front_end.language_for(text, None)
    if front_end.unreadable(text, language):
        yield Phrase(text, sentence.line, [], True)
        return
    words = list(_placed(pronunciations(text, language, front_end), text))
    clause_starts = {match.end() for match in CLAUSE_END.finditer(text)}
    start = 0
    while (count := _words_in_next_phrase(words, text, clause_starts)) < len(words):
        end = _phrase_start(text, words[count].start)
        yield Phrase(text[start:end].strip(), sentence.line, _moved(words[:count], start), False)
        start, words = end, words[count:]
    yield Phrase(text[start:].strip(), sentence.line, _moved(words, start), True)


def _placed(words: list[Pronunciation], text: str) -> Iterator[ScriptWord]:
    """A word that the dictionary or the front end respelt takes the place after the last one."""
    place = 0
    for word in words:
        found = text.find(word.word, place, place + len(word.word) + 10)
        yield ScriptWord(max(found, place), word.word, list(map(bare, word.phones)))
        place = found + len(word.word) if found >= 0 else place


def _words_in_next_phrase(words: list[ScriptWord], text: str, clause_starts: set[int]) -> int:
    """All of them if they fit, and otherwise those up to the last clause mark that does."""
    phones = at_clause = 0
    for count, word in enumerate(words):
        is_placed = count > 0 and text.startswith(word.text, word.start)
        if is_placed and _phrase_start(text, word.start) in clause_starts:
            at_clause = count
        phones += len(word.phones)
        if phones > _MAX_PHRASE_PHONES and (
            at_clause or (is_placed and phones > 2 * _MAX_PHRASE_PHONES)
        ):
            return at_clause or count
    return len(words)


def _phrase_start(text: str, word_start: int) -> int:
    """The place before a word's opening quotes and brackets."""
    while word_start and text[word_start - 1] in "\"'‘“„«([「『（¿¡":
        word_start -= 1
    return word_start


def _moved(words: list[ScriptWord], start: int) -> list[ScriptWord]:
    return [word._replace(start=word.start - start) for word in words]
