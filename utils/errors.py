"""Mistakes that the user can mend, and how they are put to the user."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTDIR, errno.EACCES, errno.EROFS)


class UserError(click.ClickException):
    """Names the file, line or key at fault and the remedy. Click prints it without a traceback."""


class NewerFormatError(UserError):
    """The file is sound, but a later release wrote it."""


@contextmanager
def naming_disk_faults(place: object = None) -> Iterator[None]:
    """Turns a lack of room, or a path that cannot be used, into one line.

    `place` is what the block writes to, if that is known.
    """
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if cause := lack_of_room(error):
            file = getattr(error, "filename", None) or place or "the disk"
            raise UserError(
                f"Cannot write to {file}: {cause}. Make room, and run the command again."
            ) from None
        # pathlib raises a RuntimeError of its own for a link that leads in a circle.
        fault = error.__context__ if isinstance(error, RuntimeError) else error
        if isinstance(fault, OSError) and fault.errno in _BAD_PATH and fault.filename:
            raise UserError(f"Cannot use {fault.filename}: {fault.strerror}.") from None
        raise


def lack_of_room(error: BaseException) -> str | None:
    """The system's words for it, if a full disk caused the error. Libraries keep only those."""
    if "No usable temporary directory" in str(error):  # tempfile tries a write in each of them
        return "no folder for temporary files has room"
    return next((words for words in map(os.strerror, _NO_ROOM) if words in str(error)), None)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest of `choices`, with a space before it, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""


def some_of(names: Iterable[str], most: int = 8) -> str:
    """The first names, joined with commas, and a count of the rest."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
