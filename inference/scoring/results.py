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
_COLUMNS = {  # each score's heading and format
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


def _table_cells(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, and a row for each result."""
    names = [name for name in _COLUMNS if any(name in result.scores for result in results)]
    rows = [["", *(_COLUMNS[name][0] for name in names)]]
    for result in results:
        scores = [_format_score(name, result.scores.get(name)) for name in names]
        rows.append([result.name, *scores])
    return rows


def format_table(results: Sequence[Result]) -> str:
    rows = _table_cells(results)
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(name_width), *map(str.rjust, row, widths)] for name, *row in rows)
    return "\n".join("  ".join(line) for line in lines)


def write_json(
    path: Path, clips: Sequence[Clip], results: Sequence[Result], method: Mapping[str, Any]
) -> None:
    """Writes every score. The first of `results` is that of the recordings themselves."""

    def record(result: Result) -> dict[str, Any]:
        clip_records = [
            {"id": clip.row.id, "text": clip.row.spoken, "heard": reading.heard}
            | _json_scores(reading.scores)
            for clip, reading in zip(clips, result.readings, strict=True)
        ]
        return {"name": result.name, **_json_scores(result.scores), "clips": clip_records}

    recordings, *models = map(record, results)
    content = {"format_version": FORMAT_VERSION, **method}
    content |= {"recordings": recordings, "models": models}
    write_text(path, json.dumps(content, ensure_ascii=False, indent=2) + "\n")


def write_page(path: Path, title: str, clips: Sequence[Clip], results: Sequence[Result]) -> None:
    """Writes one HTML file with the audio inside it, so that it can be moved and sent."""
    source = Path(__file__).with_name("results.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    values = {"title": title, "rows": _table_cells(results), "clips": clips, "results": results}
    write_pieces(path, template.generate(values, embedded=_audio_data_url))


def _format_score(name: str, value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else _COLUMNS[name][1].format(value)


def _json_scores(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _audio_data_url(reading: Reading) -> str:
    file = io.BytesIO()
    soundfile.write(file, reading.audio.clip(-1, 1), reading.sample_rate, format="FLAC")
    return "data:audio/flac;base64," + base64.b64encode(file.getvalue()).decode()
