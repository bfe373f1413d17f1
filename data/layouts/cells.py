"""Divides a list's lines into cells: the separator, quoting, and what spreadsheets add."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

# In the order of preference. After a space, the rest of the line is the text.
SEPARATORS = ("|", "\t", "｜", ";", ",", " ")
_SAMPLE_LINES = 200
_MAX_CELL_LINES = 10

Item = TypeVar("Item")
IsAudioName = Callable[[str], bool]
Numbered = list[tuple[int, str]]


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not blank."""
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count


def sample_of(items: list[Item]) -> list[Item]:
    """Enough items to tell a file's format by, from all through it."""
    return items[:: max(1, len(items) // _SAMPLE_LINES)]


def find_separator(lines: Numbered, is_audio_name: IsAudioName, share: float = 0) -> str | None:
    """The separator that sets an audio file's name apart on the most lines, above `share`."""

    def hits(separator: str) -> int:
        rows = [line.strip().split(separator, 1 if separator == " " else 20) for _, line in sample]
        candidates = [cells[:1] if separator == " " else cells for cells in rows if len(cells) > 1]
        return sum(any(map(is_audio_name, cells)) for cells in candidates)

    sample = sample_of(lines)
    counts = {separator: hits(separator) for separator in SEPARATORS}
    # A space also parts `a | text`, so it wins only when nothing else comes near.
    ranks = counts | {" ": (counts[" "] + 1) // 2}
    best = max(ranks, key=ranks.__getitem__)
    return best if counts[best] > share * len(sample) else None


def divide(lines: Numbered, separator: str, is_audio_name: IsAudioName) -> list[Line]:
    if separator == " ":
        return [Line(number, line.split(None, 1)) for number, line in lines]
    if separator == "|":
        lines = _undo_spreadsheet(lines)
    plain = [Line(number, line.split(separator)) for number, line in lines]
    if not any('"' in line for _, line in lines):
        return plain
    unquoted, well_formed = _unquote(lines, separator, is_audio_name)
    # In pipe and tab lists quotes are ordinary text, unless the file shows that it escapes them.
    if separator in ",;" or (well_formed and _escapes(plain, unquoted, separator, is_audio_name)):
        return unquoted
    return plain


def _unquote(
    lines: Numbered, separator: str, is_audio_name: IsAudioName
) -> tuple[list[Line], bool]:
    """The lines read as CSV, and whether all of them are valid CSV.

    Given the whole file, `csv` would let one unclosed quote swallow the clips after it. Here a cell
    goes on only over lines that name no audio, and a line that is not CSV keeps its quotes.
    """
    unquoted = []
    well_formed = True
    index = 0
    while index < len(lines):
        number, text = lines[index]
        cells = _csv_cells(text, separator)
        used = 1
        for _, following in lines[index + 1 : index + _MAX_CELL_LINES]:
            if cells is not None or any(map(is_audio_name, following.split(separator)[:2])):
                break
            text += f"\n{following}"
            cells = _csv_cells(text, separator)
            used += 1
        if cells is None:
            cells = lines[index][1].split(separator)
            used = 1
            well_formed = False
        unquoted.append(Line(number, cells))
        index += used
    return unquoted, well_formed


def _csv_cells(text: str, separator: str) -> list[str] | None:
    """The cells of one CSV record, with or without spaces around its quotes, or None."""
    mark = re.escape(separator)
    # Other spaces after a separator must stay, since they show a comma to be part of a sentence.
    padded = re.search(f'(?:^|{mark}) +"', text) is not None
    for record in (text, re.sub(f'" +(?={mark}|$)', '"', text)):
        with suppress(csv.Error):
            rows = csv.reader([record], delimiter=separator, strict=True, skipinitialspace=padded)
            return next(rows) or [""]
    return None


def _escapes(
    plain: list[Line], unquoted: list[Line], separator: str, is_audio_name: IsAudioName
) -> bool:
    """Whether the file uses quotes to escape cells, and not only for quoted speech."""
    cells = [cell.strip() for line in plain for cell in line.cells]
    quoted = [cell for cell in cells if cell.startswith('"')]
    lines_quoted = sum(any(cell.strip().startswith('"') for cell in line.cells) for line in plain)
    return (
        any('""' in cell for cell in quoted)
        or any(separator in cell or "\n" in cell for line in unquoted for cell in line.cells)
        or any(map(is_audio_name, sample_of(quoted)))
        or lines_quoted == len(plain) >= 3
    )


def _undo_spreadsheet(lines: Numbered) -> Numbered:
    """A spreadsheet takes a pipe list for CSV, and saves it with quotes and padding of its own."""
    wrapped = any(re.match(r'"[^"|]+\|', line) for _, line in lines)
    endings = Counter(line[-1:] for _, line in lines)
    for mark in sorted(",;\t", key=lambda mark: -endings[mark]):
        padded = 3 * endings[mark] >= len(lines) >= 3
        if not (wrapped or padded):
            continue
        rows = [next(csv.reader([line], delimiter=mark)) for _, line in lines]
        if len({len(row) for row in rows}) == 1 and (wrapped or len(rows[0]) > 1):
            texts = (mark.join(_without_padding(row)) for row in rows)
            return [(number, text) for (number, _), text in zip(lines, texts, strict=True)]
    return lines


def _without_padding(cells: list[str]) -> list[str]:
    last = max((index for index, cell in enumerate(cells) if cell), default=0)
    return cells[: last + 1]
