"""Keeps the user's home folder and login name out of what is written for sharing.

A path is stored as a shell would read it, such as `~/bert` or `/scratch/$USER/bert`, so that it
still leads to its file on the machine that wrote it.
"""

import getpass
import os
import re
from typing import Any

_LOGIN = "$USER"
_END_OF_NAME = r"(?![\w-]|\.\w)"
_ADDRESS = r"\b(?:hf|https?)://\S+"


def without_home(text: str) -> str:
    """`text` with `~` for the home folder, and `$USER` for a folder named after the login."""
    if "/" not in text and os.sep not in text:
        return text
    home = os.path.expanduser("~")
    spellings = {home.rstrip(os.sep), os.path.realpath(home).rstrip(os.sep)} - {""}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.~-]){re.escape(spelling)}{_END_OF_NAME}", "~", text)
    # Two separators must come first, since `owner/name` and addresses are no paths on this machine.
    login_folder = rf"(?P<parent>[/\\][^/\\\n]*[/\\]){re.escape(_login())}{_END_OF_NAME}"

    def hidden(match: re.Match[str]) -> str:
        return match["parent"] + _LOGIN if match["parent"] else match[0]

    # A match takes the separator that the next one needs, as in /data/ann/ann.
    while (replaced := re.sub(f"{_ADDRESS}|{login_folder}", hidden, text)) != text:
        text = replaced
    return text


def values_without_home(values: Any) -> Any:
    """`without_home` for every string in nested mappings and lists, such as a config's."""
    if isinstance(values, dict):
        return {values_without_home(key): values_without_home(values[key]) for key in values}
    if isinstance(values, list):
        return [values_without_home(value) for value in values]
    return without_home(values) if isinstance(values, str) else values


def values_with_home_of(local: Any, stored: Any) -> Any:
    """`stored`, with each path of `local` that differs from it only in the home or the login."""
    if isinstance(stored, dict) and isinstance(local, dict):
        return {key: values_with_home_of(local.get(key), stored[key]) for key in stored}
    if isinstance(stored, list) and isinstance(local, list) and len(stored) == len(local):
        return list(map(values_with_home_of, local, stored))
    if isinstance(stored, str) and isinstance(local, str):
        pattern = re.sub(r"^\\~", ".+", re.escape(stored)).replace(re.escape(_LOGIN), ".+")
        return local if re.fullmatch(pattern, local) else stored
    return stored


def with_home(path: str) -> str:
    """The place on this machine of a path from `without_home`."""
    return os.path.expanduser(path.replace(_LOGIN, _login()))


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have a number and no name
        return f"uid{os.getuid()}"
