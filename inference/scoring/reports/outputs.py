"""Keeps --json and --page off every file but earlier scores."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from utils.errors import UserError
from utils.model_folder import CARD

# How the two files begin, in every format version.
_JSON_START = re.compile(rb'\{\s*"format_version": \d+,\s*"corpus":')
_PAGE_START = re.compile(rb"<!doctype html>.*<title>Scores on ", re.DOTALL)
_START_BYTES = 1000


def check_outputs(json_file: Path | None, page: Path | None, inputs: Sequence[Path]) -> None:
    """Stops unless both files can be written, and would replace nothing but earlier scores.

    `inputs` are the files and folders that scoring reads.
    """
    if json_file and page and os.path.realpath(json_file) == os.path.realpath(page):
        raise UserError(f"--json and --page are both {page}. Give each a file.")
    for option, path, start in (("--json", json_file, _JSON_START), ("--page", page, _PAGE_START)):
        if path is None:
            continue
        if os.path.lexists(path) and not _is_replaceable(path, start, inputs):
            raise UserError(
                f"{option} {path} would replace a file that {option} did not write. Choose another."
            )
        if path.name == CARD:
            raise UserError(f"{option} {path}: that name marks a model's folder. Choose another.")
        folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UserError(f"{option} {path}: cannot write into {folder}. Choose another.")


def _is_replaceable(path: Path, start: re.Pattern[bytes], inputs: Sequence[Path]) -> bool:
    """Whether the file has the `start` of earlier scores, or is empty and no part of an input."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        content = file.read(_START_BYTES)
    if content:
        return bool(start.match(content))
    return not any(path.resolve().is_relative_to(os.path.realpath(source)) for source in inputs)
