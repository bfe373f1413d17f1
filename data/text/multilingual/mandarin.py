"""Mandarin: an initial and a final for each syllable, both with its tone after sandhi."""

import logging
import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from data.text.dictionary import WordList
from data.text.multilingual import english, numerals
from data.text.multilingual.phones import marks, phones
from data.text.multilingual.sandhi import Syllable, Term, apply_sandhi
from data.text.sentences import Phone, Word
from data.text.symbols import MULTILINGUAL_SYMBOLS

_HAN = "〇\u3400-\u9fff\U00020000-\U0002ebef"
_TOKEN = re.compile(rf"([{_HAN}]+)|(\s*)([a-zA-Z]+(?:'[a-z]+)?)|(\S)")
_SYLLABLE = re.compile(r"([zcs]h|[bpmfdtnlgkhjqxrzcsyw]?)([aeiouv][a-z]*)")
# Interjections that are only a nasal, and syllables whose spelling hides their vowel.
_AS_IF = {"n": "en", "ng": "en", "m": "mu", "hm": "hen", "hng": "heng", "ê": "ei"}
_IRREGULAR = {"ye": ["y", "E"], "yan": ["y", "En"]}
_MONEY = {"¥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")
# A number that the word before it shows to be no quantity. A telephone's price has fewer digits.
_NAMED_NUMBER = re.compile(
    r"((?:(?:电话|座机|手机|热线|传真)(?=\D{0,3}[\d-]{7})|拨打|号码|分机|邮编|验证码|(?<=[零一二三四五六七八九]{4})转)"
    r"号?[是为: ]{0,2})(\d{3,}+(?:-\d+)*+)(?![个次元块多部台])"
)


def is_pinyin(entry: str) -> bool:
    syllables = [re.fullmatch(r"([a-zü]+)[1-5]", syllable) for syllable in entry.split()]
    return bool(syllables) and all(match and _symbols(match[1]) for match in syllables)


def read(text: str, lexicon: WordList) -> list[Word]:
    """Words in Latin letters are read as English."""
    items: list[Term | Word] = []
    for piece, entry in lexicon.split(text):
        if entry:
            items.append(Word(piece, _entry_phones(entry)))
            continue
        for han, space, latin, sign in _TOKEN.findall(_written_out(piece)):
            if latin:
                items.append(Word(space[:1] + latin, english.pronounce(latin)))
            else:
                items += _terms(han) if han else marks("zh", sign)
    return list(_words(items))


def _words(items: list[Term | Word]) -> Iterator[Word]:
    """Sandhi reaches as far as the next mark, or the next word that is not in Chinese letters."""
    phrase: list[Term] = []
    for item in [*items, Word("", [])]:
        if isinstance(item, Term):
            phrase.append(item)
            continue
        for syllable in apply_sandhi(phrase):
            yield Word(syllable.letter, phones("zh", _symbols(syllable.sound), syllable.tone))
        phrase = []
        yield item


def _terms(han: str) -> Iterator[Term]:
    import pypinyin

    _start_jieba()
    import jieba.posseg

    for word, kind in jieba.posseg.cut(han):
        sounds = pypinyin.lazy_pinyin(
            word, pypinyin.Style.TONE3, errors=_unknown, neutral_tone_with_five=True
        )
        syllables = [
            Syllable(letter, sound[:-1], int(sound[-1]))
            for letter, sound in zip(word, sounds, strict=True)
        ]
        leans_right = len(word) == 3 and jieba.get_FREQ(word[1:], 0) > jieba.get_FREQ(word[:2], 0)
        yield Term(syllables, kind, leans_right)


@cache
def _start_jieba() -> None:
    import jieba

    jieba.setLogLevel(logging.WARNING)
    jieba.initialize()


def _entry_phones(entry: str) -> list[Phone]:
    syllables = (phones("zh", _symbols(pinyin[:-1]), int(pinyin[-1])) for pinyin in entry.split())
    return [phone for syllable in syllables for phone in syllable]


def _symbols(pinyin: str) -> list[str]:
    """A syllable's initial and final, or nothing if it is no syllable."""
    pinyin = _AS_IF.get(pinyin, pinyin).replace("ü", "v")
    parts = _SYLLABLE.fullmatch(pinyin)
    if pinyin in _IRREGULAR or not parts:
        return _IRREGULAR.get(pinyin, [])
    initial, final = parts.groups()
    if initial in ("j", "q", "x", "y") and final.startswith("u"):
        final = "v" + final[1:]
    elif final == "i" and initial in ("zh", "ch", "sh", "r", "z", "c", "s"):
        final = "i0" if initial in ("z", "c", "s") else "ir"
    symbols = [initial or 2 * final[0].upper(), final]
    return symbols if all(symbol in MULTILINGUAL_SYMBOLS for symbol in symbols) else []


def _written_out(text: str) -> str:
    import cn2an

    text = re.sub(r"(?<![\d:.])[1-9]\d{0,2}(,\d{3})+(?!\d)", lambda m: m[0].replace(",", ""), text)
    text = text.replace("°C", "℃")
    text = re.sub(r"(?<=\d) (?=\d⁄)", "又", text).replace("⁄", "/")
    text = numerals.with_telephone_numbers_said(text, _digit_by_digit)
    text = _NAMED_NUMBER.sub(lambda m: m[1] + _digit_by_digit(m[2]), text)
    text = numerals.with_operators_said(text, "zh")
    text = numerals.with_currencies_said(text, _MONEY)
    text = re.sub(r"(?<![\d:])(\d\d?):([0-5]\d)(?![\d:])", _time, text)
    text = re.sub(r"(?<!\d)(\d{4})([-/])0?(1?\d)\2(?:0(?=\d))?(\d\d?)(?!\d)", r"\1年\3月\4日", text)
    text = re.sub(r"\d+(?:-\d+){2,}", lambda m: _digit_by_digit(m[0]), text)
    text = re.sub(r"(?<!\d)(\d{4})[-~–](?=\d{4}年)", lambda m: _digit_by_digit(m[1]) + "到", text)
    text = re.sub(r"(?<=[\d%℃])[-~–](?=\d)", "到", text)
    text = re.sub(r"(?<![A-Za-z%℃])[-−](?=\d)", "负", text)
    text = re.sub(r"\+(?=\d)", "正", text)
    # Other codes are read digit by digit.
    text = re.sub(r"(?<![\d.])(?:0\d+|\d{10,})", lambda m: m[0].translate(_DIGITS), text)
    text = re.sub(r"(?<![\d.第])2(?=[个位只本次种天岁件条张点块])", "两", text)
    with warnings.catch_warnings(action="ignore"):  # it warns of what it leaves, and leaves it
        text = cn2an.transform(text, "an2cn")
    return text.translate(_DIGITS)


def _digit_by_digit(number: str) -> str:
    return number.translate(_DIGITS).replace("-", ",").replace("+", "加")


def _time(match: re.Match[str]) -> str:
    minutes = int(match[2])
    zero = "零" if minutes < 10 else ""
    return f"{int(match[1])}点" + (f"{zero}{minutes}分" if minutes else "")


def _unknown(letters: str) -> Any:
    """A list keeps one syllable for each letter, though pypinyin's types allow only a string."""
    return ["?5"] * len(letters)
