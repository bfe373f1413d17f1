"""The common elements of SSML 1.1. Any other is refused by name."""

import re
from typing import NamedTuple
from xml.parsers import expat

from data.text.documents.parts import Break, Manner, Part, Prose, Silence
from data.text.documents.say_as import said_as
from utils.errors import UserError

MAX_BREAK_SECONDS = 60

_ELEMENTS = "speak p s break voice lang prosody emphasis say-as sub phoneme mark".split()
_HOLD_ONLY_TEXT = ("say-as", "sub", "phoneme")
_BREAKS = {"p": Break.PARAGRAPH, "s": Break.SENTENCE}
_STRENGTHS = {
    "none": 0,
    "x-weak": 0.1,
    "weak": 0.25,
    "medium": 0.4,
    "strong": 0.75,
    "x-strong": 1.2,
}
_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1, "fast": 1.25, "x-fast": 1.6, "default": 1}
_SEMITONES = {"x-low": -4, "low": -2, "medium": 0, "high": 2, "x-high": 4, "default": 0}
_DECIBELS = {"silent": -200, "x-soft": -12, "soft": -6, "medium": 0, "loud": 3, "x-loud": 6}
# The factor on the speed, and the decibels.
_EMPHASES = {"strong": (0.8, 4), "moderate": (0.9, 2), "none": (1, 0), "reduced": (1.1, -3)}
_NUMBER = r"(?:[0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)"


class _Element(NamedTuple):
    name: str
    attributes: dict[str, str]
    manner: Manner


def is_ssml(text: str) -> bool:
    return (
        re.match(r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?<(?:!DOCTYPE )?speak[\s>/]", text)
        is not None
    )


def ssml_parts(text: str, language: str) -> list[Part]:
    """`language` is the voice's, for the numbers of a document that names none."""
    return _Parser(language).parse(text)


class _Parser:
    def __init__(self, language: str) -> None:
        self._language = language
        self._parts: list[Part] = []
        self._open = [_Element("", {}, Manner())]
        self._pieces: list[str] = []  # of the prose that is not yet among the parts
        self._held_text = ""  # within one of `_HOLD_ONLY_TEXT`
        self._first_line = 1
        self._expat = expat.ParserCreate()
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._text
        self._expat.EntityDeclHandler = self._refuse_entity

    def parse(self, text: str) -> list[Part]:
        # XML allows nothing before its declaration, and the text is decoded already.
        text = re.sub(r"<\?xml[^>]*>", "", text, count=1)
        try:
            self._expat.Parse(text, True)
        except expat.ExpatError as error:
            raise UserError(
                f"line {error.lineno}: this is not well-formed SSML: "
                f"{expat.ErrorString(error.code)}. Within text, write & as &amp; and < as &lt;."
            ) from None
        except UserError as error:
            raise UserError(f"line {self._expat.CurrentLineNumber}: {error.message}") from None
        self._end_prose()
        return self._parts

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        outer = self._open[-1]
        if name not in _ELEMENTS:
            raise UserError(f"<{name}> is not supported. These are: {', '.join(_ELEMENTS)}.")
        if outer.name in _HOLD_ONLY_TEXT:
            raise UserError(f"<{outer.name}> may hold only text, and holds <{name}>.")
        manner = _manner_within(name, attributes, outer.manner)
        if manner != outer.manner or name in (*_BREAKS, "break"):
            self._end_prose()
        if name == "break":
            self._parts.append(Silence(_break_seconds(attributes)))
        elif name in _BREAKS:
            self._parts.append(_BREAKS[name])
        self._open.append(_Element(name, attributes, manner))

    def _end(self, name: str) -> None:
        element = self._open[-1]
        if name in _HOLD_ONLY_TEXT:
            self._pieces.append(self._substitute(element, " ".join(self._held_text.split())))
            self._held_text = ""
        if name in _BREAKS or element.manner != self._open[-2].manner:
            self._end_prose()
        if name in _BREAKS:
            self._parts.append(_BREAKS[name])
        self._open.pop()

    def _text(self, text: str) -> None:
        if not self._pieces:
            self._first_line = self._expat.CurrentLineNumber
        if self._open[-1].name in _HOLD_ONLY_TEXT:
            self._held_text += text
        elif self._pieces or text.strip():
            self._pieces.append(text)

    def _end_prose(self) -> None:
        if text := " ".join("".join(self._pieces).split()):
            self._parts.append(Prose(text, f"line {self._first_line}", self._open[-1].manner))
        self._pieces = []

    def _substitute(self, element: _Element, text: str) -> str:
        name, attributes, manner = element
        if name == "sub":
            return _required(name, attributes, "alias")
        if name == "say-as":
            kind = _required(name, attributes, "interpret-as")
            return said_as(text, kind, attributes.get("format"), manner.language or self._language)
        if attributes.get("alphabet", "ipa") != "ipa":
            raise UserError(f"<phoneme> takes the alphabet ipa, not {attributes['alphabet']}.")
        # A point only divides syllables in IPA, but is a full stop to a voice.
        return f"[[ {re.sub(r'[][./]', '', _required(name, attributes, 'ph'))} ]]"

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise UserError(f"entities such as {name} cannot be declared. Write their text out.")


def _manner_within(name: str, attributes: dict[str, str], outer: Manner) -> Manner:
    manner = outer._replace(language=attributes.get("xml:lang", outer.language))
    if name == "voice" and "xml:lang" not in attributes:
        _required(name, attributes, "name")
    if name == "voice":
        return manner._replace(speaker=attributes.get("name", outer.speaker))
    if name == "emphasis":
        level = attributes.get("level", "moderate")
        if level not in _EMPHASES:
            raise _bad_value(name, "level", level, ", ".join(_EMPHASES))
        speed, decibels = _EMPHASES[level]
        return manner._replace(speed=outer.speed * speed, decibels=outer.decibels + decibels)
    if name != "prosody":
        return manner
    if others := sorted(attributes.keys() - {"rate", "pitch", "volume"}):
        raise UserError(f"<prosody> takes rate, pitch and volume, and not {others[0]}.")
    manner = manner._replace(
        speed=outer.speed * _rate(attributes.get("rate", "default")),
        pitch=outer.pitch * _pitch(attributes.get("pitch", "default")),
        decibels=outer.decibels + _volume(attributes.get("volume", "medium")),
    )
    if not (0.2 <= manner.speed <= 5 and 0.5 <= manner.pitch <= 2 and manner.decibels <= 12):
        raise UserError(
            "<prosody> may reach a rate of 20% to 500%, an octave up or down, and +12dB at most."
        )
    return manner


def _rate(value: str) -> float:
    if found := re.fullmatch(rf"([-+]?){_NUMBER}%", value):
        return float(value[:-1]) / 100 + (1 if found[1] else 0)
    if re.fullmatch(_NUMBER, value):
        return float(value)
    if value not in _RATES:
        raise _bad_value("prosody", "rate", value, "x-slow to x-fast, or such as 120%")
    return _RATES[value]


def _pitch(value: str) -> float:
    if re.fullmatch(rf"[-+]?{_NUMBER}%", value):
        return 1 + float(value[:-1]) / 100
    if re.fullmatch(r"[-+]?[0-9]{1,2}(?:\.[0-9]*)?st", value):
        return float(2 ** (float(value[:-2]) / 12))
    if value not in _SEMITONES:
        raise _bad_value("prosody", "pitch", value, "x-low to x-high, or such as +10% or -2st")
    return float(2 ** (_SEMITONES[value] / 12))


def _volume(value: str) -> float:
    if re.fullmatch(rf"[-+]?{_NUMBER}dB", value):
        return float(value[:-2])
    if value not in (*_DECIBELS, "default"):
        raise _bad_value("prosody", "volume", value, "silent, x-soft to x-loud, or such as +3dB")
    return _DECIBELS.get(value, 0)


def _break_seconds(attributes: dict[str, str]) -> float:
    if "time" not in attributes:
        strength = attributes.get("strength", "medium")
        if strength not in _STRENGTHS:
            raise _bad_value("break", "strength", strength, ", ".join(_STRENGTHS))
        return _STRENGTHS[strength]
    time = re.fullmatch(rf"({_NUMBER}) ?(ms|s)", attributes["time"])
    seconds = float(time[1]) / (1000 if time[2] == "ms" else 1) if time else None
    if seconds is None or seconds > MAX_BREAK_SECONDS:
        choices = f"such as 250ms or 3s, up to {MAX_BREAK_SECONDS}s"
        raise _bad_value("break", "time", attributes["time"], choices)
    return seconds


def _required(element: str, attributes: dict[str, str], name: str) -> str:
    if not attributes.get(name, "").strip():
        raise UserError(f"<{element}> needs the attribute {name}.")
    return attributes[name]


def _bad_value(element: str, attribute: str, value: str, choices: str) -> UserError:
    return UserError(f'<{element} {attribute}="{value[:40]}"> cannot be read. Write {choices}.')
