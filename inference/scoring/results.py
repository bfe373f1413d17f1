"""Scores as a table, as JSON, and as a page on which the readings can be heard side by side."""

import base64
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import soundfile

from data.clips import Clip
from inference.scoring.scorer import Reading
from utils.files import write_pieces, write_text

FORMAT_VERSION = 1
_HEADINGS = {
    "word_error": ("Word error", "{:.1%}"),
    "character_error": ("Character error", "{:.1%}"),
    "similarity": ("Similarity", "{:.3f}"),
    "mel_cepstral_distortion": ("MCD (dB)", "{:.2f}"),
    "pitch_error": ("Pitch error (cents)", "{:.0f}"),
    "stoi": ("STOI", "{:.3f}"),
    "pesq": ("PESQ", "{:.2f}"),
    "mel_distance": ("Mel distance", "{:.3f}"),
    "mos": ("Distill-MOS", "{:.2f}"),
    "enjoyment": ("Enjoyment", "{:.2f}"),
    "real_time_factor": ("Real-time factor", "{:.3f}"),
}


class Result(NamedTuple):
    name: str
    readings: Sequence[Reading]
    scores: Mapping[str, float]


def cells(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, and a row for each result."""
    names = [name for name in _HEADINGS if any(name in result.scores for result in results)]
    rows = [[result.name, *(_shown(n, result.scores.get(n)) for n in names)] for result in results]
    return [["", *(_HEADINGS[name][0] for name in names)], *rows]


def table(results: Sequence[Result]) -> str:
    rows = cells(results)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, row, widths)] for name, *row in rows)
    return "\n".join("  ".join(line) for line in lines)


def write_json(
    path: Path, clips: Sequence[Clip], results: Sequence[Result], method: Mapping[str, Any]
) -> None:
    """`results` begins with the recordings'."""

    def record(result: Result) -> dict[str, Any]:
        each = [
            {"id": clip.row.id, "text": clip.row.spoken, "heard": r.heard, **_finite(r.scores)}
            for clip, r in zip(clips, result.readings, strict=True)
        ]
        return {"name": result.name, **_finite(result.scores), "clips": each}

    recordings, *models = map(record, results)
    content = {
        "format_version": FORMAT_VERSION,
        **method,
        "recordings": recordings,
        "models": models,
    }
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def write_page(path: Path, title: str, clips: Sequence[Clip], results: Sequence[Result]) -> None:
    """One file with the audio inside it, so that it can be moved and sent."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(
        Path(__file__).with_name("results.html.jinja").read_text(encoding="utf-8")
    )
    pieces = template.generate(
        title=title, rows=cells(results), clips=clips, results=results, embedded=_embedded
    )
    write_pieces(path, pieces)


def _shown(name: str, value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else _HEADINGS[name][1].format(value)


def _finite(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _embedded(reading: Reading) -> str:
    file = io.BytesIO()
    soundfile.write(file, reading.audio.clip(-1, 1), reading.sample_rate, format="FLAC")
    return "data:audio/flac;base64," + base64.b64encode(file.getvalue()).decode()
