"""Lists with a line per clip: LJSpeech, Piper, esd.list, Common Voice, CSV and their relatives."""

import os
import re
from collections import Counter
from pathlib import Path

from data.layouts.audio_files import AudioFiles
from data.layouts.cells import SEPARATORS, Line, divide, find_separator, sample_of
from data.layouts.columns import infer_columns, is_respelling
from data.layouts.fields import fields_named, make_row, stem_of
from data.rows import Rejection, Row
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.settings import DatasetSettings

_MAX_TITLE_LINES = 20
# A line of Style-Bert-VITS2's train.list.
_PHONEMISED = re.compile(r"[^|]+\|[^|]*\|(ZH|JP|EN)\|[^|]*\|_ [^|]+\|[\d ]+\|[\d ]+")


def read_list(
    path: Path, numbered: list[tuple[int, str]], files: AudioFiles, settings: DatasetSettings
) -> list[Row | Rejection]:
    separator = settings.separator or find_separator(numbered, files.has)
    if separator is None or not numbered:
        raise UserError(_no_clips(path, numbered))
    lines = divide(numbered, separator, files.has)
    comments = {line.number for line in lines if _is_comment(line, files)}
    if comments:
        logger.info(f"{path}: comments skipped on lines {some_of(map(str, sorted(comments)))}")
    lines = [line for line in lines if line.number not in comments and not _is_decoration(line)]
    header, lines = _take_header(path, lines, files)
    if not lines:
        raise UserError(f"{path} has no line below its header.")
    if separator in ",;":
        width = len(header or settings.columns or ())
        lines = [_rejoin_prose(line, separator, width) for line in lines]

    if settings.columns:
        roles: list[str] = list(settings.columns)
    elif header:
        by_index = {index: field for field, index in fields_named(header).items()}
        roles = [by_index.get(index, "skip") for index in range(len(header))]
    else:
        roles = _infer_roles(path, lines, separator, files)
    logger.info(f"Reading {path} as: {', '.join(roles)}")

    # Blank cells that end every line are padding; on one line alone they may be shifted columns.
    padding = min(max(0, len(line.cells) - max(len(roles), _filled(line))) for line in lines)
    unpadded = [Line(number, cells[: len(cells) - padding]) for number, cells in lines]
    rows = [_row(line, roles, separator, bool(header), files, path) for line in unpadded]
    if unlisted := files.unlisted({row.id for row in rows}):
        count = counted(len(unlisted), "audio file")
        logger.info(f"{count} not in that list: {some_of(unlisted, 3)}")
    return _with_context(rows, lines, files)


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


def _filled(line: Line) -> int:
    """The number of cells up to the last that is not blank."""
    count = len(line.cells)
    while count and not line.cells[count - 1].strip():
        count -= 1
    return count


def _is_decoration(line: Line) -> bool:
    """Whether the line is an empty row, a rule, or Excel's note of the separator."""
    return line.cells[0].lower().startswith("sep=") or not "".join(line.cells).strip(" \t-=_`")


def _is_comment(line: Line, files: AudioFiles) -> bool:
    """Whether the line starts with a `#` that belongs to no file name and no transcript."""
    first = line.cells[0].strip()
    if not first.startswith("#") or _is_header(line):
        return False
    top = re.split(r"[/\\]", first)[0]
    named = files.has(first) and (top == first or os.path.isdir(files.root / top))
    return not (named or _names_audio(line.cells[1:], files))


def _names_audio(cells: list[str], files: AudioFiles) -> bool:
    """Numbers do not count: they may be speakers, even where `1.wav` exists."""
    return any(files.has(cell) for cell in cells if not cell.strip().isdigit())


def _is_header(line: Line) -> bool:
    return {"audio", "text"} <= fields_named(line.cells).keys()


def _take_header(path: Path, lines: list[Line], files: AudioFiles) -> tuple[list[str], list[Line]]:
    """The header's cells, if there is one, and the lines below it and below any title."""
    titles = 0
    header: list[str] = []
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        if _names_audio(line.cells, files):
            break
        if _is_header(line):
            titles, header = index, line.cells
            break
        if titles == index and _filled(line) == 1:
            titles += 1
    for line in lines[:titles]:
        logger.info(f"{path}, line {line.number} is taken for a title: {line.cells[0][:60]!r}")
    return header, [line for line in lines[titles:] if line.cells != header]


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


def _infer_roles(path: Path, lines: list[Line], separator: str, files: AudioFiles) -> list[str]:
    clips = [line for line in sample_of(lines) if any(map(files.has, line.cells))] or lines
    if all(_PHONEMISED.fullmatch(separator.join(line.cells)) for line in clips):
        logger.info(f"{path} has Style-Bert-VITS2's phones and tones; they are made anew.")
        return ["audio", "speaker", "language", "text", "skip", "skip", "skip"]
    widths = Counter(max(2, _filled(line)) for line in clips)
    # Commas in sentences add any number of cells, so there the narrowest usual line decides.
    usual_count = max(widths.values()) / (4 if separator in ",;" else 1)
    width = min(width for width, count in widths.items() if count >= usual_count)
    # From the first clip on, since a header with unknown names would blur the columns.
    typical = [
        line for line in lines if max(2, _filled(line)) == width and line.number >= clips[0].number
    ]
    roles = infer_columns([[*line.cells, ""][:width] for line in typical], files.has)
    if roles is None:
        number, cells = typical[0]
        raise UserError(
            f"{path}: cannot tell what its {width} columns hold. Line {number} is "
            f"{separator.join(cells)[:100]!r}.\nName them in dataset_params.columns, such as "
            "[audio, speaker, text] or [audio, text, normalised], with skip for any to ignore."
        )
    return roles


def _row(
    line: Line, roles: list[str], separator: str, has_header: bool, files: AudioFiles, path: Path
) -> Row | Rejection:
    """Makes a row of a line. Surplus cells are taken for a text that holds the separator."""
    number, cells = line
    if roles[-1] in ("text", "normalised") or not has_header:
        cells = cells[: max(_filled(line), len(roles))]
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
    return make_row(fields, files, path, number, doubts=doubts)
