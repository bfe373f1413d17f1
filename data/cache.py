"""Derived data, kept outside the corpus, and computed again when it is outdated or lost."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from data.rows import Row, UnusableClipError
from utils.console import logger, progress
from utils.cores import map_on_all_cores
from utils.errors import UserError
from utils.files import written_aside

Arrays = dict[str, np.ndarray]
_Record = dict[str, Any]  # a line of an index

_CHECKSUM = "__crc32__"  # the name of one more array in each file
_canonical = json.JSONEncoder(sort_keys=True).encode


class LostInWorkerError(UserError):
    """A worker process needs a lost file, and has to hand its job back to its parent.

    Only the parent can compute the file again: that may take a GPU, or an unpicklable function.
    """

    def __init__(self, file: object) -> None:
        super().__init__(f"The cached file {file} is gone or damaged. Run the command again.")


class Features(NamedTuple):
    """What a function computes from one row."""

    facts: dict[str, Any]  # small JSON values, read for the whole corpus at the start
    arrays: Mapping[str, np.ndarray] = {}  # read clip by clip during training


@dataclass(frozen=True, slots=True)
class Entry:
    facts: dict[str, Any]
    file: str | None  # holds the arrays
    rebuild: Callable[[], Arrays] | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker process is sent no `rebuild`."""
        return Entry, (self.facts, self.file)


class _Job(NamedTuple):
    row: Row
    subject: Any  # the argument of `compute`
    key: str
    stamp: list[int]


def cache_root(configured: Path | None = None) -> Path:
    if root := configured or os.environ.get("VOXLOOP_CACHE"):
        return Path(root).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "voxloop")


def digest(value: object) -> str:
    return hashlib.blake2b(_canonical(value).encode(), digest_size=10).hexdigest()


def load_arrays(entry: Entry) -> Arrays:
    """The entry's arrays, computed again if their file is gone or damaged."""
    with suppress(OSError, SafetensorError, KeyError):
        arrays = load_file(str(entry.file))
        if arrays.pop(_CHECKSUM).item() == _checksum(arrays):
            return arrays
    if entry.file:
        with suppress(OSError):
            os.remove(entry.file)  # so that any later launch notices the loss at its start
    if entry.rebuild is None:
        raise LostInWorkerError(entry.file)
    return entry.rebuild()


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
        self._process = os.getpid()

    def fill(
        self,
        rows: Sequence[Row],
        compute: Callable[[Any], Features],
        parallel: bool = True,
        subjects: Sequence[object] | None = None,
    ) -> list[Entry | UnusableClipError]:
        """Each row's entry, computed where needed, or the reason why it has none.

        `compute` gets a row, or the row's item in `subjects`. With `parallel`, it runs in a
        process per core, and must be picklable. An entry with arrays keeps `compute`, to call it
        again if they get lost.
        """
        jobs = [
            _Job(row, subject, _key(row), file_stamp(row.audio))
            for row, subject in zip(rows, subjects or rows, strict=True)
        ]
        index = self._read_index()
        outcomes: list[Any] = [self._valid_record(index, job) for job in jobs]
        missing = [number for number, outcome in enumerate(outcomes) if outcome is None]
        # A compressed recording can only be read forwards, so its spans go in their order.
        missing.sort(key=lambda number: _place(rows[number]))
        pending = {number: jobs[number] for number in missing}
        if pending:
            self._append("")  # ends a line that a kill cut short
            work = partial(self._compute, compute)
            pending_jobs = list(pending.values())
            results = map_on_all_cores(work, pending_jobs) if parallel else map(work, pending_jobs)
            with_bar = progress(results, len(pending), f"Preparing {self.name}")
            for number, result in zip(pending, with_bar, strict=True):
                outcomes[number] = result or work(pending[number])
        return [
            self._entry(outcome, compute, job) if isinstance(outcome, dict) else outcome
            for outcome, job in zip(outcomes, jobs, strict=True)
        ]

    def _read_index(self) -> dict[str, _Record]:
        records = {}
        decode = json.JSONDecoder().raw_decode
        with suppress(OSError), self._index.open(encoding="ascii", errors="replace") as lines:
            for line in lines:
                try:
                    record, _ = decode(line)
                    records[record["key"]] = record
                except (ValueError, KeyError, TypeError):  # torn; its row is computed again
                    continue
        return records

    def _file(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}.safetensors"

    def _valid_record(self, index: Mapping[str, _Record], job: _Job) -> _Record | None:
        record = index.get(job.key)
        if record is None or record["stamp"] != job.stamp:
            return None
        is_whole = not record["bytes"] or file_stamp(self._file(job.key))[:1] == [record["bytes"]]
        return record if is_whole else None

    def _entry(self, record: _Record, compute: Callable[[Any], Features], job: _Job) -> Entry:
        facts = record["facts"]
        if not record["bytes"]:
            return Entry(facts, None)
        return Entry(facts, self._file(job.key), partial(self._rebuild, compute, job, facts))

    def _compute(
        self, compute: Callable[[Any], Features], job: _Job
    ) -> _Record | UnusableClipError | None:
        """None means that a worker process hands the job back."""
        try:
            features = compute(job.subject)
        except UnusableClipError as error:
            return UnusableClipError(str(error))  # without the traceback, which holds its audio
        except LostInWorkerError:
            if os.getpid() == self._process:
                raise
            return None
        return self._store(features, job)

    def _rebuild(
        self, compute: Callable[[Any], Features], job: _Job, facts: Mapping[str, Any]
    ) -> Arrays:
        if os.getpid() != self._process:
            raise LostInWorkerError(self._file(job.key))
        import torch  # late, since preparing a corpus needs it for nothing else

        _warn_once(f"Cached files in {self.folder} are gone or damaged, and are computed again.")
        recording = job.row.audio
        try:
            with torch.random.fork_rng([]):  # training must draw as if nothing had been lost
                features = compute(job.subject)
        except UnusableClipError as error:
            raise UserError(
                f"The cache has lost {recording}, which cannot be read again: {error}. "
                "Put the recording back, and run the command again."
            ) from None
        if file_stamp(recording) != job.stamp and _canonical(features.facts) != _canonical(facts):
            raise UserError(f"{recording} changed during the run. Run the command again.")
        try:
            self._store(features, job)
        except UserError:  # its disk is full, or it is being deleted at this moment
            _warn_once(f"Cannot write to {self.folder}, so its files are computed at each use.")
        return dict(features.arrays)

    def _store(self, features: Features, job: _Job) -> _Record:
        size = 0
        if features.arrays:
            # safetensors would write any other layout's memory as if it were in C order.
            arrays = {name: np.asarray(array, order="C") for name, array in features.arrays.items()}
            with written_aside(Path(self._file(job.key)), durable=False) as aside:
                save_file(arrays | {_CHECKSUM: np.array(_checksum(arrays), np.int64)}, aside)
                size = aside.stat().st_size
        record = {"key": job.key, "stamp": job.stamp, "bytes": size, "facts": features.facts}
        self._append(json.dumps(record))
        return record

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


def _place(row: Row) -> tuple[str, float]:
    return (str(row.audio), row.span[0]) if row.span else ("", 0.0)


def _key(row: Row) -> str:
    """A row keeps its key when its audio changes, so that the old arrays are overwritten."""
    return digest([str(row.audio), row.span, row.spoken, *filter(None, [row.language])])


def _checksum(arrays: Arrays) -> int:
    """After a power cut, a file may have its full size and hold zeros."""
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def file_stamp(path: Path | str) -> list[int]:
    """Changes with a file's content, even when a copy keeps its size and modification time."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
