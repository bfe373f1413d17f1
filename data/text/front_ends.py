"""Text to sentences of symbols."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from data.text import espeak
from data.text.scripts import unreadable_words
from utils.console import logger
from utils.settings import TextSettings

_LANGUAGE_SWITCH = re.compile(r"\([^)]+\)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])\s*|\n\s*\n")
# The mark that Piper's runtime gives the model for each clause ending; others give none.
_MARKS = {".": ".", "?": "?", "!": "!", "؟": "?", ",": ", ", "،": ", ", ":": ": ", ";": "; "}
_MARKS |= dict.fromkeys("–—؛", "; ")
_ENDING = re.compile(rf"\.\.\.|[…。！？।，、；：{re.escape(''.join(_MARKS))}]|\n\s*\n")


class Phonemes(NamedTuple):
    sentences: list[str]
    switches_language: bool = False  # espeak-ng read some words by another language's rules


class FrontEnd:
    """One of the phonemisers. A sentence is a string, which `symbols` divides."""

    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        self.version = "1"
        if settings.phonemizer == "espeak":
            espeak.check_language(settings.language)
            self.version = espeak.version()

    def warn_unless(self, trained_with: str) -> None:
        if trained_with and trained_with != self.version:
            logger.warning(
                f"The model was trained with {trained_with}, and this is {self.version}: "
                "some words may be pronounced differently."
            )

    def phonemize(self, text: str) -> Phonemes:
        text = unicodedata.normalize("NFC", text)
        if self.settings.phonemizer == "espeak":
            return _espeak_phonemes(text, self.settings.language)
        if self.settings.phonemizer == "characters":
            sentences = _SENTENCE_END.split(unicodedata.normalize("NFD", text.lower()))
        elif self.settings.phonemizer == "letters":
            sentences = _SENTENCE_END.split(text.lower())
        else:
            sentences = text.splitlines()
        return Phonemes([" ".join(sentence.split()) for sentence in sentences if sentence.strip()])

    def unreadable(self, text: str) -> str:
        """The words that this front end would mangle, such as kanji under espeak-ng."""
        if self.settings.phonemizer != "espeak":
            return ""
        return " ".join(
            unreadable_words(unicodedata.normalize("NFC", text), self.settings.language)
        )

    def symbols(self, sentence: str) -> list[str]:
        return sentence.split() if self.settings.phonemizer == "none" else list(sentence)


@cache
def language_family(code: str) -> str:
    """The short code by which other tools know a language: `en` for `en-us`, `zh` for `cmn`."""
    primary = code.lower().replace("_", "-").partition("-")[0]
    return {"cmn": "zh", "yue": "zh", "nb": "no", "eng": "en"}.get(primary, primary)


def _espeak_phonemes(text: str, language: str) -> Phonemes:
    sentences, switches = [""], False
    for clause in espeak.clauses(text, language):
        phonemes, count = _LANGUAGE_SWITCH.subn("", clause.phonemes)
        switches |= count > 0
        if not phonemes.strip():
            continue
        ending = _ending(clause.text)
        # A clause that was cut for its length has no ending, but its words must stay apart.
        sentences[-1] += phonemes + (_MARKS.get(ending, "") if ending else " ")
        if ending.isspace() or ending in tuple(".?!؟。！？।"):
            sentences.append("")
    decomposed = (unicodedata.normalize("NFD", sentence) for sentence in sentences if sentence)
    return Phonemes([re.sub(r"(?<![,:;]) $", "", sentence) for sentence in decomposed], switches)


def _ending(clause: str) -> str:
    """The first clause mark after the clause's last word."""
    last_word = max((i for i, letter in enumerate(clause) if letter.isalnum()), default=0)
    found = _ENDING.search(clause, last_word)
    return found[0] if found else ""
