"""Addresses on the web, e-mail addresses, handles and file names."""

import re

from data.text.reading.english import number_words as words
from data.text.reading.english.context import letters
from data.text.reading.rules import Match, any_of, rule

_SIGNS = {
    ".": "dot",
    "/": "slash",
    "\\": "backslash",
    "@": "at",
    "-": "dash",
    "_": "underscore",
    ":": "colon",
    "?": "question mark",
    "=": "equals",
    "&": "and",
    "#": "hash",
    "+": "plus",
    "%": "percent",
    "~": "tilde",
}
_DOMAINS = "com org net edu gov io ai co uk de fr ca au eu nz jp info biz dev app tv fm".split()
_FILE_TYPES = """
    pdf txt doc docx xls xlsx ppt pptx csv json xml yml yaml toml html htm css js ts py sh md png
    jpg jpeg gif svg mp3 mp4 wav flac mov avi zip tar gz exe dmg iso log ini cfg conf bak sql epub
    """.split()
# Parts with a vowel that are spelt all the same. Those without one always are.
_SPELT = set("edu io ai uk de ca au eu us api faq url id ui avi exe iso ini usa en".split())
_SAID = {"docx": "doc X", "jpg": "jay peg", "jpeg": "jay peg", "json": "jay son", "yml": "yamel"}
_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W\d_]+|\S")

_HOST = r"(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}\.){1,6}"
_PATH = r"(?::[0-9]+)?(?:[/?#](?:[^\s<>\"“”()\[\]*]|\(\w+\))*(?<![.,;:!?'’]))?"
_START = r"(?<![\w.@/+-])"


def _spoken_part(part: str) -> str:
    lower = part.lower()
    if part in _SIGNS:
        return _SIGNS[part]
    if part.isascii() and part.isdecimal():
        return words.year(int(part)) if re.fullmatch("(19|20)..", part) else _number(part)
    if lower in _SAID:
        return _SAID[lower]
    if not (part.isascii() and part.isalpha()):
        return part
    is_spelt = lower in _SPELT or len(part) == 1 or not re.search("[aeiouy]", lower)
    return letters(part) if is_spelt else lower


def _number(digits: str) -> str:
    return words.number(digits) if len(digits) < 3 else words.digits(digits)


def _spoken(address: str) -> str:
    """Readers leave out "https://" and a last slash."""
    address = re.sub(r"(?i)^(?:https?://|mailto:)", "", address).removesuffix("/")
    return " ".join(_spoken_part(part) for part in _PART.findall(address) if part not in "()")


def _address(match: Match) -> str:
    return _spoken(match[0])


RULES = [
    rule(rf"(?i){_START}(?:(?:https?|ftp)://|www\.)[\w-]+(?:\.[\w-]+)*{_PATH}", _address),
    rule(rf"{_START}[\w.+-]{{1,64}}@{_HOST}[A-Za-z]{{2,}}\b", _address),
    rule(rf"{_START}{_HOST}{any_of(_DOMAINS)}\b{_PATH}", _address),
    rule(
        rf"{_START}(?:[A-Z]:\\|~?/)?(?:[\w-]+[./\\]){{0,8}}[\w-]*\.{any_of(_FILE_TYPES)}\b",
        _address,
    ),
    rule(rf"{_START}(?:[A-Z]:\\|~?/(?=[\w.-]+/\w))[\w./\\-]+(?<!\.)", _address),
    rule(r"(?<![\w@])@[A-Za-z]\w*", _address),
    rule(r"(?<![\w#&])#([A-Za-z]\w+)", lambda match: f"hashtag {_spoken(match[1])}"),
    rule(r"(?<=\b[A-G])#", " sharp"),
    rule(r"(?<= )@(?= )", "at"),
]
