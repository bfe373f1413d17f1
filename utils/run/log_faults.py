"""Keeps a run's messages from ending it, or from burying the cause when something else does."""

import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from utils.errors import lack_of_room, naming_disk_faults
from utils.files import write_text


class LogFile(logging.FileHandler):
    """train.log. On a full disk it drops lines, and the files beside it report the cause."""

    def __init__(self, path: Path) -> None:
        with naming_disk_faults(path):
            super().__init__(path, encoding="utf-8", errors="backslashreplace")

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


class _LossyStream:
    """Drops the text that a stream cannot take."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


@contextmanager
def outlasting_the_screen() -> Iterator[None]:
    """Within it, printing cannot fail, as it would once a terminal or a pipe's reader is gone."""
    try:
        with redirect_stdout(_LossyStream(sys.stdout)), redirect_stderr(_LossyStream(sys.stderr)):
            yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and change the exit code
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def quiet_writer_thread() -> Iterator[None]:
    """TensorBoard's thread would print a full disk's error, which its next caller raises again."""
    print_traceback = threading.excepthook

    def report(failure: threading.ExceptHookArgs) -> None:
        is_tensorboard = type(failure.thread).__module__.startswith("tensorboard")
        if not (is_tensorboard and failure.exc_value and lack_of_room(failure.exc_value)):
            print_traceback(failure)

    threading.excepthook = report
    try:
        yield
    finally:
        threading.excepthook = print_traceback


def forget_records_from(step: int, metrics: Path) -> None:
    """Drop the records of steps that are about to be taken again, and whatever a crash tore."""
    if not metrics.exists():
        return
    kept = []
    # After a power cut, NUL bytes stand where the last writes should be.
    for line in metrics.read_bytes().replace(b"\0", b"\n").splitlines():
        with suppress(ValueError, KeyError, TypeError):
            if json.loads(line)["step"] < step:
                kept.append(line.decode() + "\n")
    write_text(metrics, "".join(kept))
