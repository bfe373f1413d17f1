"""espeak-ng's clauses as sentences of IPA, punctuated as Piper's voices expect."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

from data.text.dictionary import WordList
from data.text.espeak_spelling import Spelling
from data.text.sentence_ends import (
    CLAUSE_MARKS,
    SENTENCE_MARKS,
    SPACED_MARKS,
    awaits_a_name,
    quotation_goes_on,
)
from data.text.stress_marks import stressed_clauses
from utils.errors import UserError

LANGUAGE_SWITCH = re.compile(r"\([^)]+\)")
# The mark that Piper's runtime gives the model for each clause ending; others give none.
_MARKS = {
    mark: plain if plain in SENTENCE_MARKS else f"{plain} "
    for plain, marks in SPACED_MARKS.items()
    for mark in marks
}
_ENDING = re.compile(rf"\.\.\.|[…{SENTENCE_MARKS}{CLAUSE_MARKS}]|\n\s*\n")
# What lies between a clause's ending and the next word.
_BETWEEN_CLAUSES = re.compile(rf"(\A|[…{SENTENCE_MARKS}{CLAUSE_MARKS}]+|\n\s*\n)(\W+)")
_MARK_WITHOUT_SPACE = re.compile(r"(?<=[^\W\d][!?])(?=[^\W\d])")
# espeak-ng takes the A of "plan A is" for the article, unless a hyphen follows it.
_LETTER_A = re.compile(
    r"(?<=[a-z] )A(?= [a-z]|\. [a-z])(?:\.)?|(?<![\w.])A(?= (?:and|or|is|to|plus|minus)\b)"
)
# A final Malayalam consonant has a letter of its own, and an older spelling with a joiner.
_CHILLUS = dict(zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True))
_OLD_CHILLU = re.compile("(.)\u0d4d\u200d")
# Stands in for a dictionary word, so that its neighbours are still read as part of a sentence.
# Without its capital, a full stop before it would be taken for an abbreviation's.
STAND_IN_WORD = "Kamolomim"


class Spoken(NamedTuple):
    phonemes: str
    text: str
    switches_language: bool


def spoken_sentences(text: str, spelling: Spelling, dictionary: WordList) -> list[Spoken]:
    """Phonemises a text. `dictionary` holds the IPA of words that espeak-ng is not to pronounce."""
    pieces = list(dictionary.split(text))
    entries = [(word, ipa) for word, ipa in pieces if ipa]
    sentences = _sentences(
        "".join(STAND_IN_WORD if ipa else piece for piece, ipa in pieces), spelling
    )
    if not entries:
        return sentences
    stand_in = _stand_in_phonemes(spelling)
    if sum(len(stand_in.findall(sentence.phonemes)) for sentence in sentences) != len(entries):
        raise UserError(
            f"text.dictionary: espeak-ng's '{spelling.language}' leaves no place for the phonemes "
            f"of {entries[0][0]!r} in {text[:60]!r}. Respell that word, without slashes."
        )
    words = (word for word, _ in entries)
    sounds = (unicodedata.normalize("NFD", ipa).replace("'", "ˈ") for _, ipa in entries)
    return [
        Spoken(
            stand_in.sub(lambda _: next(sounds), phonemes),
            re.sub(STAND_IN_WORD, lambda _: next(words), sentence),
            switches,
        )
        for phonemes, sentence, switches in sentences
    ]


@cache
def _stand_in_phonemes(spelling: Spelling) -> re.Pattern[str]:
    """Matches the stand-in's phonemes, whose stress, length and tones vary with its place."""
    alone = re.sub(r"[ˈˌː\d ]", "", _sentences(STAND_IN_WORD, spelling)[0].phonemes)
    return re.compile("[ˈˌ]?" + r"[ˈˌː\d ]*".join(map(re.escape, alone)) + r"[ː\d]*")


def _sentences(text: str, spelling: Spelling) -> list[Spoken]:
    sentences = [Spoken("", "", False)]
    if spelling.reading and spelling.language.startswith("en"):
        text = _LETTER_A.sub("A-", text)
    clauses = stressed_clauses(_without_pitfalls(text), spelling.language, spelling.clauses)
    clauses = [clause for clause in clauses if LANGUAGE_SWITCH.sub("", clause.phonemes).strip()]
    for number, clause in enumerate(clauses, 1):
        phonemes, switches = LANGUAGE_SWITCH.subn("", clause.phonemes)
        is_last = number == len(clauses)
        ending = _ending(clause.text, is_last)
        last = sentences[-1]
        # A clause that was cut for its length or at a title has no ending, but words stay apart.
        gap = _MARKS.get(ending, "") if ending or is_last else " "
        goes_on = spelling.reading and not is_last and _goes_on(clause.text, clauses[number].text)
        phonemes = last.phonemes + phonemes + gap + (" " if goes_on else "")
        switches_language = last.switches_language or switches > 0
        sentences[-1] = Spoken(phonemes, last.text + clause.text, switches_language)
        if (ending.isspace() or ending in tuple(SENTENCE_MARKS)) and not goes_on:
            sentences.append(Spoken("", "", False))
    return [
        Spoken(unicodedata.normalize("NFD", phonemes), text, switches)
        for phonemes, text, switches in sentences
        if phonemes
    ]


def _goes_on(clause: str, next_clause: str) -> bool:
    """`quotation_goes_on` for two clauses, either of which may hold the closing quote."""
    next_word = re.search(r"\w|\Z", next_clause)
    assert next_word is not None
    place = next_word.start()
    return quotation_goes_on(clause + next_clause[:place], next_clause[place:])


def _without_pitfalls(text: str) -> str:
    """espeak-ng says the name of a mark that ends no clause, and ends a word at a joiner."""
    text = _MARK_WITHOUT_SPACE.sub(" ", text)
    text = _BETWEEN_CLAUSES.sub(lambda gap: gap[1] + re.sub("[!:]", " ", gap[2]), text)
    return _OLD_CHILLU.sub(lambda old: _CHILLUS.get(old[1], old[0][:-1]), text)


def _ending(clause: str, is_last: bool) -> str:
    """The first clause mark after the clause's last word."""
    if not is_last and awaits_a_name(clause):
        return ""
    last_word = max((i for i, letter in enumerate(clause) if letter.isalnum()), default=0)
    found = _ENDING.search(clause, last_word)
    if found and found[0] in ("...", "…"):  # no voice has a symbol for it
        return "." if is_last or re.search(r"\n\s*\n", clause[found.end() :]) else ","
    return found[0] if found else ""
