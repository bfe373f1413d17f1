"""Reads the times with which a list cuts its clips from longer recordings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from data.audio.decoding import open_audio
from data.layouts.cells import sample_of
from data.rows import Rejection, Row, Span, UnusableClipError

# How many of each unit make a second.
_UNITS = (
    dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0)
    | dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 1000.0)
    | dict.fromkeys(("min", "mins", "minutes"), 1 / 60)
)
_MEANINGS = (
    dict.fromkeys(("start", "begin", "onset", "offset", "from", "tmin", "xmin"), "start")
    | dict.fromkeys(("end", "stop", "to", "tmax", "xmax"), "end")
    | dict.fromkeys(("duration", "dur"), "duration")
    | {"length": "length"}
)
# A column's name without case, spaces or underscores, as in `segmentstarttimems`.
_NAME = re.compile(
    rf"(?:audio|clip|seg|segment|utt|utterance|time|t)?(?P<word>{'|'.join(_MEANINGS)})"
    rf"(?:time|timestamp|at|offset|pos)?(?:in)?(?P<unit>{'|'.join(_UNITS)}|samples?|frames?)"
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d+)?)")
_NUMBER = re.compile(rf"(-?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?) ?({'|'.join(_UNITS)})")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_GROUPED_DECIMAL = re.compile(r"\d{1,3}([ .,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # as in 1.200,5
# A blank, or the date of a recording session.
_NO_TIME = re.compile(r"|-|nan?|n/a|null|none|\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}.*")
_MAX_NUMBER = 1e12
_ROUNDING_SECONDS = 0.1
_PADDING_SECONDS = 0.6  # tools that cut clips leave some silence around them


class _Time(NamedTuple):
    name: str
    word: str  # one of `_MEANINGS`
    unit: str
    cell: str


def names_a_time(plain_name: str) -> bool:
    return _NAME.fullmatch(plain_name) is not None


def span_of(fields: Mapping[str, str], audio: Path) -> Span | None:
    """The part of `audio` that a row's times select. A duration alone only describes the file."""
    times = _times_by_meaning(fields)
    if not (times["start"] or times["end"]):
        return None
    # Beside an end or a duration, a `length` may well be that of the text.
    durations = times["duration"] or ([] if times["end"] else times["length"])
    start = _agreed({time: _seconds(time, audio) for time in times["start"]})
    if start is None:
        raise UnusableClipError("bad segment: it has an end, but no start")
    # Kaldi writes -1 for the end of the recording.
    ends = {time: _seconds(time, audio) for time in times["end"] if not _is_minus_one(time)}
    ends |= {time: start + _seconds(time, audio) for time in durations if not _is_minus_one(time)}
    end = _agreed(ends)
    if start < 0 or (end is not None and end <= start):
        raise UnusableClipError(f"bad segment: from {start} to {end} s")
    return start, end


def seconds_in(cell: str) -> float | None:
    """Reads `62.5`, `62,5`, `62500 ms` or `00:01:02.500`. None if the cell is no time."""
    cell = unicodedata.normalize("NFKC", cell).strip().lower()
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    if grouped := _GROUPED_DECIMAL.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    if number := _NUMBER.fullmatch(cell):
        value = float(number[1].replace(",", "."))
        return value / _UNITS[number[2]] if abs(value) < _MAX_NUMBER else None
    return None


def _times_by_meaning(fields: Mapping[str, str]) -> dict[str, list[_Time]]:
    names = filter(None, map(_NAME.fullmatch, fields))
    times = [_Time(name[0], name["word"], name["unit"], fields[name[0]].lower()) for name in names]
    # To a phonetician, the offset that follows an onset is an end.
    has_onset = any(time.word == "onset" for time in times)
    by_meaning: dict[str, list[_Time]] = {meaning: [] for meaning in _MEANINGS.values()}
    for time in times:
        names_a_person = time.word in ("from", "to") and time.cell[:1].isalpha()
        if not (names_a_person or _NO_TIME.fullmatch(time.cell)):
            meaning = "end" if has_onset and time.word == "offset" else _MEANINGS[time.word]
            by_meaning[meaning].append(time)
    return by_meaning


def _is_minus_one(time: _Time) -> bool:
    return seconds_in(time.cell) == -1


def _seconds(time: _Time, audio: Path) -> float:
    if time.unit.startswith("frame"):
        raise UnusableClipError(
            f"bad segment: {time.name} counts frames, which have no fixed length; give seconds"
        )
    if time.unit.startswith("sample"):
        with open_audio(audio) as file:
            per_second = float(file.sample_rate)
    else:
        per_second = _UNITS[time.unit]
    # Nobody gives a thousandth of a millisecond, so in small units `1,500` is a whole number.
    is_grouped = per_second > 1 and _THOUSANDS.fullmatch(time.cell)
    value = seconds_in(time.cell.replace(",", "") if is_grouped else time.cell)
    if value is None:
        raise UnusableClipError(
            f"bad segment: {time.name} is {time.cell[:40]!r}; write a time as 62.5 or 00:01:02.5"
        )
    has_its_unit = ":" in time.cell or time.cell[-1].isalpha()
    return value if has_its_unit else value / per_second


def _agreed(seconds: Mapping[_Time, float]) -> float | None:
    """The first of several statements of one moment, if the others agree with it."""
    values = list(seconds.values())
    if values and max(values) - min(values) > _ROUNDING_SECONDS:
        stated = " and ".join(f"{time.name} {time.cell}" for time in seconds)
        raise UnusableClipError(f"bad segment: {stated} disagree; remove the one that is wrong")
    return round(values[0], 6) if values else None


def without_times_of_origin(rows: list[Row | Rejection]) -> list[Row | Rejection]:
    """Drops the times if the clips are cut already, so that they only say where each came from."""
    readable = [row if isinstance(row, Row) else row.row for row in rows]
    uses = Counter(row.audio for row in readable if row and row.span)
    alone = [row for row in readable if row and row.span and row.span[0] and uses[row.audio] == 1]
    sample = sample_of(alone)
    if 2 * sum(map(_is_cut_already, sample)) <= len(sample):
        return rows

    def whole(row: Row) -> Row:
        return row._replace(id=row.audio.stem, span=None) if uses[row.audio] == 1 else row

    return [
        whole(row) if isinstance(row, Row) else replace(row, row=row.row and whole(row.row))
        for row in rows
    ]


def _is_cut_already(row: Row) -> bool:
    """Whether the file is as long as its span, yet ends before it, in any unit that is usual."""
    start, end = row.span or (0.0, None)
    try:
        with open_audio(row.audio) as file:
            seconds = file.stated_seconds or 0.0
            usual_units = (1, 1000, file.sample_rate)
    except UnusableClipError:  # decoding will reject the clip, and say why
        return False
    return end is not None and any(
        abs((end - start) / per_second - seconds) <= _PADDING_SECONDS
        and end / per_second > seconds + _ROUNDING_SECONDS
        for per_second in usual_units
    )
