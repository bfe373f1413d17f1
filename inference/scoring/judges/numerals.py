"""The ways in which a text's numbers, signs and abbreviations may be said.

A text may have "5" where a recogniser writes "five", or the reverse. Which words are right depends
on the sentence and the speaker, so the reading that voices share is offered first, then every other
that a person might choose, and the scorer takes the one that was heard.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import islice, product

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_name
from babel.units import format_unit
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from data.text.languages import language_family
from data.text.reading.number_words import MAX_DIGITS
from data.text.reading.other_languages import UNITS
from data.text.reading.prices import CURRENCIES
from data.text.reading.reader import Reader
from inference.language_codes import standard_code

_UNITS = {
    **{unit.lower(): name for unit, name in UNITS.items()},
    # The shared reading leaves these to the phonemiser, but a recogniser may spell them out.
    "°": "angle-degree",
    "mph": "speed-mile-per-hour",
}
_SIGN = f"[{''.join(CURRENCIES)}%]"
# The m of "1 mère" is no unit. Scripts without spaces are left out, as a word may touch a unit.
_LETTER = "[a-zà-öø-ɏḁ-ỿа-яё]"
_SIGN_OR_UNIT = f"{_SIGN}|(?:{'|'.join(sorted(_UNITS, key=len, reverse=True))})(?!{_LETTER})"
_ENDING = r"(?:ers?|re|è?me|e|\.?[oa]|-[а-я]{1,3})\b"  # of an ordinal: 1er, 1.º, 1-й
_NUMBER = (
    rf"(?P<minus>(?<!\S)[-−])?(?P<before>{_SIGN} ?)?"
    r"(?P<digits>\d{1,3}(?: \d{3})+\b(?:[.,]\d+)?|\d+(?:[.,:/⁄]\d+)*)"
)
_SIGN_AFTER = rf" ?(?P<after>{_SIGN_OR_UNIT})(?!\d)"
_PATTERN = re.compile(f"{_NUMBER}(?:{_SIGN_AFTER}|{_ENDING})?", re.IGNORECASE)
_SIGN_AFTER_A_DIGIT = re.compile(rf"(?<=\d){_SIGN_AFTER}", re.IGNORECASE)
# What people say in place of the shared reading's English words.
_ENGLISH_VARIANTS = (
    (" and ", " "),
    (r"\b(hundred|thousand) (?=\w)(?!dollar|pound|euro)", r"\1 and "),
    (r"\b([a-z])\.(?=[a-z]\b)", r"\1"),
    ("^one (?=hundred|thousand|.illion|dollar|pound|half|third|quarter)", "a "),
    ("^zero (?=point)| o'clock|^the ", ""),
    ("zero", "oh"),
    (" (dollars?|pounds?|euros?) and (.*) (cents?|pence)", r" \2"),
    (r"(?<=dollar|.pound|..euro)$", "s"),
    (r"^(\w+) (\S+(?:st|nd|rd|th))$", r"\1 the \2"),
)
_MAX_COMBINATIONS = 500


def ways_to_say(text: str, language: str) -> list[list[str]]:
    """The text in parts, each with the ways to say it. The first way is the plainest."""
    parts = []
    position = 0
    is_english = language_family(language) == "en"
    for start, end, words in _shared_readings(text, "en-us" if is_english else language):
        written = text[start:end]
        ways = [words.lower()]
        if is_english:
            for pattern, other in _ENGLISH_VARIANTS:
                ways = list(dict.fromkeys([*ways, *(re.sub(pattern, other, way) for way in ways)]))
        is_minus = written in ("-", "−") and not words.startswith(" ")
        if not is_minus:  # without which it would be another number
            combinations = product(*_numeral_parts(written, language))
            ways += map("".join, islice(combinations, _MAX_COMBINATIONS))
        parts += [*_numeral_parts(text[position:start], language), list(dict.fromkeys(ways))]
        position = end
    return [*parts, *_numeral_parts(text[position:], language)]


def _shared_readings(text: str, language: str) -> Iterator[tuple[int, int, str]]:
    """The reader's replacements. A number keeps with it the sign that the reader left unread."""
    replacements = list(Reader(language).replacements(text))
    boundaries = [*(start for start, _, _ in replacements), len(text)]
    for (start, end, words), next_start in zip(replacements, boundaries[1:], strict=True):
        sign = _SIGN_AFTER_A_DIGIT.match(text, end)
        if sign and sign.end() <= next_start:
            yield start, sign.end(), words + sign[0]
        else:
            yield start, end, words


def _numeral_parts(text: str, language: str) -> list[list[str]]:
    """Like `ways_to_say`, with each number in every form that its language has."""
    parts = []
    position = 0
    for match in _PATTERN.finditer(text):
        ways = map(str.lower, _numeral(match, standard_code(language)))
        parts += [[text[position : match.start()]], list(dict.fromkeys(ways))]
        position = match.end()
    return [*parts, [text[position:]]]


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
    if sign in CURRENCIES and (price := re.fullmatch(r"(\d+)[.,](\d\d)", digits)):
        wholes = _number(price[1], minus, code)
        cents = next(_number(price[2], "", code), price[2])
        for template, whole in product(templates, wholes):
            yield f"{template.format(whole)} {cents}"


def _number(digits: str, minus: str, code: str) -> Iterator[str]:
    groups = re.split(r"\D", digits)
    if len("".join(groups)) <= MAX_DIGITS:
        # Languages disagree on whether "1.500" is a thousand and a half, so both are offered.
        if re.fullmatch(r"\d+|\d{1,3}([.,]\d{2,3})*[.,]\d{3}", digits):
            yield from _spelt(Decimal(minus + "".join(groups)), code)
        if re.fullmatch(r"[\d.,]+[.,]\d+", digits):
            yield from _spelt(Decimal(f"{minus}{''.join(groups[:-1])}.{groups[-1]}"), code)
    # Piece by piece, as in a telephone number, a time or a date.
    pieces = list(digits) if digits.isdecimal() else groups
    is_decimal_fraction = re.fullmatch(r"\d+[.,]\d+", digits)
    if not (minus or is_decimal_fraction) and max(map(len, pieces)) <= MAX_DIGITS:
        spellings = [_spelt(Decimal(piece), code) for piece in pieces]
        if all(spellings):
            yield " ".join(spelling[0] for spelling in spellings)


def _spelt(number: Decimal, code: str) -> list[str]:
    """The number in each of the language's forms: cardinal, ordinal, year, gender and case."""
    from num2words import CONVERTER_CLASSES, num2words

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
def _speller(code: str) -> RbnfEngine | None:
    """CLDR's rules for spelling numbers, or `None` if it has none for the language."""
    known = RbnfEngine.get_supported_languages()
    match = next((name for name in (code, language_family(code)) if name in known), None)
    return RbnfEngine.for_language(match) if match else None


@cache
def _sign_templates(sign: str, code: str) -> list[str]:
    """Such as `{0} dollars`, in each of the language's plural forms."""
    templates = ["百分之{0}"] if (sign, language_family(code)) == ("%", "zh") else []  # not in CLDR
    with suppress(UnknownLocaleError, ValueError):
        locale = Locale.parse(code)
        if sign in _UNITS:
            for count in (1, 2, 5):
                said = format_unit(count, _UNITS[sign], locale=locale)
                templates.append(said.replace(str(count), "{0}"))
        elif sign:
            for count in (1, 2, 5):
                name = get_currency_name(CURRENCIES[sign], count, locale)
                # People say "Dollar" for "US-Dollar", and "dollars" for "dollars des États-Unis".
                templates += [f"{{0}} {word}" for word in (name, *re.findall(r"\w{3,}", name))]
    return list(dict.fromkeys(templates)) or ["{0}"]
