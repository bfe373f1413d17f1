"""Numbers that are neither prices, times, dates nor measures, and the signs between them."""

import re

from data.text.reading.english import number_words as words
from data.text.reading.english.context import FUNCTION_WORDS, letters
from data.text.reading.english.number_words import (
    AMOUNT,
    DASH,
    NOT_WITHIN_A_NUMBER,
    NUMBER,
    WHOLE,
)
from data.text.reading.number_words import is_code
from data.text.reading.rules import (
    Match,
    any_of,
    rule,
    text_after,
    text_before,
    word_after,
    word_before,
    words_before,
)

_OPERATORS = {
    "+": "plus",
    "×": "times",
    "*": "times",
    "÷": "divided by",
    "=": "equals",
    "≠": "does not equal",
    "≈": "is about",
    "<": "is less than",
    ">": "is greater than",
    "≤": "is at most",
    "≥": "is at least",
    "<=": "is at most",
    ">=": "is at least",
    "^": "to the power of",
}
_BEFORE_A_NUMBER = {
    "+": "plus",
    "±": "plus or minus",
    "~": "about",
    "≈": "about",
    "<": "less than",
    ">": "more than",
    "≤": "at most",
    "≥": "at least",
    "#": "number",
    "№": "number",
    "§": "section",
}
_SCALES = {"k": "thousand", "K": "thousand", "m": "million", "M": "million", "bn": "billion"}
_IDIOMS = {"24/7": "twenty-four seven", "9/11": "nine eleven", "50/50": "fifty fifty"}
_IDIOMS |= {"20/20": "twenty twenty", "50-50": "fifty fifty", "401(k)": "four oh one K"}
# A number after one of these names a thing, and does not count it.
_NAMED_IN_PAIRS = set(
    """
    room rooms flight route highway suite apt apartment bus interstate boeing form error
    """.split()
)
_NAMED_BY_DIGITS = set(
    "call dial called dialed calling zip code pin ext extension passcode tracking".split()
)
_STREET = (
    r"[A-Z]?(?: [NSEW]\.?)?(?: (?:[A-Z][a-z]+|[0-9]+[a-z]{2})){1,3} "
    r"(?:St|Street|Ave|Avenue|Rd|Road|Blvd|Boulevard|Dr|Drive|Ln|Lane|Way|Ct|Court|Pl|Place)\b"
)
_TELEPHONE_NUMBER = r"""(?x)(?<![\w.,+-])(?:
    \+[0-9]{1,3}(?:[ .-]?\(?[0-9]{1,5}\)?){2,5}(?<=[0-9]{2})
    | (?:1[ .-])?(?:\([0-9]{3}\)[ ]?|[0-9]{3}[.-])[0-9]{3}[.-][0-9]{4}
    | 0[0-9]{2,4}[ ][0-9]{3,4}[ ]?[0-9]{3,4}
    | [2-9][0-9]{2}-(?![1-9][0-9]00|[1-9][0-9]50)[0-9]{4}  # a range would end on a round number
    | [0-9]{2,5}(?:-[0-9]{1,7}){1,3}-[0-9]{4,7}
)(?![0-9])"""


def _telephone_number(match: Match) -> str | None:
    groups = re.findall("[0-9]+", match[0])
    if len("".join(groups)) < 7:
        return None
    spoken = ("eight hundred" if group == "800" else words.digits(group) for group in groups)
    return ("plus " if match[0].startswith("+") else "") + ", ".join(spoken)


def _version(match: Match) -> str:
    groups = match["groups"].split(".")
    is_address = len(groups) == 4 and not match["v"]
    if is_address:
        return " dot ".join(map(words.digits, groups))
    return ("version " if match["v"] else "") + " point ".join(map(words.number, groups))


def _ordinal(match: Match) -> str | None:
    digits = match[1].replace(",", "")
    return None if is_code(digits) else words.ordinal(int(digits))


def _name(match: Match) -> str | None:
    """A number that names a room, a house or a line to ring."""
    before = [word.lower() for word in words_before(match, 3) if word not in (".", ":", "#", "is")]
    label = before[0] if before else ""
    follows_a_state = re.search(r", [A-Z]{2} \Z", text_before(match)) and len(match[0]) == 5
    is_zip_code = len(match[0]) == 5 and re.search(r"(?i)\b(?:zip|postal) code", text_before(match))
    is_emergency = match[0] == "911" and not word_after(match).endswith("s")
    is_round = match[0].endswith("00") and label.startswith("call")
    if (
        (label in _NAMED_BY_DIGITS and not is_round)
        or follows_a_state
        or is_zip_code
        or is_emergency
    ):
        return words.digits(match[0])
    is_resolution = re.search(
        r"[0-9]{3,4} ?[x×] ?[0-9]{3,4}", match.string[max(0, match.start() - 7) : match.end() + 7]
    )
    if label in _NAMED_IN_PAIRS or is_resolution or re.match(_STREET, text_after(match)):
        return words.in_pairs(match[0])
    if re.search(r"[A-Za-z]-?\Z", text_before(match)) and not re.search("mid-", text_before(match)):
        return words.in_pairs(match[0]) if len(match[0]) == 3 else None  # as in A320
    return None


def _is_in_equation(match: Match) -> bool:
    return re.match(r"[0-9 .()+*/x×÷−-]*=", text_after(match)) is not None


def _dash(match: Match) -> str | None:
    if _is_in_equation(match) or "−" in match[0]:
        return " minus "
    if re.search(r"[0-9]-[0-9]+\Z|[A-Za-z]-?[0-9]+\Z", text_before(match)) or re.match(
        r"[0-9]+-[0-9]", text_after(match)
    ):
        return " "  # within a code, or a record such as 10-2-1
    return " and " if re.search(r"(?i)between \S+\Z", text_before(match)) else " to "


def _times_or_by(match: Match) -> str:
    """A size has the letter x between its numbers, or a unit after them."""
    following = re.match(r"[0-9.]+ ?([a-z]*)", text_after(match))
    is_bare = following is not None and following[1] in ("", *FUNCTION_WORDS - {"in"})
    is_product = _is_in_equation(match) or (match[0] == " × " and is_bare)
    return " times " if is_product else " by "


def _slash(match: Match) -> str | None:
    """Between numbers that make no usual fraction."""
    numerator, denominator = int(match[1]), int(match[2])
    if _is_in_equation(match) and numerator >= denominator:
        link = "divided by"
    elif denominator in (5, 10, 100) and word_after(match) not in ("of", "cup", "mile", "inch"):
        link = "out of"
    elif 0 < numerator < denominator <= 16 or denominator in (32, 64, 100):
        return None
    else:
        link = "over"
    return f"{words.cardinal(numerator)} {link} {words.cardinal(denominator)}"


def _colon(match: Match) -> str:
    """A ratio, unless it is a chapter and its verse."""
    book = re.search(r"([A-Z][a-z]+) [0-9]+\Z", text_before(match))
    is_verse = book and book[1].lower() not in (*FUNCTION_WORDS, "ratio", "mix", "use", "odds")
    is_port = re.search(r"[0-9]\.[0-9]+\.[0-9]+\Z|localhost\Z", text_before(match))
    return " colon " if is_port else " " if is_verse else " to "


def _scaled(match: Match) -> str | None:
    is_name = match[0] in ("4K", "8K", "5K", "10K", "3M", "401k")
    if is_name or word_before(match).lower() in ("seat", "room", "gate", "apt", "apartment"):
        return None
    return f"{words.number(match[1])} {_SCALES[match[2]]}"


def _power(match: Match) -> str:
    return {"²": " squared", "³": " cubed"}[match[0]]


# Before the units and the years, which would take a part of these.
NAME_RULES = [
    rule(_TELEPHONE_NUMBER, _telephone_number),
    rule(rf"(?<![\w/]){any_of(_IDIOMS)}(?![\w/])", lambda match: _IDIOMS[match[0]]),
    rule(r"(?<![\w.])(?P<v>v)(?P<groups>[0-9]{1,4}(?:\.[0-9]{1,4})*)\b", _version),
    rule(r"(?<![\w.])(?P<v>)(?P<groups>[0-9]{1,4}(?:\.[0-9]{1,5}){2,})\b", _version),
    rule(
        r"(?:(?<=[Vv]ersion )|(?<=Python )|(?<=OS ))(?P<v>)(?P<groups>[0-9]+\.[0-9]+)\b", _version
    ),
    rule(rf"{NOT_WITHIN_A_NUMBER}({WHOLE})(?:st|nd|rd|th|ST|ND|RD|TH)\b", _ordinal),
    rule(rf"{NOT_WITHIN_A_NUMBER}[0-9]{{3,8}}(?![0-9]|[.,][0-9]| ?%)", _name),
    rule(r"\b(480|720|1080|1440)p\b", lambda match: f"{words.in_pairs(match[1])} {letters('p')}"),
]
SIGN_RULES = [
    rule(r"(?<![^\s(=*_])(?<![0-9] )[-−–](?=[$£€¥]?\.?[0-9])", "minus "),
    rule(rf"(?<=[0-9%]){DASH}(?=[0-9])|(?<=[0-9%]) {DASH} (?=[0-9])", _dash),
    rule(r"(?<=[0-9\"]) ?[x×] ?(?=[0-9])", _times_or_by),
    rule(r"(?<=[0-9])[x×](?!\w)", " times"),
    rule(
        rf"(?<=[0-9)%²]) ?({any_of(_OPERATORS)}) ?(?=[-−(]?[0-9])|(?<=\w) ([+=×÷≠≈]) (?=[\w(-])",
        lambda match: f" {_OPERATORS[match[1] or match[2]]} ",
    ),
    rule(
        rf"(?<!\w)({any_of(_BEFORE_A_NUMBER)}) ?(?=[$£€¥]?[0-9])",
        lambda match: f"{_BEFORE_A_NUMBER[match[1]]} ",
    ),
    rule(r"(?<=[0-9]):(?=[0-9])", _colon),
    rule(r"(?<=[0-9]) ?%", " percent"),
    rule(r"(?<=[0-9A-Z+])\+", " plus"),
    rule(r"(?<=[0-9a-z])[²³]", _power),
]
NUMBER_RULES = [
    rule(rf"{NOT_WITHIN_A_NUMBER}(?<![0-9] )([0-9]{{1,3}})/([0-9]{{1,3}})(?![0-9/])", _slash),
    rule(rf"{NOT_WITHIN_A_NUMBER}(?<![A-Za-z])({NUMBER})({any_of(_SCALES)})\b", _scaled),
    rule(r"(?<![\w.,])([0-9]{1,4})s\b", lambda match: words.plural(words.number(match[1]))),
    rule(AMOUNT, lambda match: words.amount(match[0])),
    rule("[0-9]+", lambda match: words.number(match[0])),  # beside digits that are taken
    rule(r"(?<=[0-9]),(?=[0-9])", ", "),
    rule(r"(?<=[0-9])\.(?=[0-9])", " point "),
    rule("[₀-₉]", lambda match: words.cardinal(ord(match[0]) - ord("₀"))),
]
