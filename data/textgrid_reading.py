"""Reads TextGrids: Praat's long, short, chronological and binary forms, and MFA's JSON and CSV."""

import csv
import io
import math
import re
import struct
from collections import defaultdict
from itertools import compress
from pathlib import Path
from typing import Any

from data.textgrids import Interval, TextGrid
from utils.errors import UserError
from utils.files import read_json, read_text

Tiers = list[tuple[str, list[Interval]]]

# Praat reads only the strings, the flags and the numbers that stand free; `!` begins a comment.
# The quantifiers give nothing back, so that a damaged file takes no longer than a whole one.
_VALUE = re.compile(
    r'"(?P<string>[^"]*+(?:""[^"]*+)*+)"|![^\n]*|<(?P<flag>exists|absent)>|\[[^\[\]\n]*+\]'
    r"|(?<![^\s=])(?P<number>[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)(?![^\s!])"
)
_COLUMNS = ("begin", "end", "label", "type")  # of MFA's table, which may also name the speaker
_SLACK = 1e-4  # seconds; tools round their times differently


def read_textgrid(path: Path | str) -> TextGrid:
    """Reads the interval tiers, and skips point tiers. A repeated tier name gets a number."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            is_binary = file.read(12) == b"ooBinaryFile"
        if is_binary:
            seconds, tiers = _praat(_Binary(path.read_bytes()))
        else:  # beside UTF-8 and UTF-16, Praat can be set to write Latin-1
            seconds, tiers = _from_text(path, read_text(path, "latin-1"))
        if not math.isfinite(seconds):
            raise ValueError(f"it ends at {seconds}")
        for name, intervals in tiers:
            _check(name, intervals)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{path} is no whole TextGrid: {error}.") from None
    named: dict[str, list[Interval]] = {}
    for number, (name, intervals) in enumerate(tiers, 1):
        named[f"{name} ({number})" if name in named else name] = intervals
    return TextGrid(max([seconds, *(tier[-1].end for tier in named.values() if tier)]), named)


class _Text:
    """Takes one value after another from Praat's text forms, as `_Binary` does from its bytes."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._values = [match for match in _VALUE.finditer(text) if match.lastgroup][::-1]

    @property
    def ended(self) -> bool:
        return not self._values

    def string(self) -> str:
        return self._next("string").replace('""', '"')

    kind = string

    def time(self) -> float:
        return float(self._next("number"))

    def count(self) -> int:
        return int(self._next("number"))

    def exists(self) -> bool:
        return self._next("flag") == "exists"

    def _next(self, kind: str) -> str:
        if self.ended:
            raise ValueError("it ends too early")
        value = self._values.pop()
        if value.lastgroup != kind:
            line = self._text.count("\n", 0, value.start()) + 1
            raise ValueError(f"line {line} has {value[0][:30]!r} where a {kind} should be")
        return value[kind]


class _Binary:
    ended = True  # Praat alone writes this form, so its counts are trusted

    def __init__(self, content: bytes) -> None:
        self._file = io.BytesIO(content.removeprefix(b"ooBinaryFile"))

    def kind(self) -> str:
        return self._bytes(self._bytes(1)[0]).decode("latin-1")

    def string(self) -> str:
        length = int.from_bytes(self._bytes(2))
        if length != 0xFFFF:
            return self._bytes(length).decode("latin-1")
        units = b""
        for _ in range(int.from_bytes(self._bytes(2))):  # it counts a surrogate pair as one
            units += self._bytes(2)
            if 0xD8 <= units[-2] <= 0xDB:
                units += self._bytes(2)
        return units.decode("utf-16-be")

    def time(self) -> float:
        return float(struct.unpack(">d", self._bytes(8))[0])

    def count(self) -> int:
        return int.from_bytes(self._bytes(4))

    def exists(self) -> bool:
        return self._bytes(1) != b"\0"

    def _bytes(self, size: int) -> bytes:
        content = self._file.read(size)
        if len(content) < size:
            raise ValueError("it ends too early")
        return content


def _from_text(path: Path, text: str) -> tuple[float, Tiers]:
    first_line = text.lstrip().partition("\n")[0]
    if first_line.startswith("{"):
        return _json(read_json(path, text))
    if set(_COLUMNS) <= set(re.findall(r"\w+", first_line.lower())):
        return _csv(text, separator=max(",;\t", key=first_line.count))
    values = _Text(text)
    header = values.string() if '"' in text[:200] else ""
    if header.startswith("Praat chronological TextGrid"):
        return _chronological(values)
    if not header.startswith("ooTextFile"):
        raise ValueError('it begins with neither File type = "ooTextFile" nor Begin,End,Label')
    return _praat(values)


def _praat(values: _Text | _Binary) -> tuple[float, Tiers]:
    kind = values.kind()
    if kind != "TextGrid":
        raise ValueError(f"it holds a {kind[:30]}")
    values.time()  # its start
    seconds = values.time()
    tiers = []
    for _ in range(values.count() if values.exists() else 0):
        kind, name = _tier_header(values)
        items = [_item(values, kind) for _ in range(values.count())]
        if kind == "IntervalTier":
            tiers.append((name, items))
    if not values.ended:
        raise ValueError("it holds more than its sizes say")
    return seconds, tiers


def _chronological(values: _Text) -> tuple[float, Tiers]:
    values.time()  # its start
    seconds = values.time()
    headers = [_tier_header(values) for _ in range(values.count())]
    tiers: Tiers = [(name, []) for _, name in headers]
    while not values.ended:
        index = values.count() - 1
        if not 0 <= index < len(headers):
            raise ValueError(f"it has no tier {index + 1}")
        tiers[index][1].append(_item(values, headers[index][0]))
    return seconds, list(compress(tiers, (kind == "IntervalTier" for kind, _ in headers)))


def _tier_header(values: _Text | _Binary) -> tuple[str, str]:
    """A tier's class and name. Its start and end are read, and dropped."""
    kind, name, _, _ = values.kind(), values.string(), values.time(), values.time()
    return kind, name


def _item(values: _Text | _Binary, kind: str) -> Interval:
    if kind not in ("IntervalTier", "TextTier"):
        raise ValueError(f"it has a tier of the class {kind[:30]!r}")
    start = values.time()
    return Interval(start, values.time() if kind == "IntervalTier" else start, values.string())


def _json(content: dict[str, Any]) -> tuple[float, Tiers]:
    try:
        return float(content["end"]), [
            (name, [_json_interval(*entry) for entry in tier["entries"]])
            for name, tier in content["tiers"].items()
            if tier["type"] not in ("point", "TextTier")
        ]
    except (KeyError, TypeError, AttributeError, OverflowError):
        raise ValueError("its JSON needs `end`, and `tiers` with a `type` and `entries`") from None


def _json_interval(start: float, end: float, label: object) -> Interval:
    return Interval(float(start), float(end), "" if label is None else str(label))


def _csv(text: str, separator: str) -> tuple[float, Tiers]:
    """MFA's table leaves silence out, so the time after the last word is unknown."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    items = defaultdict(list)
    try:
        names = [name.lower() for name in next(rows)]
        for row in rows:
            if any(row[len(names) :]) or any(names[len(row) :]):
                raise ValueError("its cells are not the header's")
            cells = dict(zip(names, row, strict=False))
            # Where a spreadsheet separates with semicolons, it writes decimal commas.
            start, end = (float(cells[name].replace(",", ".")) for name in ("begin", "end"))
            interval = Interval(start, end, cells["label"])
            items[cells.get("speaker"), cells["type"]].append(interval)
    except (ValueError, KeyError, csv.Error):
        raise ValueError(f"line {reader.line_num} is not Begin,End,Label,Type,Speaker") from None
    if not items:
        raise ValueError("it has no row below its header")
    several = len({speaker for speaker, _ in items}) > 1
    return 0.0, [
        (f"{speaker} - {tier}" if several else tier, intervals)
        for (speaker, tier), intervals in items.items()
    ]


def _check(name: str, intervals: list[Interval]) -> None:
    reached = -math.inf
    for number, (start, end, _) in enumerate(intervals, 1):
        if not (reached - _SLACK <= start <= end and math.isfinite(end - start)):
            raise ValueError(f"interval {number} of '{name}' ({start} to {end}) is out of order")
        reached = end
