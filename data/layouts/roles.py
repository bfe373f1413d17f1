"""Gives each column of a list its field: by the header, by its content, or not at all."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from data.layouts.audio_files import AudioFiles, is_audio
from data.layouts.cells import Line, sample_of
from data.layouts.columns import Column, audio_column, infer_columns, look_like_times
from data.layouts.fields import fields_named, plain_name
from utils.console import logger
from utils.errors import UserError

_MAX_TITLE_LINES = 20
# A line of Style-Bert-VITS2's train.list.
_PHONEMISED = re.compile(r"[^|]+\|[^|]*\|(ZH|JP|EN)\|[^|]*\|_ [^|]+\|[\d ]+\|[\d ]+")
# Columns of prose that nobody spoke.
_REMARKS = re.compile(r"(note|comment|remark|description|title|translation)s?")


def names_audio(cells: list[str], files: AudioFiles) -> bool:
    """Numbers do not count: they may be speakers, even where `1.wav` exists."""
    return any(files.has(cell) for cell in cells if not cell.strip().isdigit())


def is_header(line: Line) -> bool:
    return {"audio", "text"} <= fields_named(line.cells).keys()


def _is_partial_header(line: Line) -> bool:
    """Whether the line has a field's name, and nothing that a clip with missing audio would."""
    is_clip = any(is_audio(cell) or cell.endswith((".", "!", "?")) for cell in line.cells)
    return (
        line.filled > 1
        and not is_clip
        and bool({"audio", "text"} & fields_named(line.cells).keys())
    )


def take_header(path: Path, lines: list[Line], files: AudioFiles) -> tuple[list[str], list[Line]]:
    """The header's cells, if there is one, and the lines below it and below any title."""
    titles = 0
    header: list[str] = []
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        if names_audio(line.cells, files):
            break
        if is_header(line):
            titles, header = index, line.cells
            break
        if titles == index and line.filled == 1:
            titles += 1
        elif titles == index and _is_partial_header(line):
            header = line.cells
    for line in lines[:titles]:
        logger.info(f"{path}, line {line.number} is taken for a title: {line.cells[0][:60]!r}")
    return header, [line for line in lines[titles:] if line.cells != header]


def roles_of(
    path: Path,
    header: list[str],
    lines: list[Line],
    separator: str,
    files: AudioFiles,
    needs_text: bool,
) -> list[str]:
    """A field or `skip` for each column. Unless it `needs_text`, there may be no text column."""
    named = {index: field for field, index in fields_named(header).items()}
    if {"audio", "text"} <= set(named.values()):
        return [named.get(index, "skip") for index in range(len(header))]
    clips = [line for line in sample_of(lines) if any(map(files.has, line.cells))] or lines
    if all(_PHONEMISED.fullmatch(separator.join(line.cells)) for line in clips):
        logger.info(f"{path} has Style-Bert-VITS2's phones and tones; they are made anew.")
        return ["audio", "speaker", "language", "text", "skip", "skip", "skip"]

    typical = _typical_lines(lines, clips, separator)
    width = max(2, len(header), typical[0].filled)
    columns = _columns_of(typical, width)
    example = f"Line {typical[0].number} is {separator.join(typical[0].cells)[:100]!r}."
    named |= {i: "skip" for i, name in enumerate(header) if _REMARKS.fullmatch(plain_name(name))}
    audio = audio_column(columns, files.has)
    # The content has the last word on the audio: `id` may only number the rows.
    named = {index: "skip" if field == "audio" else field for index, field in named.items()}

    unnamed = (index for index in range(width) if index != audio and index not in named)
    for first, second in pairwise(unnamed):
        if look_like_times(columns[first], columns[second], columns[audio]):
            raise UserError(
                f"{path}: columns {first + 1} and {second + 1} look like times. {example}\n"
                "Name them in a header or in dataset_params.columns, such as [audio, start, end, "
                "text] or [audio, start, duration, text], with skip for any to ignore."
            )
    if roles := infer_columns(columns, audio, named):
        return roles
    if not needs_text:
        return ["audio" if index == audio else named.get(index, "skip") for index in range(width)]
    if header and "text" not in named.values():
        raise UserError(
            f"{path} has no text column: its header is {separator.join(header)[:100]!r}.\n"
            "Add the transcripts in a column called text. If they are there, rename that column, "
            "or name the columns in dataset_params.columns, such as [audio, speaker, text]."
        )
    raise UserError(
        f"{path}: cannot tell what its {width} columns hold. {example}\nName them in "
        "dataset_params.columns, such as [audio, speaker, text] or [audio, text, normalised], "
        "with skip for any to ignore."
    )


def _typical_lines(lines: list[Line], clips: list[Line], separator: str) -> list[Line]:
    """The lines that have the usual number of cells. `clips` are some that name an audio file."""
    widths = Counter(max(2, line.filled) for line in clips)
    # Commas in sentences add any number of cells, so there the narrowest usual line decides.
    usual_count = max(widths.values()) / (4 if separator in ",;" else 1)
    width = min(width for width, count in widths.items() if count >= usual_count)
    # From the first clip on, since a header with unknown names would blur the columns.
    first = clips[0].number
    return [line for line in lines if max(2, line.filled) == width and line.number >= first]


def _columns_of(lines: list[Line], width: int) -> list[Column]:
    return [
        [cells[index].strip() if index < len(cells) else "" for _, cells in lines]
        for index in range(width)
    ]
