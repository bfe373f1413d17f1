"""The English rules, in the order in which they may claim a piece of text."""

from functools import partial

from data.text.reading.english import (
    abbreviations,
    addresses,
    capitals,
    dates,
    money,
    numbers,
    roman_numerals,
    times,
    units,
)
from data.text.reading.english.number_words import with_british_and
from data.text.reading.rules import Match, Rule, Say


def english_rules(is_american: bool) -> list[Rule]:
    """Others put the day before the month, and say "a hundred and five"."""
    rules = [
        *addresses.RULES,
        *money.RULES,
        *times.RULES,
        *dates.date_rules(is_day_first=not is_american),
        *numbers.NAME_RULES,
        *units.RULES,
        *dates.YEAR_RULES,
        *numbers.SIGN_RULES,
        *numbers.NUMBER_RULES,
        *roman_numerals.RULES,
        *abbreviations.RULES,
        *capitals.RULES,
    ]
    if is_american:
        return rules
    return [Rule(pattern, partial(_in_british, say)) for pattern, say in rules]


def _in_british(say: Say, match: Match) -> str | None:
    words = say(match)
    return words and with_british_and(words)
