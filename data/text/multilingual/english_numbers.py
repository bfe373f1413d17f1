"""English numbers, money, times and abbreviations, as the words that are said."""

import re
from collections.abc import Callable
from functools import partial

from data.text.multilingual import numerals

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_MOST_DIGITS = 15  # longer numbers are read digit by digit
_MONEY = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_SCALES = {"k": "thousand", "m": "million", "b": "billion"}
_SIGNS = {"%": "percent", "&": "and", "+": "plus", "=": "equals", "@": "at", "°": "degrees"}
_ABBREVIATIONS = {
    "Mr": "Mister",
    "Mrs": "Missus",
    "Ms": "Miz",
    "Dr": "Doctor",
    "Prof": "Professor",
    "Capt": "Captain",
    "Sgt": "Sergeant",
    "Lt": "Lieutenant",
    "Mt": "Mount",
    "Jr": "Junior",
    "Sr": "Senior",
    "vs": "versus",
    "etc": "et cetera",
    "e.g": "for example",
    "i.e": "that is",
}
_ABBREVIATION = "|".join(map(re.escape, _ABBREVIATIONS))


def written_out(text: str) -> str:
    # A full stop that ends the text is the sentence's too.
    text = re.sub(
        rf"\b({_ABBREVIATION})\b(?:\.(?=\s*\S))?", lambda match: _ABBREVIATIONS[match[1]], text
    )
    text = numerals.with_telephone_numbers_said(text, _digit_by_digit)
    text = numerals.with_operators_said(text, "en")
    text = re.sub(rf"(?<![\d.,$£€¥])({numerals.AMOUNT}) ?([$£€¥])(?! ?\d)", r"\2\1", text)
    text = re.sub(r"\bSt\.(?= [A-Z])", "Saint", text)
    text = re.sub(r"\bNo\. ?(?=\d)|#(?=\d)", "number ", text)
    text = re.sub(r"(?<=\d) ?([ap])\.?m\b(?:\.(?=\s*[a-z,]))?", _half_of_day, text, flags=re.I)
    text = re.sub(r"(?<!\S)[-−](?=[$£€¥]?\d)", "minus ", text)
    text = re.sub(r"(?<![\w.])\.(?=\d)", "0.", text)
    text = re.sub(r"(?<=\d) (?=\d⁄)", " and ", text)
    text = re.sub(rf"([$£€¥]{_NUMBER})(k|m|bn?)\b", _with_scale, text, flags=re.I)
    # The letter, which the dictionary would take for the article.
    text = re.sub(r"(?<=[A-Z][.&])A\b|(?<=[a-z] )A\b(?! [A-Z])|\bA(?=[.&][A-Z]\b)", "Ay", text)
    for pattern, words in (
        (rf"([$£€¥]) ?({_NUMBER})( (?:thousand|million|billion|trillion)\b)?", _money),
        (r"(?<![\d:])([01]?\d|2[0-4]):([0-5]\d)(?![\d:])", _time),
        (r"(?<![\d/])([1-9])[/⁄]([2-9]|10)(?![\d/])", _fraction),
        (r"(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:st|nd|rd|th)\b", _ordinal),
        (r"(?<![\d.,])(\d{3}0|[1-9]0)'?s\b", _decade),
        (r"(?<![\d.,])(1[1-9]\d\d|20\d\d)(?!\d|[.,]\d)", lambda match: _in_words(match[1], "year")),
        (_NUMBER, lambda match: _number(match[0])),
        (f"[{re.escape(''.join(_SIGNS))}]", lambda match: _SIGNS[match[0]]),
    ):
        text = re.sub(pattern, partial(_spaced, words), text)
    return text


def with_letters_apart(text: str) -> str:
    """Takes the dots out of "A.M", since each would be a pause in this front end."""

    def apart(letters: re.Match[str]) -> str:
        return " ".join("Ay" if letter == "A" else letter for letter in letters[0].split("."))

    return re.sub(r"\b(?:[A-Z]\.)+[A-Z]\b", apart, text)


def _spaced(words: Callable[[re.Match[str]], str], match: re.Match[str]) -> str:
    """The match in words, kept apart from letters that touched the digits, as in "3D"."""
    before = " " if match.string[match.start() - 1 : match.start()].isalnum() else ""
    after = " " if match.string[match.end() : match.end() + 1].isalnum() else ""
    return before + words(match) + after


def _digit_by_digit(number: str) -> str:
    return re.sub(r"\d", lambda digit: f" {_in_words(digit[0])}", number)


def _with_scale(match: re.Match[str]) -> str:
    return f"{match[1]} {_SCALES[match[2][0].lower()]}"


def _ordinal(match: re.Match[str]) -> str:
    return _in_words(match[1], "ordinal")


def _in_words(digits: str, kind: str = "cardinal") -> str:
    from num2words import num2words

    return re.sub(",? |-", " ", num2words(int(digits.replace(",", "")), to=kind))


def _number(written: str) -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    is_code = len(whole) > _MOST_DIGITS or (len(whole) > 1 and whole.startswith("0"))
    words = [_in_words(digit) for digit in whole] if is_code else [_in_words(whole)]
    return " ".join([*words, *(["point"] if decimals else []), *map(_in_words, decimals)])


def _money(match: re.Match[str]) -> str:
    unit, units, subunit, subunits = _MONEY[match[1]]
    whole, _, cents = match[2].partition(".")
    if match[3] or len(cents) not in (0, 2):
        return f"{_number(match[2])}{match[3] or ''} {units}"
    parts = [f"{_number(whole)} {unit if whole == '1' else units}"]
    if cents.strip("0"):
        parts.append(f"{_in_words(cents)} {subunit if cents == '01' else subunits}")
    return " and ".join(parts[1:] if whole == "0" and parts[1:] else parts)


def _half_of_day(match: re.Match[str]) -> str:
    return " ay em" if match[1] in "aA" else " pee em"


def _time(match: re.Match[str]) -> str:
    hour = _in_words(match[1])
    minutes = match[2]
    if minutes == "00":
        return hour if re.match(" (ay|pee) em", match.string[match.end() :]) else f"{hour} o'clock"
    return f"{hour} {'oh ' if minutes.startswith('0') else ''}{_in_words(minutes)}"


def _fraction(match: re.Match[str]) -> str:
    part = {"2": "half", "4": "quarter"}.get(match[2]) or _in_words(match[2], "ordinal")
    if match[1] != "1":
        part = part.replace("half", "halve") + "s"
    return f"{_in_words(match[1])} {part}"


def _decade(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _in_words(match[1], "year")) + "s"
