"""Units of measure after a number: "12 km" is twelve kilometers."""

import re

from data.text.reading.english import number_words as words
from data.text.reading.english.context import DOT, FUNCTION_WORDS, describes_a_noun
from data.text.reading.english.number_words import AMOUNT, DASH, NOT_WITHIN_A_NUMBER
from data.text.reading.rules import (
    Match,
    any_of,
    rule,
    text_after,
    text_before,
    word_after,
    word_before,
)

# Each unit's name in the singular, and the ways to write it.
_SPELLINGS = {
    "nanometer": "nm",
    "micrometer": "µm μm",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km kms",
    "inch": "in",
    "foot": "ft",
    "yard": "yd yds",
    "mile": "mi",
    "hectare": "ha",
    "microgram": "µg μg mcg",
    "milligram": "mg",
    "gram": "g",
    "kilogram": "kg kgs",
    "ounce": "oz",
    "pound": "lb lbs",
    "milliliter": "ml mL",
    "centiliter": "cl",
    "deciliter": "dl dL",
    "liter": "l L",
    "teaspoon": "tsp",
    "tablespoon": "tbsp Tbsp tbs",
    "pint": "pt",
    "quart": "qt",
    "gallon": "gal",
    "nanosecond": "ns",
    "microsecond": "µs μs",
    "millisecond": "ms",
    "second": "s sec secs",
    "minute": "min mins",
    "hour": "h hr hrs",
    "week": "wk wks",
    "month": "mo mos",
    "year": "yr yrs",
    "hertz": "Hz",
    "kilohertz": "kHz",
    "megahertz": "MHz",
    "gigahertz": "GHz",
    "decibel": "dB",
    "kilobyte": "kB KB",
    "megabyte": "MB",
    "gigabyte": "GB",
    "terabyte": "TB",
    "pixel": "px",
    "megapixel": "MP",
    "volt": "V",
    "millivolt": "mV",
    "kilovolt": "kV",
    "amp": "A",
    "milliamp": "mA",
    "ohm": "Ω",
    "watt": "W",
    "kilowatt": "kW",
    "megawatt": "MW",
    "gigawatt": "GW",
    "watt hour": "Wh",
    "kilowatt hour": "kWh",
    "megawatt hour": "MWh",
    "gigawatt hour": "GWh",
    "amp hour": "Ah",
    "milliamp hour": "mAh",
    "calorie": "cal",
    "kilocalorie": "kcal",
    "kilojoule": "kJ",
    "horsepower": "hp",
    "newton meter": "Nm",
    "kilopascal": "kPa",
    "hectopascal": "hPa",
    "knot": "kt kts",
    "degree": "° º",
    "degree Celsius": "°C ºC ℃",
    "degree Fahrenheit": "°F ºF ℉",
    "degree north": "°N",
    "degree south": "°S",
    "degree east": "°E",
    "degree west": "°W",
    "mile per hour": "mph MPH",
    "kilometer per hour": "kph kmh",
    "mile per gallon": "mpg",
    "beat per minute": "bpm",
    "revolution per minute": "rpm",
    "frame per second": "fps",
    "part per million": "ppm",
    "kilobit per second": "kbps Kbps",
    "megabit per second": "Mbps",
    "gigabit per second": "Gbps",
    "pound per square inch": "psi",
}
_UNITS = {short: name for name, spellings in _SPELLINGS.items() for short in spellings.split()}
_IRREGULAR = {"foot": "feet", "inch": "inches", "horsepower": "horsepower"}
_MODIFIERS = {"sq": "square", "cu": "cubic", "fl": "fluid", "²": "square", "³": "cubic"}
_PERIODS = "second minute hour day night week month year person head share unit user mile gallon"
# After these, a number and a letter are a name, as in "seat 12A".
_LABELS = set("seat row room gate apt apartment suite flat unit exit figure fig route size".split())

_MODIFIER = r"(?:(?P<modifier>sq|cu|fl)\.? ?)?"
_UNIT = rf"{_MODIFIER}(?P<unit>{any_of(_UNITS)}|° [CF])(?P<power>[²³])?(?![\w'’]|\.[a-z])"
_AMOUNTS = rf"(?:(?P<low>{AMOUNT})(?: ?{DASH} ?| to ))??(?P<amount>{AMOUNT})"


def _unit_name(match: Match, is_plural: bool) -> str:
    name = _UNITS[match["unit"].replace(" ", "")]
    if is_plural and not name.endswith("hertz"):
        head, rest = re.findall(r"(.*?)( per .*|(?<=degree) .*|)$", name)[0]
        name = _IRREGULAR.get(head, f"{head}s") + rest
    if name == "second" and match["power"]:
        return "second squared"
    modifier = match["modifier"] or match["power"]
    return f"{_MODIFIERS[modifier]} {name}" if modifier else name


def _is_a_unit(match: Match) -> bool:
    """Some spellings are words, letters or endings too."""
    unit = match["unit"]
    is_attached = not match["gap"]
    following = word_after(match)
    if unit == "in" and not (match["modifier"] or match["power"] or is_attached):
        is_abbreviated = match[0].endswith(".") or text_after(match).startswith(".")
        follows_feet = word_before(match) in ("ft", "feet", "foot") and not following.isalpha()
        return (
            is_abbreviated
            or follows_feet
            or following in ("long", "wide", "tall", "thick", "deep", "of", "x")
        )
    if len(unit) == 1 and word_before(match).lower() in _LABELS:
        return False
    if unit == "s":  # "the 90s" is a decade
        return not (is_attached and match["amount"].isdecimal())
    if unit == "A":
        return not (is_attached or following[:1].isupper()) and (
            following in FUNCTION_WORDS or not following.isalpha() or describes_a_noun(match)
        )
    if unit in ("W", "L", "V"):  # "12 W Main Street"
        return (
            not re.match(r"\.? (?:[A-Z][a-z]|[0-9]+[a-z]{2}\b)", text_after(match)) or is_attached
        )
    return not (unit == "m" and is_attached and following in ("people", "users", "views", "copies"))


def _measure(match: Match) -> str | None:
    if not _is_a_unit(match):
        return None
    amount = words.amount(match["amount"])
    if match["low"]:
        amount = f"{words.amount(match['low'])} to {amount}"
    is_adjective = match["gap"] == "-" or describes_a_noun(match)
    if not match["low"] and re.fullmatch(words.FRACTION, match["amount"]):
        name = _unit_name(match, is_plural=False)
        if amount == "one half":
            return f"half {name}" if is_adjective else f"half {_with_article(name)}"
        return f"{amount} {name}" if is_adjective else f"{amount} of {_with_article(name)}"
    return f"{amount} {_unit_name(match, is_plural=not is_adjective and amount != 'one')}"


def _with_article(name: str) -> str:
    return f"an {name}" if name.startswith(("a", "i", "o", "hour")) else f"a {name}"


def _rate(match: Match) -> str | None:
    """A slash means "per" after an amount, and not in "day/night"."""
    if not re.search(r"[0-9](?: ?[^\s/]{1,8})?\Z", text_before(match)):
        return None
    return f" per {match['period'] or _unit_name(match, is_plural=False)}"


def _height(match: Match) -> str:
    return f"{words.number(match[1])} foot {words.number(match[2])}"


def _feet_or_inches(match: Match) -> str | None:
    """The mark may also close a quotation, which would then have opened before."""
    sign = match[2]
    line = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    opener = {'"': '"', "”": "“", "'": "'", "’": "‘"}.get(sign)
    if opener and re.search(rf"(?<!\w){opener}[^{sign}]*\Z", line):
        return None
    one, several = ("foot", "feet") if sign in "'’′" else ("inch", "inches")
    is_singular = match[1] == "1" or describes_a_noun(match)
    return f"{words.amount(match[1])} {one if is_singular else several}"


RULES = [
    rule(r"(?<![\w.])([1-9])['’′] ?([0-9]|1[01])(?:[\"”″]|'')", _height),
    rule(rf"{NOT_WITHIN_A_NUMBER}({AMOUNT})([\"”″'’′])(?!\w)", _feet_or_inches),
    rule(
        rf"{NOT_WITHIN_A_NUMBER}(?<![A-Za-wyz]){_AMOUNTS}(?P<gap>[ -]?){_UNIT}{DOT}",
        _measure,
    ),
    rule(rf"/(?:(?P<period>{any_of(_PERIODS.split())})\b|{_UNIT}{DOT})", _rate),
]
