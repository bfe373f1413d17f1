"""Data sets as the Hugging Face hub stores them: Parquet files with the audio inside."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from data.cache import digest
from data.layouts.audio_files import audio_stem, is_audio, walk
from data.rows import Row
from utils.console import logger, progress
from utils.errors import UserError, some_of
from utils.extras import require
from utils.files import read_json
from utils.hub_errors import explained
from utils.names import corpus_name, hub_address
from utils.outputs import OutputFolder, safe_stem

UNPACKED = "unpacked"
_LIST = "metadata.jsonl"
_TABLES = ".tables.json"  # the Parquet files of the list beside it, each with its number of rows
_ROWS_AT_ONCE = 16


class PlaceInTable(NamedTuple):
    table: Path
    number: int  # of the row, from 1


def unpacked(corpus: Path, folder: Path) -> Path:
    """An ordinary corpus in place of one on the hub, or in Parquet files. Others stay as they are.

    The audio of Parquet files is written below `folder`, once.
    """
    local = _downloaded(address) if (address := hub_address(corpus)) else corpus
    tables = _tables_in(local)
    if not tables:
        return local
    require(f"Reading {corpus}", "pyarrow")
    stamps = [
        (os.path.realpath(table), table.stat().st_size, table.stat().st_mtime_ns)
        for table in tables
    ]
    target = folder / digest(stamps)[:8] / safe_stem(corpus_name(corpus))
    outputs = OutputFolder(target, "unpacking")
    if not (target / _LIST).exists():  # which is written last
        lines = (line for table in tables for line in _unpacked_rows(table, outputs))
        outputs.write_text(_LIST, lines)
    if not (target / _TABLES).exists():
        outputs.write_text(_TABLES, [json.dumps(_row_counts(tables))])
        _tables_of.cache_clear()
    return target


def place_in_table(row: Row) -> PlaceInTable | None:
    """Where a row came from, if it was unpacked from a Parquet file."""
    if row.source.name != _LIST:
        return None
    tables, starts = _tables_of(row.source)
    if not tables:
        return None
    index = bisect_left(starts, row.line) - 1
    return PlaceInTable(tables[index], row.line - starts[index])


@lru_cache(maxsize=64)
def _tables_of(listing: Path) -> tuple[list[Path], list[int]]:
    """The files that a list was unpacked from, and how many lines come before each one's."""
    file = listing.with_name(_TABLES)
    row_counts = read_json(file) if file.exists() else {}
    return list(map(Path, row_counts)), [0, *accumulate(row_counts.values())][:-1]


def _row_counts(tables: list[Path]) -> dict[str, int]:
    from pyarrow.parquet import read_metadata

    return {os.path.abspath(table): read_metadata(table).num_rows for table in tables}


def _downloaded(address: str) -> Path:
    import huggingface_hub

    try:
        place = huggingface_hub.parse_hf_uri(address)
    except huggingface_hub.errors.HfUriError:
        place = None
    if place is None or place.type != "dataset":
        raise UserError(f"{address}: write a corpus on the hub as hf://datasets/owner/name[/path].")
    path = PurePosixPath(place.path_in_repo)
    is_pattern = "*" in place.path_in_repo
    # A list's audio lies beside it.
    is_list = bool(path.suffix) and path.suffix != ".parquet" and not is_pattern
    wanted = path.parent if is_list else path
    logger.info(f"Fetching {address}")
    try:
        snapshot = huggingface_hub.snapshot_download(
            place.id,
            repo_type="dataset",
            revision=place.revision,
            allow_patterns=[str(wanted), f"{wanted}/*"] if wanted.parts else None,
        )
    except Exception as error:  # its HTTP library, whose errors differ, varies by version
        raise UserError(f"Cannot fetch {address}: {explained(error)}.") from None
    local = Path(snapshot, path)
    if not (local.exists() or (is_pattern and any(Path(snapshot).glob(str(path))))):
        raise UserError(f"{address} does not exist.")
    return local


def _tables_in(corpus: Path) -> list[Path]:
    """The Parquet files of a corpus, unless it has audio files, which they would only describe."""
    if "*" in corpus.name and not os.path.exists(corpus):
        return sorted(
            table for path in corpus.parent.glob(corpus.name) for table in _tables_in(path)
        )
    if not os.path.isdir(corpus):
        return [corpus] if corpus.suffix.lower() == ".parquet" and corpus.exists() else []
    tables = []
    for folder, names in walk(corpus):
        if any(map(is_audio, names)):
            return []
        tables += [folder / name for name in names if name.lower().endswith(".parquet")]
    return tables


def _unpacked_rows(table: Path, outputs: OutputFolder) -> Iterator[str]:
    """Writes each row's audio as it is stored, and yields a line with the row's other values."""
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(table, buffer_size=1 << 20, pre_buffer=False)
        audio_column = _audio_column(table, file.schema_arrow)
        label_names = _label_names(file.schema_arrow)
        plain = [field.name for field in file.schema_arrow if not _is_large(field.type)]
        batches = file.iter_batches(_ROWS_AT_ONCE, columns=[audio_column, *plain])
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(
            progress(rows, file.metadata.num_rows, f"Unpacking {table.name}"), 1
        ):
            name = _written(row.pop(audio_column), f"{table.stem}_{number}", outputs)
            for column, names in label_names.items():
                if isinstance(row[column], int) and 0 <= row[column] < len(names):
                    row[column] = names[row[column]]
            yield json.dumps(row | {"audio": name}, default=str) + "\n"
    except (pyarrow.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise UserError(f"{table} is no whole Parquet file: {error}") from None


def _audio_column(table: Path, schema: Any) -> str:
    columns = [field.name for field in schema if _holds_bytes(field.type)]
    named = [name for name in columns if name.lower() in ("audio", "wav", "speech", "recording")]
    if len(named or columns) != 1:
        raise UserError(
            f"{table} must have one column of encoded audio, best called audio. Its columns are "
            f"{some_of(schema.names, 20)}."
        )
    return str((named or columns)[0])


def _holds_bytes(kind: Any) -> bool:
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind))


def _is_large(kind: Any) -> bool:
    import pyarrow

    return _holds_bytes(kind) or bool(pyarrow.types.is_nested(kind))


def _label_names(schema: Any) -> dict[str, list[str]]:
    """The names that the numbers in a column of labels stand for, such as speakers."""
    notes = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = notes.get("info", {}).get("features", {})
    labels = {name: kind for name, kind in features.items() if isinstance(kind, dict)}
    return {
        name: kind["names"]
        for name, kind in labels.items()
        if "names" in kind and name in schema.names
    }


def _written(audio: dict[str, Any] | bytes | None, spare_stem: str, outputs: OutputFolder) -> str:
    """Writes a cell's audio under its own name if that is free, and returns the name."""
    cell: dict[str, Any] = audio if isinstance(audio, dict) else {"bytes": audio}
    own_name = re.split(r"[/\\]", cell.get("path") or "")[-1]
    # FFmpeg tells a format by the content, so the suffix need only mark the file as audio.
    suffix = Path(own_name).suffix if is_audio(own_name) else ".wav"
    stem = safe_stem(audio_stem(own_name) or spare_stem)
    while outputs.has_just_written(stem + suffix):
        stem = safe_stem(f"{spare_stem}_{stem}")
    if cell["bytes"]:
        with outputs.writing(stem + suffix) as aside:
            aside.write_bytes(cell["bytes"])
    return stem + suffix
