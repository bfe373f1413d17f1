"""Messages and progress bars. Both go to stdout, because `accelerate launch` pipes stderr."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_PLAIN_PROGRESS_SECONDS = 10
_bars = {"allowed": True}


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not is_main_process():
            return
        text = ("Warning: " if record.levelno == logging.WARNING else "") + record.getMessage()
        # A transcript must not end the run because the console cannot show its script.
        encoding = sys.stdout.encoding or "utf-8"
        tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), file=sys.stdout)
        sys.stdout.flush()


# Info and warnings reach the screen; a run's train.log gets those and debug messages too.
logger = logging.getLogger("voxloop")
logger.setLevel(logging.DEBUG)
logger.propagate = False
logger.addHandler(_ConsoleHandler(logging.INFO))


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def allow_bars(allowed: bool) -> None:
    """Without bars, a terminal gets the plain lines that a file would."""
    _bars["allowed"] = allowed


def shows_bars() -> bool:
    return _bars["allowed"] and is_main_process() and sys.stdout.isatty()


def progress(items: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    """Yield `items` behind a bar on a terminal, and with a plain line now and then elsewhere."""
    if shows_bars():
        yield from tqdm(items, task, total, leave=False, file=sys.stdout, dynamic_ncols=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_line >= _PLAIN_PROGRESS_SECONDS:
            logger.info(f"{task}: {done:,} of {total:,}")
            last_line = time.monotonic()
