"""Prices: "$18.75" is eighteen dollars and seventy-five cents."""

from typing import NamedTuple

from data.text.reading.english.context import describes_a_noun, letters
from data.text.reading.english.number_words import (
    DASH,
    NOT_WITHIN_A_NUMBER,
    NUMBER,
    cardinal,
    number,
)
from data.text.reading.rules import Match, any_of, rule, word_after


class _Currency(NamedTuple):
    unit: str
    units: str
    subunit: str = ""
    subunits: str = ""


def _dollars(country: str = "") -> _Currency:
    return _Currency(f"{country} dollar".strip(), f"{country} dollars".strip(), "cent", "cents")


_BY_SPELLINGS = {
    "$": _dollars(),
    "US$ USD": _dollars(letters("US")),
    "C$ CA$ CAD": _dollars("Canadian"),
    "A$ AU$ AUD": _dollars("Australian"),
    "NZ$ NZD": _dollars("New Zealand"),
    "HK$ HKD": _dollars("Hong Kong"),
    "S$ SGD": _dollars("Singapore"),
    "£ GBP": _Currency("pound", "pounds", "penny", "pence"),
    "€ EUR": _Currency("euro", "euros", "cent", "cents"),
    "¥ JPY": _Currency("yen", "yen"),
    "CN¥ CNY RMB": _Currency("yuan", "yuan"),
    "₹ INR Rs Rs.": _Currency("rupee", "rupees", "paisa", "paise"),
    "₽ RUB": _Currency("ruble", "rubles", "kopek", "kopeks"),
    "₩ KRW": _Currency("won", "won"),
    "CHF": _Currency("Swiss franc", "Swiss francs"),
    "R$ BRL": _Currency("real", "reais"),
    "₱ MXN MX$": _Currency("peso", "pesos"),
    "₺": _Currency("lira", "lira"),
    "₪": _Currency("shekel", "shekels"),
    "₦": _Currency("naira", "naira"),
    "₴": _Currency("hryvnia", "hryvnias"),
    "₿ BTC": _Currency("bitcoin", "bitcoin"),
    "¢": _Currency("cent", "cents"),
}
_CURRENCIES = {
    spelling: currency
    for spellings, currency in _BY_SPELLINGS.items()
    for spelling in spellings.split()
}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "t": "trillion"}
# These nouns make an amount an adjective even without an article: "two $5 bills".
_PRICED = set("bill bills note notes coin coins ticket tickets voucher vouchers gift".split())

_SIGN = any_of(_CURRENCIES)
_SCALE = r"(?:[ -](?i:thousand|[mb]illion|trillion|lakh|crore)|[kKmMBT]|MM| ?(?:mn|bn|tn))\b"
# "Gave $5 to 20 people" is no range, but "$5 to 20 million" is.
_LINK = rf"(?: ?{DASH} ?| to (?={NUMBER}{_SCALE}|{_SIGN}{NUMBER}{_SCALE})){_SIGN}?"
_RANGE = rf"(?:(?P<low>{NUMBER})(?P<low_scale>{_SCALE})?{_LINK})?"
_AMOUNTS = rf"{_RANGE}(?P<amount>{NUMBER})(?P<scale>{_SCALE})?"


def _price(match: Match) -> str:
    currency = _CURRENCIES[match["code"] or match["sign"]]
    is_adjective = describes_a_noun(match) or word_after(match) in _PRICED
    words = _sum(match["amount"], match["scale"], currency, is_adjective)
    if not match["low"]:
        return words
    if "." in match["low"] and not match["scale"]:
        return f"{_sum(match['low'], None, currency, is_adjective)} to {words}"
    return f"{_scaled(match['low'], match['low_scale'])} to {words}"


def _scaled(amount: str, scale: str | None) -> str:
    scale = (scale or "").strip(" -").lower()
    return f"{number(amount)} {_SCALES[scale[0]] if 0 < len(scale) < 3 else scale}".strip()


def _sum(amount: str, scale: str | None, currency: _Currency, is_adjective: bool) -> str:
    def counted(count: str, one: str, several: str) -> str:
        return f"{count} {one if is_adjective or count == 'one' else several}"

    whole, _, cents = amount.partition(".")
    if scale or len(cents) != 2 or not currency.subunit:
        return counted(_scaled(amount, scale), currency.unit, currency.units)
    units = counted(number(whole or "0"), currency.unit, currency.units)
    if cents == "00":
        return units
    subunits = counted(cardinal(int(cents)), currency.subunit, currency.subunits)
    if not whole.strip("0"):
        return subunits
    return f"{units} {subunits}" if is_adjective else f"{units} and {subunits}"


def _pence(match: Match) -> str:
    return f"{number(match[1])} {'penny' if match[1] == '1' else 'pence'}"


RULES = [
    rule(
        rf"(?<![A-Za-z0-9])(?P<sign>{_SIGN}) ?{_AMOUNTS}(?: (?P<code>(?=[A-Z]{{3}}){_SIGN})\b)?"
        r"(?: (?:dollars|euros|pounds)\b)?",
        _price,
    ),
    rule(
        rf"{NOT_WITHIN_A_NUMBER}{_AMOUNTS} ?(?P<sign>{_SIGN})(?P<code>)(?![A-Za-z0-9])",
        _price,
    ),
    rule(r"(?<![\w.])([1-9][0-9]?)p\b(?!\.m)", _pence),
]
