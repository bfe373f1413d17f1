"""Rows for a model that reads no text: none needs a transcript, and long ones are divided."""

import math
from itertools import pairwise
from pathlib import Path

from data.audio.streaming import decoded_seconds
from data.cache import Entry, FeatureCache, Features
from data.code_digest import code_digest
from data.features import AudioFeatures
from data.rows import TEXT_FAULTS, Rejection, Row, kind_of
from utils.console import logger
from utils.errors import counted

# An epoch takes one segment from each clip, so pieces should be about as long as other clips.
_PIECE_SECONDS = 10.0


def without_need_of_text(rows: list[Row | Rejection]) -> list[Row | Rejection]:
    """Restores rows that were rejected for their text. If any then lacks a speaker, all do."""

    def restored(row: Row | Rejection) -> Row | Rejection:
        if isinstance(row, Row):
            doubts = tuple(doubt for doubt in row.doubts if "text" not in kind_of(doubt))
            return row._replace(doubts=doubts)
        if row.row is None or kind_of(row.reason) not in TEXT_FAULTS:
            return row
        is_bare_audio = row.source == row.row.audio  # whose folders need not be speakers
        return row.row._replace(speaker="") if is_bare_audio else row.row

    rows = list(map(restored, rows))
    if all(row.speaker for row in rows if isinstance(row, Row)):
        return rows
    return [row._replace(speaker="") if isinstance(row, Row) else row for row in rows]


def divided(
    rows: list[Row | Rejection], audio: AudioFeatures, cache: Path
) -> list[Row | Rejection]:
    """Divides each row that is too long into equal pieces, named `<id>_0001` and so on."""
    usable = [row for row in rows if isinstance(row, Row)]
    outcomes = FeatureCache(cache, "audio", audio.depends_on).fill(usable, audio)
    too_long = [
        row
        for row, outcome in zip(usable, outcomes, strict=True)
        if not isinstance(outcome, Entry) and kind_of(str(outcome)) == "too long"
    ]
    lengths = FeatureCache(cache, "length", {"code": code_digest(_length)}).fill(too_long, _length)
    longest = min(_PIECE_SECONDS, 0.99 * audio.settings.max_seconds)
    pieces: dict[Row | Rejection, list[Row]] = {
        row: _pieces(row, length.facts["seconds"], longest)
        for row, length in zip(too_long, lengths, strict=True)
        if isinstance(length, Entry)
    }
    if pieces:
        total = sum(map(len, pieces.values()))
        logger.info(f"Divided {counted(len(pieces), 'long recording')} into {total:,} clips.")
    return [piece for row in rows for piece in pieces.get(row, [row])]


def _length(row: Row) -> Features:
    return Features({"seconds": decoded_seconds(row.audio)})


def _pieces(row: Row, file_seconds: float, longest: float) -> list[Row]:
    start, end = row.span or (0.0, None)
    seconds = min(end or math.inf, file_seconds) - start
    count = math.ceil(seconds / longest)
    edges = [round(start + seconds * index / count, 6) for index in range(count + 1)]
    return [
        row._replace(id=f"{row.id}_{number:04}", text="", normalised=None, span=span)
        for number, span in enumerate(pairwise(edges), start=1)
    ]
