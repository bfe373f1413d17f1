"""Times of day, and the times of races."""

import re

from data.text.reading.english.context import DOT, MONTHS, WEEKDAYS, letters
from data.text.reading.english.number_words import DASH, NOT_WITHIN_A_NUMBER, cardinal, two_digits
from data.text.reading.rules import Match, any_of, rule, text_after, text_before

_ZONE = r"(?:[ECMP][SD]?T|UTC|GMT|BST|CES?T|Eastern|Central|Mountain|Pacific)"
_HALF_OF_DAY = r" ?(?P<half>[ap]\.?m|[AP]\.?M)\b"
# A capital after "p.m." usually begins a sentence, but these do not.
_HALF_OF_DAY_DOT = rf"(?:\.(?= (?:{_ZONE}|{any_of([*WEEKDAYS, *MONTHS])})\b)|{DOT})"
_HOUR = rf"{NOT_WITHIN_A_NUMBER}(?P<hour>[01]?[0-9]|2[0-4])"
_NO_TIME = re.compile(
    r"(?i)\b(?:ratio|odds|scale|aspect|genesis|exodus|psalms?|proverbs|isaiah|matthew|luke|john"
    r"|romans|corinthians|revelation)\b(?: of| is)? \Z"
)


def _time(match: Match) -> str | None:
    if _NO_TIME.search(text_before(match)) or re.match(" (?:ratio|scale)", text_after(match)):
        return None
    hour = int(match["hour"])
    minutes = match["minutes"] or "00"
    words = cardinal(hour)
    if minutes != "00":
        words += f" {two_digits(minutes)}"
    if half := match.groupdict().get("half"):
        return f"{words} {letters(half[0] + 'm')}"
    if minutes != "00":
        return words
    if hour == 0:
        return "midnight"
    if hour > 12:
        return f"{words} hundred"
    needs_no_more = rf" (?:o['’]clock|noon|midnight)| ?{DASH} ?[0-9:]+ ?[apAP]\.?[mM]"
    return words if re.match(needs_no_more, text_after(match)) else f"{words} o'clock"


def _duration(match: Match) -> str:
    names = ("hour", "minute", "second")
    counts = zip(map(int, match.groups()), names, strict=True)
    parts = [f"{cardinal(count)} {name}{'s' * (count != 1)}" for count, name in counts if count]
    *larger, last = parts or ["zero seconds"]
    return f"{' '.join(larger)} and {last}" if larger else last


def _dash_between_times(match: Match) -> str | None:
    follows_a_time = re.search(
        r"[0-9] ?[apAP]\.?[mM]\.?\Z|:[0-5][0-9]\Z|noon\Z", text_before(match)
    )
    return " to " if follows_a_time else None


RULES = [
    rule(rf"{_HOUR}(?:[:.](?P<minutes>[0-5][0-9]))?{_HALF_OF_DAY}{_HALF_OF_DAY_DOT}", _time),
    rule(rf"{NOT_WITHIN_A_NUMBER}([0-9]{{1,2}}):([0-5][0-9]):([0-5][0-9])(?![0-9:])", _duration),
    rule(rf"{_HOUR}:(?P<minutes>[0-5][0-9])(?![0-9]|:[0-9])", _time),
    rule(rf"(?<=[0-9mMn.]) ?{DASH} ?(?=[0-9]|noon|midnight)", _dash_between_times),
]
