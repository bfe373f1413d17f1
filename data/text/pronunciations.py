"""A transcript as its own words, each with whole phones: what an aligner places in time."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from data.text.front_ends import FrontEnd, language_family
from data.text.sentences import Phone, divide_among_words

VERSION = 1  # a part of the cache's key

_SILENCES = ("sil", "SIL", "sp", "pau", "SP", "<eps>", "_")  # as other tools write them
_PUNCTUATION = ".,!?;:…-–—'\"()[]¡¿«»‘’“”„。，、！？；：「」『』（）《》।؟،؛"
_STRESS = "ˈˌ"
_JOINED = ("aɪ", "aʊ", "eɪ", "oʊ", "əʊ", "ɔɪ", "ɔø", "ɔʏ", "tʃ", "dʒ", "tɕ", "dʑ")
_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TONES = _DIGITS + "˥˦˧˨˩"
_TONAL = ("vi", "zh", "hak", "th", "shn", "my")  # in which espeak-ng writes tone 3 as ɜ
_MODIFIERS = "ːˑʲʰʷˤ˞ʼ" + _TONES


class Pronunciation(NamedTuple):
    word: str
    phones: list[str]


def pronunciations(text: str, language: str, front_end: FrontEnd) -> list[Pronunciation]:
    """The words that are said, without punctuation. Every phone of the front end's is in one."""
    if front_end.settings.phonemizer == "none":
        phones = _phones(text, language, front_end)
        return [Pronunciation(phone, [phone]) for phone in phones]
    if front_end.is_multilingual and language != "en":  # only the front end can tell their words
        words = [word for own in front_end.sentences(text, language) for word in own.words]
        found = [(word.text, [p.symbol for p in word.phones if sounds(p.symbol)]) for word in words]
    else:
        phones = _phones(text, language, front_end)
        plain = [Phone(bare(phone)) for phone in phones]
        words = divide_among_words(text, plain, lambda word: _alone(word, language, front_end))
        stressed = iter(phones)
        found = [(word.text, [next(stressed) for _ in word.phones]) for word in words]
    return list(_with_every_word(found))


def bare(phone: str) -> str:
    """Without stress and tone, which change a sound too little to divide its examples."""
    return phone.strip(_STRESS + _TONES) or phone


def phones_and_signs(text: str, language: str, front_end: FrontEnd) -> list[list[str]]:
    """For each sentence, the phones of `pronunciations`, and between them what does not `sound`."""
    sentences = front_end.phonemize(text, language).sentences
    if front_end.is_multilingual or front_end.settings.phonemizer == "none":
        return [sentence.split() for sentence in sentences]
    if front_end.settings.phonemizer == "espeak":  # its digits are tones
        tones = str.maketrans("0123456789ɜ", _DIGITS + "ɜ³"[language_family(language) in _TONAL])
        sentences = [own.translate(tones) for own in sentences]
    return [[own for word in sentence.split() for own in _grouped(word)] for sentence in sentences]


def _phones(text: str, language: str, front_end: FrontEnd) -> list[str]:
    sentences = phones_and_signs(text, language, front_end)
    return [symbol for sentence in sentences for symbol in sentence if sounds(symbol)]


@lru_cache(maxsize=50_000)
def _alone(word: str, language: str, front_end: FrontEnd) -> list[str]:
    """espeak-ng would name a punctuation mark that stood alone."""
    if re.fullmatch(r"[^\w%&@#/]", word) and unicodedata.category(word).startswith("P"):
        return []
    return [bare(phone) for phone in _phones(word, language, front_end)]


def _grouped(word: str) -> list[str]:
    """Code points as phones: a letter or a diphthong, with its stress and its other marks.

    Punctuation follows the phone that it followed, or that it stood within.
    """
    phones: list[str] = []
    stress, signs = "", defaultdict(list)
    for sign in word:
        modifies = sign in _MODIFIERS or unicodedata.combining(sign)
        modifies = modifies or "".join(phones).endswith(("\u0361", "\u035c"))  # after a tie bar
        if sign in _STRESS:
            stress = sign
        elif phones and (modifies or (not stress and bare(phones[-1]) + sign in _JOINED)):
            phones[-1] += sign
        elif unicodedata.category(sign)[0] in "LMN" or sign in "%&@+=$£€¥":
            phones.append(stress + sign)
            stress = ""
        elif sign in _PUNCTUATION:
            signs[len(phones)].append(sign)
    return signs[0] + [own for n, phone in enumerate(phones, 1) for own in (phone, *signs[n])]


def sounds(symbol: str) -> bool:
    """Other signs, such as `@` and `{`, are phones in some alphabets."""
    return symbol not in _SILENCES and bool(symbol.strip(_PUNCTUATION))


def _with_every_word(found: list[tuple[str, list[str]]]) -> Iterator[Pronunciation]:
    """A word that was left without phones shares the next one's, or else the last one's."""
    words, waiting = [], ""
    for text, phones in found:
        if phones:
            words.append(Pronunciation((waiting + text).strip(), phones))
            waiting = ""
        elif any(sign.isalnum() for sign in text):
            waiting += text
    if words and waiting:
        words[-1] = words[-1]._replace(word=words[-1].word + waiting)
    return iter(words)
