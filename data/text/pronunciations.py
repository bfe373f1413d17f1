"""A transcript's words, each with its whole phones: what an aligner places in time."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from data.text.front_ends import FrontEnd
from data.text.languages import language_family
from data.text.sentence_ends import CLAUSE_MARKS, SENTENCE_MARKS
from data.text.sentences import Phone, divide_among_words

_SILENCES = ("sil", "SIL", "sp", "pau", "SP", "<eps>", "_")  # as other tools write them
_PUNCTUATION = SENTENCE_MARKS + CLAUSE_MARKS + "…-'\"()[]¡¿«»‘’“”„「」『』（）《》"
_TIE_BARS = ("\u0361", "\u035c")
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
    passages = front_end.wording(language).passages(text)
    return [word for passage in passages for word in _words(passage, language, front_end)]


def _words(text: str, language: str, front_end: FrontEnd) -> list[Pronunciation]:
    if front_end.settings.phonemizer == "none":
        phones = phones_of(text, language, front_end)
        return [Pronunciation(phone, [phone]) for phone in phones]
    if front_end.is_multilingual and language != "en":  # only the front end can tell their words
        found = [
            (word.text, [phone.symbol for phone in word.phones if is_phone(phone.symbol)])
            for sentence in front_end.sentences(text, language)
            for word in sentence.words
        ]
    else:
        phones = phones_of(text, language, front_end)
        plain = [Phone(bare(phone)) for phone in phones]
        words = divide_among_words(text, plain, lambda word: _alone(word, language, front_end))
        stressed = iter(phones)
        found = [(word.text, [next(stressed) for _ in word.phones]) for word in words]
    return _with_every_word(found)


def bare(phone: str) -> str:
    """The phone without stress and tone, which change a sound too little to be learnt apart."""
    return phone.strip(_STRESS + _TONES) or phone


def phones_and_signs(text: str, language: str, front_end: FrontEnd) -> list[list[str]]:
    """Each sentence's phones, as in `pronunciations`, with its punctuation and pauses."""
    sentences = front_end.phonemize(text, language).sentences
    return [
        [symbol for word in symbols_by_word(sentence, language, front_end) for symbol in word]
        for sentence in sentences
    ]


def symbols_by_word(phonemes: str, language: str, front_end: FrontEnd) -> list[list[str]]:
    """The phones and signs of each word in a phonemised text. Spaced symbols are each a word."""
    if front_end.is_multilingual or front_end.settings.phonemizer == "none":
        return [[symbol] for symbol in phonemes.split()]
    if front_end.settings.phonemizer == "espeak":  # its digits are tones
        third_tone = "³" if language_family(language) in _TONAL else "ɜ"
        tones = str.maketrans("0123456789ɜ", _DIGITS + third_tone)
        phonemes = phonemes.translate(tones)
    return [_grouped(word) for word in phonemes.split()]


def phones_of(text: str, language: str, front_end: FrontEnd) -> list[str]:
    """The phones of all sentences of `text`, without the signs between them."""
    sentences = phones_and_signs(text, language, front_end)
    return [symbol for sentence in sentences for symbol in sentence if is_phone(symbol)]


@lru_cache(maxsize=50_000)
def _alone(word: str, language: str, front_end: FrontEnd) -> list[str]:
    """The phones of a word on its own. Punctuation has none, though espeak-ng would name it."""
    if re.fullmatch(r"[^\w%&@#/]", word) and unicodedata.category(word).startswith("P"):
        return []
    return [bare(phone) for phone in phones_of(word, language, front_end)]


def _grouped(word: str) -> list[str]:
    """Groups code points into phones: a letter or a diphthong, with its stress and other marks.

    Punctuation follows the phone that it followed, or that it stood within.
    """
    phones: list[str] = []
    stress = ""
    signs = defaultdict(list)
    for sign in word:
        modifies = sign in _MODIFIERS or unicodedata.combining(sign)
        modifies = modifies or (bool(phones) and phones[-1].endswith(_TIE_BARS))
        if sign in _STRESS:
            stress = sign
        elif phones and (modifies or (not stress and bare(phones[-1]) + sign in _JOINED)):
            phones[-1] += sign
        elif unicodedata.category(sign)[0] in "LMN" or sign in "%&@+=$£€¥":
            phones.append(stress + sign)
            stress = ""
        elif sign in _PUNCTUATION:
            signs[len(phones)].append(sign)
    symbols = signs[0]
    for count, phone in enumerate(phones, 1):
        symbols += [phone, *signs[count]]
    return symbols


def is_phone(symbol: str) -> bool:
    """False for silence and punctuation. Signs such as `@` and `{` are phones in some alphabets."""
    return symbol not in _SILENCES and bool(symbol.strip(_PUNCTUATION))


def _with_every_word(found: list[tuple[str, list[str]]]) -> list[Pronunciation]:
    """Joins each word that has no phones to the next word, or else to the last."""
    words = []
    waiting = ""
    for text, phones in found:
        if phones:
            words.append(Pronunciation((waiting + text).strip(), phones))
            waiting = ""
        elif any(sign.isalnum() for sign in text):
            waiting += text
    if words and waiting:
        words[-1] = words[-1]._replace(word=words[-1].word + waiting)
    return words
