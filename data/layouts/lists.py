"""Lists with a line per clip: LJSpeech, Piper, esd.list, Common Voice, CSV and their relatives."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from data.layouts.audio_files import AudioFiles
from data.layouts.cells import SEPARATORS, Line, divide, find_separator
from data.layouts.columns import is_respelling
from data.layouts.fields import make_row, stem_of
from data.layouts.roles import is_header, names_audio, roles_of, take_header
from data.layouts.times import without_times_of_origin
from data.rows import Rejection, Row
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.settings import DatasetSettings


def read_list(
    path: Path,
    numbered: list[tuple[int, str]],
    files: AudioFiles,
    settings: DatasetSettings,
    needs_text: bool,
) -> list[Row | Rejection]:
    separator = settings.separator or find_separator(numbered, files.has)
    if separator is None or not numbered:
        raise UserError(_no_clips(path, numbered))
    lines = divide(numbered, separator, files.has)
    comments = {line.number for line in lines if _is_comment(line, files)}
    if comments:
        logger.info(f"{path}: comments skipped on lines {some_of(map(str, sorted(comments)))}")
    lines = [line for line in lines if line.number not in comments and not _is_decoration(line)]
    header, lines = take_header(path, lines, files)
    if not lines:
        raise UserError(f"{path} has no line below its header.")
    if separator in ",;":
        width = len(header or settings.columns or ())
        lines = [_rejoin_prose(line, separator, width) for line in lines]

    roles: Sequence[str] = settings.columns or roles_of(
        path, header, lines, separator, files, needs_text
    )
    logger.info(f"Reading {path} as: {', '.join(roles)}")

    # Blank cells that end every line are padding; on one line alone they may be shifted columns.
    padding = min(max(0, len(line.cells) - max(len(roles), line.filled)) for line in lines)
    unpadded = [Line(number, cells[: len(cells) - padding]) for number, cells in lines]
    rows = [_row(line, roles, separator, bool(header), files, path) for line in unpadded]
    if unlisted := files.unlisted({row.id for row in rows}):
        count = counted(len(unlisted), "audio file")
        logger.info(f"{count} not in that list: {some_of(unlisted, 3)}")
    return without_times_of_origin(_with_context(rows, lines, files))


def _with_context(
    rows: list[Row | Rejection], lines: list[Line], files: AudioFiles
) -> list[Row | Rejection]:
    """Marks the rows that look wrong only beside the others."""
    strays = files.found_elsewhere if 2 * len(files.found_elsewhere) < len(rows) else set()
    for index, (row, following) in enumerate(zip(rows, [*lines[1:], None], strict=True)):
        if isinstance(row, Rejection):
            continue
        if strays and row.audio in strays:
            row = row.doubted(f"other folder: unlike the rest, it was found in {row.audio.parent}")
        if following and len(following.cells) == 1 and not files.has(following.cells[0]):
            row = row.doubted(f"wrapped line: does its text go on in line {following.number}?")
        rows[index] = row
    return rows


def _no_clips(path: Path, numbered: list[tuple[int, str]]) -> str:
    if not numbered:
        return f"{path} is empty."
    number, line = numbered[-1]
    found = next((f"{mark!r}" for mark in SEPARATORS[:-1] if mark in line), None)
    cause = (
        f"Its separator seems to be {found}, but no cell names an audio file under {path.parent}"
        if found
        else "It has no separator; expected '|', a tab, ';' or ',' (see dataset_params.separator)"
    )
    return f"No line of {path} gives a clip. Line {number} is {line[:100]!r}.\n{cause}."


def _is_decoration(line: Line) -> bool:
    """Whether the line is an empty row, a rule, or Excel's note of the separator."""
    return line.cells[0].lower().startswith("sep=") or not "".join(line.cells).strip(" \t-=_`")


def _is_comment(line: Line, files: AudioFiles) -> bool:
    """Whether the line starts with a `#` that belongs to no file name and no transcript."""
    first = line.cells[0].strip()
    if not first.startswith("#") or is_header(line):
        return False
    top = re.split(r"[/\\]", first)[0]
    named = files.has(first) and (top == first or os.path.isdir(files.root / top))
    return not (named or names_audio(line.cells[1:], files))


def _rejoin_prose(line: Line, separator: str, width: int) -> Line:
    """In `a,Well, yes` the space shows that the second comma belongs to the text."""
    number, cells = line
    if len(cells) in (1, width) or cells[1].startswith(" "):
        return line
    joined = cells[:2]
    for cell in cells[2:]:
        if cell.startswith(" ") and cell.strip():
            joined[-1] += separator + cell
        else:
            joined.append(cell)
    return Line(number, joined)


def _row(
    line: Line,
    roles: Sequence[str],
    separator: str,
    has_header: bool,
    files: AudioFiles,
    path: Path,
) -> Row | Rejection:
    """Makes a row of a line. Surplus cells are taken for a text that holds the separator."""
    number, cells = line
    if roles[-1] in ("text", "normalised") or not has_header:
        cells = cells[: max(line.filled, len(roles))]
    if "text" not in roles:
        return make_row(dict(zip(roles, cells, strict=False)), files, path, number)
    text_at = roles.index("text")
    extra = len(cells) - len(roles)
    doubts: tuple[str, ...] = ()
    fits = extra >= 0 or has_header or set(roles[extra:]) <= {"normalised", "skip"}
    if extra == 1 and roles[-1] == "text" and not has_header and is_respelling(*cells[-2:]):
        roles = [*roles, "normalised"]
    elif extra > 0 and roles[text_at + 1 : text_at + 2] == ["normalised"]:
        half = extra // 2 + 1
        pair = [separator.join(cells[start : start + half]) for start in (text_at, text_at + half)]
        fits = extra % 2 == 0 and is_respelling(*pair)
        cells = [*cells[:text_at], *pair, *cells[text_at + 2 * half :]]
    elif extra > 0:
        text_end = text_at + extra + 1
        cells = [*cells[:text_at], separator.join(cells[text_at:text_end]), *cells[text_end:]]
        if separator not in ",;" or roles[-1] != "text":
            doubts = (f"separator in text: {separator!r} was read as part of the transcript",)
    fields = dict(zip(roles, cells, strict=False))
    if not fits:
        reason = f"wrong columns: {len(line.cells)}, where {separator.join(roles)!r} was expected"
        return Rejection(stem_of(fields.get("audio", cells[0])), path, number, reason)
    return make_row(fields, files, path, number, doubts)
