"""Whole numbers as words, by the spelling rules of Unicode's CLDR."""

from functools import cache, lru_cache

from unicode_rbnf import RbnfEngine

MAX_DIGITS = 15  # a longer number is said digit by digit


@lru_cache(maxsize=10_000)
def number_words(number: int, language: str, form: str = "numbering") -> str:
    """`form` is one of CLDR's for the language, such as `ordinal` or `cardinal-feminine`."""
    return _speller(language).format_number(number, ruleset_names=[f"spellout-{form}"]).text


def forms_of(language: str) -> list[str]:
    """The forms that `number_words` knows in a language; none if CLDR has no rules for it."""
    if language not in RbnfEngine.get_supported_languages():
        return []
    return [name.removeprefix("spellout-") for name in _speller(language).rulesets]


def digit_words(digits: str, language: str) -> str:
    """Each digit by itself. Other characters are passed over."""
    return " ".join(number_words(int(digit), language) for digit in digits if digit.isdecimal())


def is_code(digits: str) -> bool:
    """Whether digits are too many to count, or begin with a zero as no amount does."""
    return len(digits) > MAX_DIGITS or (len(digits) > 1 and int(digits[0]) == 0)


@cache
def _speller(language: str) -> RbnfEngine:
    return RbnfEngine.for_language(language)
