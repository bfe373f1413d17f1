"""espeak-ng's clauses as sentences of IPA, punctuated as Piper's voices expect."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from data.text import espeak
from data.text.dictionary import WordList
from data.text.sentence_ends import awaits_a_name
from utils.errors import UserError

_LANGUAGE_SWITCH = re.compile(r"\([^)]+\)")
# The mark that Piper's runtime gives the model for each clause ending; others give none.
_MARKS = {".": ".", "?": "?", "!": "!", "؟": "?", ",": ", ", "،": ", ", ":": ": ", ";": "; "}
_MARKS |= dict.fromkeys("–—؛", "; ")
_ENDING = re.compile(rf"\.\.\.|[…。！？।，、；：{re.escape(''.join(_MARKS))}]|\n\s*\n")
# Stands in for a dictionary word, so that its neighbours are still read as part of a sentence.
# Without its capital, a full stop before it would be taken for an abbreviation's.
_STAND_IN = "Kamolomim"


class Spoken(NamedTuple):
    phonemes: str
    text: str
    switches_language: bool


def spoken_sentences(text: str, language: str, given: WordList | None = None) -> list[Spoken]:
    """`given` holds the IPA of words that espeak-ng is not to pronounce."""
    pieces = list(given.split(text)) if given else [(text, None)]
    entries = [(word, said) for word, said in pieces if said]
    sentences = _sentences("".join(_STAND_IN if said else w for w, said in pieces), language)
    if not entries:
        return sentences
    stand_in = _stand_in_phonemes(language)
    if sum(len(stand_in.findall(sentence.phonemes)) for sentence in sentences) != len(entries):
        raise UserError(
            f"text.dictionary: espeak-ng's '{language}' leaves no place for the phonemes of "
            f"{entries[0][0]!r} in {text[:60]!r}. Respell that word, without slashes."
        )
    words = (word for word, _ in entries)
    sounds = (unicodedata.normalize("NFD", said).replace("'", "ˈ") for _, said in entries)
    return [
        Spoken(
            stand_in.sub(lambda _: next(sounds), phonemes),
            re.sub(_STAND_IN, lambda _: next(words), own_text),
            switches,
        )
        for phonemes, own_text, switches in sentences
    ]


@cache
def _stand_in_phonemes(language: str) -> re.Pattern[str]:
    """Its stress, its length and its tones may change with its place in the sentence."""
    alone = re.sub(r"[ˈˌː\d ]", "", _sentences(_STAND_IN, language)[0].phonemes)
    return re.compile("[ˈˌ]?" + r"[ˈˌː\d ]*".join(map(re.escape, alone)) + r"[ː\d]*")


def _sentences(text: str, language: str) -> list[Spoken]:
    sentences = [Spoken("", "", False)]
    every = espeak.clauses(text, language)
    clauses = [own for own in every if _LANGUAGE_SWITCH.sub("", own.phonemes).strip()]
    for number, clause in enumerate(clauses, 1):
        phonemes, switches = _LANGUAGE_SWITCH.subn("", clause.phonemes)
        ending, last = _ending(clause.text, is_last=number == len(clauses)), sentences[-1]
        # A clause that was cut for its length or at a title has no ending, but words stay apart.
        phonemes = last.phonemes + phonemes + (_MARKS.get(ending, "") if ending else " ")
        sentences[-1] = Spoken(
            phonemes, last.text + clause.text, last.switches_language or switches > 0
        )
        if ending.isspace() or ending in tuple(".?!؟。！？।"):
            sentences.append(Spoken("", "", False))
    return [
        s._replace(phonemes=re.sub(r"(?<![,:;]) $", "", unicodedata.normalize("NFD", s.phonemes)))
        for s in sentences
        if s.phonemes
    ]


def _ending(clause: str, is_last: bool) -> str:
    """The first clause mark after the clause's last word."""
    if not is_last and awaits_a_name(clause):
        return ""
    last_word = max((i for i, letter in enumerate(clause) if letter.isalnum()), default=0)
    found = _ENDING.search(clause, last_word)
    if found and found[0] in ("...", "…"):  # no voice has a symbol for it
        return "." if is_last or re.search(r"\n\s*\n", clause[found.end() :]) else ","
    return found[0] if found else ""
