"""One HTML file with every reading inside it, so that it can be moved and sent."""

import base64
from pathlib import Path

import jinja2
import numpy as np

from inference.scoring.evaluation import Report
from inference.scoring.reports.figures import (
    SCORE_FORMATS,
    contrast_lines,
    difference_cells,
    score_text,
)
from inference.scoring.reports.table import score_cells
from inference.scoring.results import ClipResult
from utils.files import write_pieces
from utils.private_paths import without_home


def write_page(path: Path, report: Report) -> None:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_shareable
    )
    pieces = environment.from_string(source).generate(
        title=Path(without_home(str(report.material.source))).name,
        report=report,
        score_rows=score_cells(report.rows),
        order=largest_differences_first(report),
        difference_cells=difference_cells,
        contrast_lines=contrast_lines,
        scores_in_words=_scores_in_words,
        embedded=_audio_data_url,
    )
    write_pieces(path, pieces)


def largest_differences_first(report: Report) -> list[int]:
    """The sentences' numbers. Each score counts in units of its own spread over the sentences."""
    distances = np.zeros(len(report.material.sentences))
    for comparison in report.comparisons:
        for score in comparison.differences:
            sides = comparison.first.clips, comparison.second.clips
            values = np.ma.masked_invalid(
                [[clip.scores.get(score, np.nan) for clip in clips] for clips in sides]
            )
            if values.count() and values.std() > 0:
                distances += (np.abs(values[0] - values[1]) / values.std()).filled(0)
    return np.argsort(-distances, kind="stable").tolist()


def _shareable(value: object) -> object:
    is_text = isinstance(value, str) and not value.startswith("data:")
    return without_home(str(value)) if is_text else value


def _scores_in_words(clip: ClipResult) -> str:
    scores = (score for score in SCORE_FORMATS if score in clip.scores)
    return " · ".join(
        f"{SCORE_FORMATS[score].title} {score_text(score, clip.scores[score])}" for score in scores
    )


def _audio_data_url(flac_file: Path) -> str:
    return "data:audio/flac;base64," + base64.b64encode(flac_file.read_bytes()).decode()
