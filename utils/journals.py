"""Files that only grow, with a JSON object on each line for something that a person decided."""

import json
import time
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from utils.errors import NewerFormatError, UserError
from utils.files import read_json, read_text, written_aside

FORMAT_VERSION = 1


class JournalEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    time: int = Field(default_factory=lambda: int(time.time()))


Entry = TypeVar("Entry", bound=JournalEntry)


def read_journal(path: Path, schema: type[Entry]) -> list[Entry]:
    """The entries, oldest first. A journal that does not exist has none."""
    if not path.exists():
        return []
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [
        _entry(line, schema, f"{path}, line {number}") for number, line in lines if line.strip()
    ]


def add_to_journal(path: Path, entry: JournalEntry) -> None:
    """Replaces the whole file, so that no crash or full disk can leave half a line in it."""
    earlier = read_text(path).rstrip() + "\n" if path.exists() else ""
    # Only ASCII is written, since a file's name need not be valid Unicode.
    line = json.dumps(entry.model_dump(exclude_none=True))
    with written_aside(path.resolve()) as aside:
        aside.write_text(f"{earlier}{line}\n", encoding="utf-8", newline="\n")


def _entry(line: str, schema: type[Entry], place: str) -> Entry:
    try:
        fields = read_json(Path(place), line)
    except UserError:
        raise UserError(f"{place} is not a JSON object. Mend or delete that line.") from None
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormatError(f"{place} has format version {version}. Update voxloop.")
    try:
        return schema.model_validate(fields)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        key = "".join(f"{name}: " for name in fault["loc"][:1])
        raise UserError(f"{place}: {key}{fault['msg']}. Mend or delete that line.") from None
