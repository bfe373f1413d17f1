"""Watches a run folder, which may be training: its progress, its scores and its samples."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from data.cache import file_stamp
from data.records import MANIFEST, read_records
from data.rows import Row
from inference.scoring.lineup import Save, saves_of
from utils.checkpoint_format import checkpoint_folders, step_of
from utils.model_folder import CARD
from utils.outputs import safe_stem
from utils.run.record.history import Record, metric_records
from utils.run.user_files import LOCK, METRICS, has_our_log

Curve = list[tuple[int, float]]  # steps, each with its value

_MAX_POINTS = 200  # of a curve
_MAX_SENTENCES = 64
_READINGS = ("synthesised", "read")  # what the families call a sample that is spoken from text


class Progress(NamedTuple):
    step: int
    is_training: bool
    seconds_left: float | None  # while it trains towards a limit
    share_done: float | None


def is_run_folder(folder: Path) -> bool:
    """Other tools write a train.log too, beside the config.json of their model."""
    return has_our_log(folder) and not (folder / CARD).exists()


class WatchedRun:
    """Reads the folder anew for every answer, and never writes into it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records: list[Record] = []
        self._records_stamp: list[int] = []

    def progress(self) -> Progress:
        records = self._current_records()
        is_training = self._is_locked()
        if not records:
            return Progress(0, is_training, None, None)
        step = records[-1]["step"]
        timed = next((record for record in reversed(records) if "perf/step_seconds" in record), {})
        seconds_left = timed.get("perf/seconds_left") if is_training else None
        share_done = None
        if seconds_left is not None:
            share_done = step / (step + seconds_left / timed["perf/step_seconds"])
        return Progress(step, is_training, seconds_left, share_done)

    def curves(self) -> dict[str, Curve]:
        """Each `train/` and `val/` metric, by its name."""
        curves: dict[str, Curve] = {}
        for record in self._current_records():
            for name, value in record.items():
                if name.startswith(("val/", "train/")) and value is not None:
                    curves.setdefault(name, []).append((record["step"], value))
        return {name: _thinned(curve) for name, curve in curves.items()}

    def saves(self) -> list[Save]:
        return [save for save in saves_of(self.folder) if save.step is not None]

    def held_out_rows(self) -> list[Row]:
        """The clips that the run does not train on. Those that it has samples of come first."""
        manifests = sorted(self.folder.glob(f"*_data/**/{MANIFEST}"))
        rows = [
            _row_of(record, manifest, line)
            for manifest in manifests
            for line, record in enumerate(read_records(manifest), start=1)
            if record.get("held_out") and record["text"]
        ]
        newest_samples = checkpoint_folders(self.folder, "samples")[-1:]
        rows.sort(key=lambda row: not any(_sample_in(folder, row) for folder in newest_samples))
        return rows[:_MAX_SENTENCES]

    def samples_of(self, row: Row) -> dict[int, Path]:
        """The readings of a clip that validation has written, by step."""
        folders = checkpoint_folders(self.folder, "samples")
        return {step_of(folder): file for folder in folders if (file := _sample_in(folder, row))}

    def _current_records(self) -> list[Record]:
        stamp = file_stamp(self.folder / METRICS)
        if stamp != self._records_stamp:
            self._records = metric_records(self.folder)
            self._records_stamp = stamp
        return self._records

    def _is_locked(self) -> bool:
        """A run that starts at this moment waits for the lock, so trying it does no harm."""
        if not (self.folder / LOCK).exists():
            return False
        try:
            with filelock.FileLock(self.folder / LOCK, timeout=0):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # the folder is read-only
            return False


def _row_of(record: Record, manifest: Path, line: int) -> Row:
    start = record.get("offset")
    return Row(
        record["id"],
        Path(record["audio"]),
        record["text"],
        manifest,
        line,
        speaker=record["speaker"],
        normalised=record.get("normalised"),
        language=record.get("language"),
        style=record.get("style"),
        span=None if start is None else (start, start + record["duration"]),
    )


def _sample_in(folder: Path, row: Row) -> Path | None:
    stems = (safe_stem(f"{row.id}/{kind}".replace("/", "_")) for kind in _READINGS)
    return next((file for stem in stems if (file := folder / f"{stem}.wav").is_file()), None)


def _thinned(curve: Sequence[tuple[int, float]]) -> Curve:
    """Evenly spaced points, of which the last is the curve's own."""
    stride = len(curve) // _MAX_POINTS + 1
    return list(curve[(len(curve) - 1) % stride :: stride])
