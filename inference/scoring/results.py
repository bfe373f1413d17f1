"""Scores as a table, as JSON, and as a page on which the readings can be heard side by side."""

import base64
import json
import math
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import soundfile

from data.clips import Clip
from inference.scoring.scorer import Reading
from utils.files import write_pieces, written_aside
from utils.private_paths import values_without_home, without_home

FORMAT_VERSION = 2
SCORE_FORMATS = {  # each one's heading and format
    "step": ("Step", "{}"),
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


class ClipResult(NamedTuple):
    """What is kept of a reading. Its audio waits on disk, so that memory does not fill."""

    scores: Mapping[str, float]
    heard: str | None
    failure: str | None
    audio_file: Path | None


class Result(NamedTuple):
    name: str
    step: int | None
    scores: Mapping[str, float]
    clips: Sequence[ClipResult]


def clip_results(readings: Sequence[Reading], audio_folder: Path | None) -> list[ClipResult]:
    """With an `audio_folder`, the audio is kept there for a page. Otherwise it is dropped."""
    results = []
    for reading in readings:
        audio_file = _write_flac(reading, audio_folder) if audio_folder else None
        results.append(ClipResult(reading.scores, reading.heard, reading.failure, audio_file))
    return results


def _write_flac(reading: Reading, folder: Path) -> Path:
    path = folder / f"{uuid.uuid4()}.flac"
    with written_aside(path, durable=False) as aside:
        soundfile.write(aside, reading.audio.clip(-1, 1), reading.sample_rate, format="FLAC")
    return path


def _table_cells(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, and a row for each result."""
    figures = [{"step": result.step, **result.scores} for result in results]
    names = [name for name in SCORE_FORMATS if any(row.get(name) is not None for row in figures)]
    rows = [["", *(SCORE_FORMATS[name][0] for name in names)]]
    for result, row in zip(results, figures, strict=True):
        rows.append([result.name, *(_format_score(name, row.get(name)) for name in names)])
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
            {"id": clip.row.id, "text": clip.row.spoken, "heard": outcome.heard}
            | _json_scores(outcome.scores)
            | ({"failure": outcome.failure} if outcome.failure else {})
            for clip, outcome in zip(clips, result.clips, strict=True)
        ]
        identity = {"name": result.name, "step": result.step}
        return {**identity, **_json_scores(result.scores), "clips": clip_records}

    recordings, *models = map(record, results)
    content = {"format_version": FORMAT_VERSION, **method}
    content |= {"recordings": recordings, "models": models}
    write_pieces(
        path, [json.dumps(values_without_home(content), ensure_ascii=False, indent=2), "\n"]
    )


def write_page(path: Path, corpus: Path, clips: Sequence[Clip], results: Sequence[Result]) -> None:
    """Writes one HTML file with the audio inside it, so that it can be moved and sent."""
    source = Path(__file__).with_name("results.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    results = [result._replace(name=without_home(result.name)) for result in results]
    title = Path(without_home(str(corpus))).name
    values = {"title": title, "rows": _table_cells(results), "clips": clips, "results": results}
    write_pieces(path, template.generate(values, embedded=_audio_data_url, shareable=without_home))


def _format_score(name: str, value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else SCORE_FORMATS[name][1].format(value)


def _json_scores(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}


def _audio_data_url(flac_file: Path) -> str:
    return "data:audio/flac;base64," + base64.b64encode(flac_file.read_bytes()).decode()
