"""A user's pronunciation dictionary on disk: a `word|pronunciation` on each line."""

import re
import unicodedata
from pathlib import Path

from utils.errors import UserError
from utils.files import read_text


def read_dictionary(path: Path) -> dict[str, str]:
    """A tab may stand for the bar. Blank lines and those that start with `#` are passed over."""
    entries: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        cells = re.split(r"\s*[|\t]\s*", line.strip())
        cells = [" ".join(re.sub('^"(.*)"$', r"\1", cell).split()) for cell in cells]
        if len(cells) != 2 or not all(cells):
            raise UserError(
                f"{path}, line {number}: write it as word|pronunciation, not {line[:60]!r}."
            )
        word, pronunciation = cells
        first = first_lines.setdefault(word, number)
        if entries.setdefault(word, pronunciation) != pronunciation:
            raise UserError(f"{path}, line {number}: {word!r} is on line {first} too. Keep one.")
    if not entries:
        raise UserError(f"{path} holds no entry. Write a word|pronunciation on each line.")
    return entries
