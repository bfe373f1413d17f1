"""JSON: NeMo's manifests, `wav_path`/`transcript`, Hugging Face's metadata, and our own."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from data.layouts.audio_files import AudioFiles
from data.layouts.fields import fields_named, list_text, make_row, numbered, stem_of
from data.layouts.times import without_times_of_origin
from data.rows import Rejection, Row
from utils.errors import UserError, some_of
from utils.settings import DatasetSettings

# The version of manifest.jsonl. A row without the key `format_version` is of version 1.
FORMAT_VERSION = 1

_fields_named = lru_cache(maxsize=64)(fields_named)
# Decimals stay as they were written, so that none is rounded. Data frames write speaker 3 as 3.0,
# and a missing value as NaN.
_DECODER = json.JSONDecoder(
    strict=False,
    parse_float=lambda number: number.removesuffix(".0"),
    parse_constant=lambda name: "" if name == "NaN" else name,
)


def read_manifest(path: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    files = AudioFiles(path.parent)
    rows: list[Row | Rejection] = []
    for number, record in _records(path, settings):
        if isinstance(record, dict):
            rows.append(_row(record, files, path, number))
        else:
            fault = record if isinstance(record, Exception) else "it is not a JSON object"
            rows.append(Rejection(f"line {number}", path, number, f"unreadable line: {fault}"))
    return without_times_of_origin(rows)


def _records(path: Path, settings: DatasetSettings) -> Iterator[tuple[int, object]]:
    """Each record with its line's number. In a file that is one JSON value, they are counted."""
    text = list_text(path, settings)
    whole = _parsed(text.strip("\ufeff\x1a \n"))
    if (records := _records_within(whole)) is not None:
        yield from enumerate(records, start=1)
        return
    for number, line in numbered(text):
        if not line.lstrip().startswith(("#", "//", "```")):
            record = _parsed(line.strip().removesuffix(","))
            yield from ((number, item) for item in _records_within(record) or [record])


def _records_within(value: object) -> list[object] | None:
    """The records of `[...]`, `{"clips": [...]}` or `{"a": {...}, "b": {...}}`."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict):
        return None
    if value and all(map(_is_record, value.values())):
        return list(value.values())
    if _is_record(value):
        return [value]
    arrays = [item for item in value.values() if isinstance(item, list)]
    of_records = [array for array in arrays if any(map(_is_record, array))]
    return of_records[0] if len(of_records) == 1 else [value]


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and {"audio", "text"} <= _fields_named(tuple(value)).keys()


def _parsed(text: str) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return ValueError(f"{error.msg} at character {error.colno}")
    except (RecursionError, ValueError):
        return ValueError("it is nested too deep, or holds too long a number")


def _row(record: dict[str, Any], files: AudioFiles, path: Path, line: int) -> Row | Rejection:
    version = record.get("format_version", 1)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, newer than this voxloop. Update it.")
    present = {key: value for key, value in record.items() if value is not None}
    match present.get("timestamp"):
        case [start, end]:  # as Whisper's pipeline writes it
            present = {"start": start, "end": end} | present
    values = list(present.values())
    fields = {field: _text(values[i]) for field, i in _fields_named(tuple(present)).items()}
    if "audio" not in fields:
        reason = f"missing audio: no such field among {some_of(present)}"
        return Rejection(f"line {line}", path, line, reason)
    texts = {field: text for field, text in fields.items() if text is not None}
    if nested := fields.keys() - texts.keys():
        reason = f"unreadable line: its {min(nested)} is neither text nor a number"
        return Rejection(stem_of(texts.get("audio", f"line {line}")), path, line, reason)
    row = make_row(texts, files, path, line)
    if isinstance(row, Rejection) and "text" not in fields:
        return replace(row, reason=f"no transcript: no such field among {some_of(present)}")
    if isinstance(row, Row) and record.get("approved") is True and "format_version" in record:
        return row._replace(is_approved=True)
    return row


def _text(value: object) -> str | None:
    """A field's value as a cell of a list would hold it, or None if it has no such form."""
    if isinstance(value, dict):  # such as the datasets library's {"path": ...}
        value = next((value[key] for key in ("path", "name", "id") if key in value), value)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        return None
    return " ".join(str(item) for item in items if item is not None)
