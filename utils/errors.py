"""Mistakes that the user can mend, and how they are put to the user."""

import difflib
from collections.abc import Iterable

import click


class UserError(click.ClickException):
    """Names the file, line or key at fault and the remedy. Click prints it without a traceback."""


class NewerFormatError(UserError):
    """The file is sound, but a later release wrote it."""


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
