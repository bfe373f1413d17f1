"""SSML's `say-as`, which says how a text is to be taken."""

import re

from data.text.languages import language_family
from data.text.reading.english.context import MONTHS, letters
from data.text.reading.english.number_words import ordinal, year
from data.text.reading.number_words import MAX_DIGITS, forms_of, number_words
from utils.errors import UserError

_KINDS = "characters, spell-out, digits, telephone, cardinal, number, ordinal, date and time"


def said_as(text: str, kind: str, date_format: str | None, language: str) -> str:
    """Text that any voice of this language reads as `kind` asks."""
    family = language_family(language)
    if kind in ("characters", "spell-out", "digits"):
        runs = re.findall(r"[^\W\d_]+|\S", text)
        return " ".join(letters(run) if family == "en" else " ".join(run.upper()) for run in runs)
    if kind == "telephone":
        return ", ".join(" ".join(group) for group in re.findall(r"\+?\w+", text))
    if kind in ("cardinal", "number", "ordinal"):
        return _number(text, kind, family)
    if kind == "date":
        return _date(text, date_format, family) if date_format else text
    if kind == "time":
        return text
    raise UserError(f"<say-as> cannot interpret-as '{kind}'. It knows {_KINDS}.")


def _number(text: str, kind: str, language: str) -> str:
    whole = re.fullmatch(
        rf"([0-9]{{1,{MAX_DIGITS}}})(?:st|nd|rd|th|\.)?", re.sub(r"[ ,.](?=\d{3})", "", text)
    )
    wanted = ("ordinal", "ordinal-masculine") if kind == "ordinal" else ("numbering",)
    form = next((form for form in wanted if form in forms_of(language)), None)
    if whole and form:
        return number_words(int(whole[1]), language, form)
    if kind == "ordinal":
        raise UserError(f"<say-as> cannot say {text!r} as an ordinal in '{language}'.")
    return text  # which has a sign or decimals, and is read as a number anyway


def _date(text: str, date_format: str, language: str) -> str:
    numbers = re.findall("[0-9]{1,4}", text)
    fields = dict(zip(date_format, map(int, numbers), strict=False))
    is_valid = 1 <= fields.get("m", 1) <= 12 and 1 <= fields.get("d", 1) <= 31
    if not (len(numbers) == len(date_format) and set(date_format) <= set("dmy") and is_valid):
        raise UserError(f"<say-as>: {text!r} is no date in the format '{date_format}'.")
    if language != "en":
        return ".".join(str(fields[field]) for field in "dmy" if field in fields)
    words = [MONTHS[fields["m"] - 1]] if "m" in fields else []
    if "d" in fields:
        words.append(ordinal(fields["d"]))
    if "y" in fields:
        words.append(year(fields["y"]))
    return " ".join(words)
