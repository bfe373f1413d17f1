"""JSON lines: NeMo's manifests, `wav_path`/`transcript`, Hugging Face's metadata, and our own."""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from data.layouts.audio_files import AudioFiles
from data.layouts.fields import fields_named, make_row, numbered_lines, stem_of
from data.rows import Rejection, Row, Span
from utils.errors import UserError, some_of
from utils.settings import DatasetSettings

# The version of manifest.jsonl. A row without the key `format_version` is of version 1.
FORMAT_VERSION = 1

_fields_named = lru_cache(maxsize=64)(fields_named)


def read_manifest(path: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    files = AudioFiles(path.parent)
    rows: list[Row | Rejection] = []
    for number, record in _records(path, settings):
        if isinstance(record, dict):
            rows.append(_row(record, files, path, number))
        else:
            fault = record if isinstance(record, Exception) else "it is not a JSON object"
            rows.append(Rejection(f"line {number}", path, number, f"unreadable line: {fault}"))
    return rows


def _records(path: Path, settings: DatasetSettings) -> Iterator[tuple[int, object]]:
    lines = list(numbered_lines(path, settings))
    if lines and lines[0][1].lstrip().startswith("["):  # one array; its items count as lines
        whole = _parsed("\n".join(line for _, line in lines))
        if isinstance(whole, list):
            yield from enumerate(whole, start=1)
            return
    for number, line in lines:
        if not line.lstrip().startswith(("#", "//", "```")):
            yield number, _parsed(line.strip().removesuffix(","))


def _parsed(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return ValueError(f"{error.msg} at character {error.colno}")
    except (RecursionError, ValueError):
        return ValueError("it is nested too deep, or holds too long a number")


def _row(record: dict[str, Any], files: AudioFiles, path: Path, line: int) -> Row | Rejection:
    version = record.get("format_version", 1)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, newer than this voxloop. Update it.")
    present = {key: value for key, value in record.items() if value is not None}
    values = list(present.values())
    fields = {field: _text(values[i]) for field, i in _fields_named(tuple(present)).items()}
    if "audio" not in fields or "text" not in fields:
        lack = "no transcript" if "audio" in fields else "missing audio"
        name = stem_of(fields.get("audio", f"line {line}"))
        return Rejection(name, path, line, f"{lack}: no such field among {some_of(present)}")
    try:
        span = _span({key.lower(): value for key, value in present.items()})
    except (TypeError, ValueError):
        return Rejection(stem_of(fields["audio"]), path, line, "bad segment: times must be numbers")
    if span and (span[0] or "id" in present):
        default_id = f"{stem_of(fields['audio'])}_{round(span[0] * 1000)}"
        fields["id"] = _text(present.get("id", default_id))
    return make_row(fields, files, path, line, span)


def _text(value: object) -> str:
    if isinstance(value, dict):  # the datasets library's {"path": ...}
        return _text(value.get("path", ""))
    if isinstance(value, float):  # data frames write a missing text as NaN, and speaker 3 as 3.0
        return "" if math.isnan(value) else f"{value:g}"
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _span(record: dict[str, Any]) -> Span | None:
    """NeMo's `offset` and `duration`. Without an offset, a duration only describes the file."""
    if "offset" not in record:
        return None
    start = float(record["offset"])
    end = start + float(record["duration"]) if "duration" in record else None
    if not math.isfinite(start + (end or 0)):
        raise ValueError
    return start, end and round(end, 6)
