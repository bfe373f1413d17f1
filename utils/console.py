"""Messages and progress bars. Both go to stdout, because `accelerate launch` pipes stderr."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TextIO, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_PLAIN_PROGRESS_SECONDS = 10
_bars = {"allowed": True}
Destination = Literal["stdout", "stderr", "python"]
_destination: ContextVar[Destination] = ContextVar("destination", default="stdout")


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not is_main_process():
            return
        if _destination.get() == "python":
            if record.levelno >= logging.WARNING:
                warnings.warn(record.getMessage(), stacklevel=1)
            return
        text = ("Warning: " if record.levelno == logging.WARNING else "") + record.getMessage()
        # A transcript must not end the run because the console cannot show its script.
        console = _console()
        encoding = console.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=console)
        console.flush()


# Info and warnings reach the screen; a run's train.log gets those and debug messages too.
# The private copy that `import voxloop` may load has a logger of its own.
logger = logging.getLogger("voxloop" if __name__ == "utils.console" else __name__)
logger.setLevel(logging.DEBUG)
logger.propagate = False
logger.addHandler(_ConsoleHandler(logging.INFO))


@contextmanager
def messages_to(destination: Destination) -> Iterator[None]:
    """`stderr` leaves stdout to a command's result. `python` gives only warnings, as Python's."""
    token = _destination.set(destination)
    try:
        yield
    finally:
        _destination.reset(token)


@contextmanager
def each_message_once() -> Iterator[None]:
    """For work that would give the same warning for every sentence of a book."""
    seen = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        was_seen = message in seen
        seen.add(message)
        return not was_seen

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _console() -> TextIO:
    return sys.stderr if _destination.get() == "stderr" else sys.stdout


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def allow_bars(allowed: bool) -> None:
    """Without bars, a terminal gets the plain lines that a file would."""
    _bars["allowed"] = allowed


def shows_bars() -> bool:
    is_wanted = _bars["allowed"] and _destination.get() != "python"
    return is_wanted and is_main_process() and _console().isatty()


def progress(items: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    """Yield `items` behind a bar on a terminal, and with a plain line now and then elsewhere."""
    if shows_bars():
        yield from tqdm(items, task, total, leave=False, file=_console(), dynamic_ncols=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_line >= _PLAIN_PROGRESS_SECONDS:
            logger.info(f"{task}: {done:,} of {total:,}")
            last_line = time.monotonic()
