"""Scores as JSON, with all that it takes to measure them again."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data.text import espeak
from inference.scoring.evaluation import Report
from inference.scoring.intervals import CONFIDENCE
from inference.scoring.results import Comparison, Result
from utils.files import write_pieces
from utils.private_paths import values_without_home
from utils.versions import versions_with

FORMAT_VERSION = 3


def report_record(report: Report) -> dict[str, Any]:
    recognising = report.judges.get("word_error") or report.judges.get("character_error") or {}
    return {
        "format_version": FORMAT_VERSION,
        "corpus": str(report.material.source),
        "recogniser": recognising.get("model"),
        "seed": report.seed,
        "confidence": CONFIDENCE,
        "recordings": report.recordings and _row_record(report.recordings, report),
        "models": [_row_record(result, report) for result in report.results],
        "comparisons": list(map(_comparison_record, report.comparisons)),
    }


def write_json(path: Path, report: Report) -> None:
    content = values_without_home(report_record(report))
    write_pieces(path, [json.dumps(content, ensure_ascii=False, indent=2), "\n"])


def _row_record(result: Result, report: Report) -> dict[str, Any]:
    """Each row stands alone, so that rows of several files can be put together."""
    history = result.history
    return {
        "name": result.name,
        "step": result.step,
        **_finite(result.scores),
        "intervals": dict(result.intervals),
        "settings": {"seed": report.seed, **result.settings},
        "judges": {
            score: judge for score, judge in report.judges.items() if score in result.scores
        },
        "versions": versions_with(espeak.version()),
        "weights": result.weights,
        "training": history
        and {
            "seconds": history.seconds,
            "config": history.settings,
            "config_step": history.settings_step,
            "versions": history.code and history.code.versions,
        },
        "clips": [
            {"id": sentence.id, "text": sentence.text, "heard": outcome.heard}
            | _finite(outcome.scores)
            | ({"failure": outcome.failure} if outcome.failure else {})
            for sentence, outcome in zip(report.material.sentences, result.clips, strict=True)
        ],
    }


def _comparison_record(comparison: Comparison) -> dict[str, Any]:
    contrast = comparison.contrast
    return {
        "first": comparison.first.name,
        "second": comparison.second.name,
        "differences": {
            score: difference._asdict() | _finite({"value": difference.value})
            for score, difference in comparison.differences.items()
        },
        "settings": contrast and {key: list(pair) for key, pair in contrast.settings.items()},
        "versions": contrast and {key: list(pair) for key, pair in contrast.versions.items()},
        "code": contrast and contrast.code,
    }


def _finite(scores: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in scores.items()}
