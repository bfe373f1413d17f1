"""Derived data, kept outside the corpus and computed again when its source or settings change."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from data.rows import Row, UnusableClipError
from utils.console import progress
from utils.cores import map_on_all_cores
from utils.errors import UserError
from utils.files import written_aside

_canonical = json.JSONEncoder(sort_keys=True).encode


class Features(NamedTuple):
    """What a function computes from one row."""

    facts: dict[str, Any]  # small JSON values, read for the whole corpus at the start
    arrays: Mapping[str, np.ndarray] = {}  # read clip by clip during training


class Entry(NamedTuple):
    facts: dict[str, Any]
    file: str | None  # holds the arrays


class _Job(NamedTuple):
    subject: Any  # the argument of `compute`
    key: str
    stamp: list[int]


def cache_root(configured: Path | None = None) -> Path:
    if root := configured or os.environ.get("VOXLOOP_CACHE"):
        return Path(root).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "voxloop")


def digest(value: object) -> str:
    return hashlib.blake2b(_canonical(value).encode(), digest_size=10).hexdigest()


def load_arrays(entry: Entry) -> dict[str, np.ndarray]:
    try:
        return load_file(str(entry.file))
    except (OSError, SafetensorError):
        raise UserError(
            f"The cached file {entry.file} is gone or damaged. Run the command again to rebuild it."
        ) from None


class FeatureCache:
    """One kind of features of one corpus.

    `settings` is all that they depend on beside the row, including the `code_digest` of their code.
    An index gains a line as each row is finished, so interrupted work is kept, and a full cache
    opens by reading one file.
    """

    def __init__(self, corpus_folder: Path, name: str, settings: Mapping[str, object]) -> None:
        self.name = name
        self.folder = corpus_folder / f"{name}-{digest(settings)}"
        self._index = self.folder / "index.jsonl"

    def fill(
        self,
        rows: Sequence[Row],
        compute: Callable[[Any], Features],
        parallel: bool = True,
        subjects: Sequence[object] | None = None,
    ) -> list[Entry | UnusableClipError]:
        """Each row's entry, computed where needed, or the reason why it has none.

        `compute` gets a row, or the row's item in `subjects`. With `parallel`, it runs in a
        process per core, and must be picklable.
        """
        records = self._read_index()
        results: dict[int, Entry | UnusableClipError] = {}
        pending: dict[int, _Job] = {}
        for number, row in enumerate(rows):
            # A row keeps its key when its audio changes, so that the old arrays are overwritten.
            identity = [str(row.audio), row.span, row.spoken, *filter(None, [row.language])]
            key = digest(identity)
            stamp = _stamp(row.audio)
            record = records.get(key)
            if record and record["stamp"] == stamp and self._is_whole(record):
                results[number] = self._entry(record)
            else:
                pending[number] = _Job(subjects[number] if subjects else row, key, stamp)

        if pending:
            self._append("")  # ends a line that a kill cut short
            work = partial(self._compute, compute)
            jobs = list(pending.values())
            outcomes = map_on_all_cores(work, jobs) if parallel else map(work, jobs)
            with_bar = progress(outcomes, len(jobs), f"Preparing {self.name}")
            results.update(zip(pending, with_bar, strict=True))
        return [results[number] for number in range(len(rows))]

    def _read_index(self) -> dict[str, dict[str, Any]]:
        records = {}
        if self._index.exists():
            decode = json.JSONDecoder().raw_decode
            with self._index.open(encoding="ascii", errors="replace") as lines:
                for line in lines:
                    try:
                        record, _ = decode(line)
                        records[record["key"]] = record
                    except ValueError:  # cut short; its row is computed again
                        continue
        return records

    def _file(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}.safetensors"

    def _is_whole(self, record: Mapping[str, Any]) -> bool:
        return not record["bytes"] or _stamp(self._file(record["key"]))[:1] == [record["bytes"]]

    def _entry(self, record: Mapping[str, Any]) -> Entry:
        return Entry(record["facts"], self._file(record["key"]) if record["bytes"] else None)

    def _compute(self, compute: Callable[[Any], Features], job: _Job) -> Entry | UnusableClipError:
        subject, key, stamp = job
        try:
            features = compute(subject)
        except UnusableClipError as error:
            return UnusableClipError(str(error))  # without the traceback, which holds its audio
        size = 0
        if features.arrays:
            with written_aside(Path(self._file(key)), durable=False) as aside:
                save_file(dict(features.arrays), aside)
                size = aside.stat().st_size
        record = {"key": key, "stamp": stamp, "bytes": size, "facts": features.facts}
        self._append(json.dumps(record))
        return self._entry(record)

    def _append(self, line: str) -> None:
        """One unbuffered write, so that the lines of several processes do not mix."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._index.open("ab", buffering=0) as index:
                index.write(f"{line}\n".encode())
        except OSError as error:
            raise UserError(
                f"Cannot write the cache in {self.folder}: {error.strerror}. "
                "Make room, or set dataset_params.cache_dir."
            ) from None


def _stamp(path: Path | str) -> list[int]:
    """Changes with a file's content, even when a copy keeps its size and modification time."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
