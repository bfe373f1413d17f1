"""In any other language, a currency's name goes after its amount. espeak-ng reads the digits."""

from functools import partial

from babel import Locale, localedata
from babel.numbers import get_currency_name

from data.text.reading.rules import Match, Rule, rule

CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₽": "RUB", "₩": "KRW"}


def price_rules(language: str) -> list[Rule]:
    """No rules for a language that CLDR lacks."""
    if not localedata.exists(language):
        return []
    pattern = rf"([{''.join(CURRENCIES)}]) ?(\d+(?:[.,]\d+)*)"
    return [rule(pattern, partial(_price, Locale.parse(language)))]


def _price(locale: Locale, match: Match) -> str | None:
    code = "CNY" if (locale.language, match[1]) == ("zh", "¥") else CURRENCIES[match[1]]
    count = int(match[2][-6:]) if match[2].isdecimal() else 100  # the plural depends on its end
    name = get_currency_name(code, count, locale)
    return None if name == code else f"{match[2]} {name}"
