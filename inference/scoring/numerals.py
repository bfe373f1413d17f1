"""The ways in which a text's numbers, signs and abbreviations may be said.

A text may have "5" where a recogniser writes "five", or the reverse. Which words are right depends
on the sentence, so every reading is offered, and the scorer takes the one that was heard.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any

from data.text.front_ends import language_family
from data.text.multilingual.english_numbers import written_out
from inference.language_codes import standard_code

_MAX_DIGITS = 15  # longer numbers are said digit by digit
_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₽": "RUB", "₩": "KRW"}
_UNITS = {  # by their names in CLDR
    "%": "concentr-percent",
    "°c": "temperature-celsius",
    "°f": "temperature-fahrenheit",
    "°": "angle-degree",
    "km/h": "speed-kilometer-per-hour",
    "mph": "speed-mile-per-hour",
    "km": "length-kilometer",
    "cm": "length-centimeter",
    "mm": "length-millimeter",
    "kg": "mass-kilogram",
    "ml": "volume-milliliter",
}
_SIGN = f"[{''.join(_CURRENCIES)}%]"
_SIGN_OR_UNIT = f"{_SIGN}|(?:{'|'.join(_UNITS)})(?![a-z])"
_ENDING = r"(?:ers?|re|è?me|e|\.?[oa]|-[а-я]{1,3})\b"  # of an ordinal: 1er, 1.º, 1-й
_ENGLISH_ENDING = r"(?:st|nd|rd|th|'?s| ?[ap]\.?m|k|m|bn?| thousand| [mb]illion| trillion)\b"
_NUMBER = (
    rf"(?P<minus>(?<!\S)[-−])?(?P<before>{_SIGN} ?)?"
    r"(?P<digits>\d{1,3}(?: \d{3})+\b(?:[.,]\d+)?|\d+(?:[.,:/⁄]\d+)*)"
)
_SIGN_AFTER = rf" ?(?P<after>{_SIGN_OR_UNIT})(?!\d)"
_ENGLISH_SHORTHAND = r"no\.(?= ?\d)|(?<=\d)[-–](?=\d)|[&+=@#]|(?<![\w'])[a-z]{2,6}(?![\w'])"
_PATTERN = f"{_NUMBER}(?:{_SIGN_AFTER}|{_ENDING})?"
_ENGLISH_PATTERN = f"{_NUMBER}(?:{_SIGN_AFTER}|(?P<ending>{_ENGLISH_ENDING}))?|{_ENGLISH_SHORTHAND}"
_ENGLISH_SIGNS = {"no.": "number ", "#": "number ", "-": " to ", "–": " to "}
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_ROMAN_NUMERALS = {"X" * (number // 10) + _ROMAN_UNITS[number % 10]: number for number in range(40)}


def ways_to_say(text: str, language: str) -> list[list[str]]:
    """The text in parts, each with the ways to say it. The first way is the plainest."""
    is_english = language_family(language) == "en"
    parts = []
    position = 0
    for match in re.finditer(_ENGLISH_PATTERN if is_english else _PATTERN, text, re.IGNORECASE):
        ways = _english(match) if is_english else _numeral(match, standard_code(language))
        parts += [[text[position : match.start()]], list(dict.fromkeys(map(str.lower, ways)))]
        position = match.end()
    return [*parts, [text[position:]]]


def _english(match: re.Match[str]) -> Iterator[str]:
    if not match["digits"]:
        yield from _english_shorthand(match[0])
        return
    yield from _english_numeral(match[0])
    if not match["ending"]:
        yield from _numeral(match, "en")


def _english_shorthand(written: str) -> Iterator[str]:
    """The ways to say a sign or a short word, which may be one such as Mr, etc or XIV."""
    yield written
    yield _ENGLISH_SIGNS.get(written.lower()) or written_out(written.lower())
    yield written_out(written.title())
    if number := _ROMAN_NUMERALS.get(written):
        ordinal = written_out(f"{number}th")
        yield from (written_out(str(number)), ordinal, f"the {ordinal}")


def _english_numeral(written: str) -> Iterator[str]:
    said = written_out(written).replace("ay em", "a m").replace("pee em", "p m")
    yield said
    yield said.replace(" and ", " ")
    yield re.sub(r"\b([ap]) m$", r"\1m", said)
    yield re.sub("^one (?=hundred|thousand|.illion|dollar|pound|half|third|quarter)", "a ", said)
    yield re.sub("^zero (?=point)| o'clock", "", said)
    yield re.sub(" (dollars?|pounds?|euros?) and (.*) (cents?|pence)", r" \2", said)
    if written.isdecimal() and len(written) <= _MAX_DIGITS:
        yield written_out(" ".join(written)).replace("zero", "oh")


def _numeral(match: re.Match[str], code: str) -> Iterator[str]:
    """The ways to say a number and its sign, in the language of this `standard_code`."""
    sign = (match["before"] or match["after"] or "").strip().lower()
    minus = "-" if match["minus"] else ""
    digits = re.sub(r"\d", lambda digit: str(int(digit[0])), match["digits"].replace(" ", ""))
    templates = _sign_templates(sign, code)
    # Where no words are known, at least equal digits are equal.
    numbers = list(_number(digits, minus, code)) or [minus + digits]
    for template, number in product(templates, numbers):
        yield template.format(number)
    if sign in _CURRENCIES and (price := re.fullmatch(r"(\d+)[.,](\d\d)", digits)):
        wholes = _number(price[1], minus, code)
        cents = next(_number(price[2], "", code), price[2])
        for template, whole in product(templates, wholes):
            yield f"{template.format(whole)} {cents}"


def _number(digits: str, minus: str, code: str) -> Iterator[str]:
    groups = re.split(r"\D", digits)
    if len("".join(groups)) <= _MAX_DIGITS:
        # Languages disagree on whether "1.500" is a thousand and a half, so both are offered.
        if re.fullmatch(r"\d+|\d{1,3}([.,]\d{2,3})*[.,]\d{3}", digits):
            yield from _spelt(Decimal(minus + "".join(groups)), code)
        if re.fullmatch(r"[\d.,]+[.,]\d+", digits):
            yield from _spelt(Decimal(f"{minus}{''.join(groups[:-1])}.{groups[-1]}"), code)
    # Piece by piece, as in a telephone number, a time or a date.
    pieces = list(digits) if digits.isdecimal() else groups
    is_decimal_fraction = re.fullmatch(r"\d+[.,]\d+", digits)
    if not (minus or is_decimal_fraction) and max(map(len, pieces)) <= _MAX_DIGITS:
        spellings = [_spelt(Decimal(piece), code) for piece in pieces]
        if all(spellings):
            yield " ".join(spelling[0] for spelling in spellings)


def _spelt(number: Decimal, code: str) -> list[str]:
    """The number in each of the language's forms: cardinal, ordinal, year, gender and case."""
    from num2words import CONVERTER_CLASSES, num2words
    from unicode_rbnf.engine import NoRuleForNumberError

    if number < 0 and number != int(number):  # the speller would drop its fraction
        signed, plain = _spelt(Decimal(-1), code), _spelt(Decimal(1), code)
        minus = signed[0].removesuffix(plain[0]) if signed else ""
        return [minus + form for form in _spelt(-number, code) if minus]
    with suppress(NoRuleForNumberError, OverflowError):  # the language's rules end below it
        if speller := _speller(code):
            names = [name for name in speller.rulesets if name.startswith("spellout")]
            names.sort(key=lambda name: name != "spellout-numbering")
            forms = speller.format_number(number, ruleset_names=names).text_by_ruleset.values()
            return [*forms, *(re.sub("^ein(?=hundert|tausend)", "", form) for form in forms)]
        if code in CONVERTER_CLASSES and number == int(number) >= 0:  # such as Bengali
            return [num2words(int(number), lang=code)]
    return []


@cache
def _speller(code: str) -> Any:
    """CLDR's rules for spelling numbers, or `None` if it has none for the language."""
    from unicode_rbnf import RbnfEngine

    known = RbnfEngine.get_supported_languages()
    match = next((name for name in (code, language_family(code)) if name in known), None)
    return RbnfEngine.for_language(match) if match else None


@cache
def _sign_templates(sign: str, code: str) -> list[str]:
    """Such as `{0} dollars`, in each of the language's plural forms."""
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_currency_name
    from babel.units import format_unit

    templates = ["百分之{0}"] if (sign, language_family(code)) == ("%", "zh") else []  # not in CLDR
    with suppress(UnknownLocaleError, ValueError):
        locale = Locale.parse(code)
        if sign in _UNITS:
            for count in (1, 2, 5):
                said = format_unit(count, _UNITS[sign], locale=locale)
                templates.append(said.replace(str(count), "{0}"))
        elif sign:
            for count in (1, 2, 5):
                name = get_currency_name(_CURRENCIES[sign], count, locale)
                # People say "Dollar" for "US-Dollar", and "dollars" for "dollars des États-Unis".
                templates += [f"{{0}} {word}" for word in (name, *re.findall(r"\w{3,}", name))]
    return list(dict.fromkeys(templates)) or ["{0}"]
