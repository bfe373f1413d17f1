"""What the benchmarks share. Importing it puts the project on the import path."""

import json
import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import click
import soundfile

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from data.layouts.detect import read_corpus  # noqa: E402
from data.rows import Row  # noqa: E402
from utils.settings import DatasetSettings  # noqa: E402

HELD_OUT = 20  # a corpus's last rows are its test set
OVERRIDES = click.option("--set", "overrides", multiple=True, help="Override a training setting.")

Strings = tuple[str, ...]  # the values of a repeatable option


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_gigabytes: float

    def __str__(self) -> str:
        busy = self.processor_seconds / self.seconds
        memory = f"peak memory {self.peak_gigabytes:.2f} GB"
        return f"{self.seconds:.1f} s, {busy:.1f} cores busy, {memory}"


def run_script(script: str, *arguments: object, cache: Path | None = None) -> None:
    env = with_cache_in(cache) if cache else None
    subprocess.run([sys.executable, ROOT / script, *map(str, arguments)], env=env, check=True)


def measured(script: str, *arguments: object, cache: Path) -> Usage:
    """Run one of our scripts, from start-up to exit, with its feature cache under `cache`."""
    return measured_command([sys.executable, ROOT / script, *arguments], cache)


def measured_command(words: Sequence[object], cache: Path) -> Usage:
    command = list(map(str, words))
    began = time.perf_counter()
    process = subprocess.Popen(command, env=with_cache_in(cache), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{shlex.join(command)} failed.")
    seconds = time.perf_counter() - began
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def real_rows(corpus: Path) -> list[Row]:
    return [row for row in read_corpus(corpus, DatasetSettings()) if isinstance(row, Row)]


def listed(rows: Sequence[Row], path: Path) -> Path:
    lines = (f"{row.audio.resolve()}|{row.spoken}\n" for row in rows)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def first_minutes(rows: Sequence[Row], minutes: float) -> list[Row]:
    """The first rows that together last at most `minutes`."""
    ends = accumulate(soundfile.info(row.audio).duration for row in rows)
    return [row for row, end in zip(rows, ends, strict=True) if end <= 60 * minutes]


def split_corpus(corpus: Path, out: Path, minutes: float = math.inf) -> tuple[Path, Path]:
    """Lists a corpus's first `minutes` for training, and its last rows for testing, in `out`."""
    rows = real_rows(corpus)
    training_rows = first_minutes(rows[:-HELD_OUT], minutes)
    return listed(training_rows, out / "train.csv"), listed(rows[-HELD_OUT:], out / "test.csv")


def with_cache_in(folder: Path) -> dict[str, str]:
    """The environment in which a benchmark has a feature cache of its own."""
    return os.environ | {"VOXLOOP_CACHE": str(folder / "cache")}


def set_flags(settings: Iterable[str]) -> list[str]:
    return [f"--set={setting}" for setting in settings]


def launch_command(
    script: str, recipe: str, run: Path, *settings: str, precision: str = "no"
) -> list[str]:
    command = [sys.executable, "-m", "accelerate.commands.launch", f"--mixed_precision={precision}"]
    command += [str(ROOT / script), "-p", str(ROOT / f"Configs/{recipe}.yml")]
    return command + set_flags([f"log_dir={run}", *settings])


def train(script: str, recipe: str, run: Path, *settings: str, precision: str = "no") -> float:
    """Launch a recipe as a user would, with the cache beside `run`. Returns the minutes."""
    command = launch_command(script, recipe, run, *settings, precision=precision)
    began = time.perf_counter()
    subprocess.run(command, env=with_cache_in(run.parent), check=True)
    return (time.perf_counter() - began) / 60


def records_of(run: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def logged(run: Path, metric: str) -> list[float]:
    return [record[metric] for record in records_of(run) if metric in record]
