"""How each score, interval and verdict is put into words."""

import math
from typing import NamedTuple

from inference.scoring.intervals import Interval
from inference.scoring.results import Comparison, Result


class ScoreFormat(NamedTuple):
    title: str
    decimals: int
    kind: str = "f"  # of Python's format specification


SCORE_FORMATS = {
    "word_error": ScoreFormat("Word error", 1, "%"),
    "character_error": ScoreFormat("Character error", 1, "%"),
    "similarity": ScoreFormat("Similarity", 3),
    "mel_cepstral_distortion": ScoreFormat("MCD (dB)", 2),
    "pitch_error": ScoreFormat("Pitch error (cents)", 0),
    "stoi": ScoreFormat("STOI", 3),
    "pesq": ScoreFormat("PESQ", 2),
    "mel_distance": ScoreFormat("Mel distance", 3),
    "mos": ScoreFormat("Distill-MOS", 2),
    "enjoyment": ScoreFormat("Enjoyment", 2),
    "real_time_factor": ScoreFormat("Real-time factor", 3),
}


def score_text(score: str, value: float | None, is_difference: bool = False) -> str:
    """A difference is smaller than its scores, so it gets a further decimal, and its sign."""
    if value is None or math.isnan(value):
        return "-"
    _, decimals, kind = SCORE_FORMATS[score]
    return f"{value:+.{decimals + 1}{kind}}" if is_difference else f"{value:.{decimals}{kind}}"


def interval_text(score: str, interval: Interval | None, is_difference: bool = False) -> str:
    return " to ".join(score_text(score, end, is_difference) for end in interval or ())


def difference_cells(comparison: Comparison) -> list[list[str]]:
    """A row of headings, and a row for each score."""
    verdicts = {
        "better": f"{comparison.first.name} is better",
        "worse": f"{comparison.second.name} is better",
        "same": "the same in every sentence",
        "too close": "too close to tell with these sentences",
        "too few": "too few sentences to tell",
    }
    rows = [["", "Difference", "95% interval", "Verdict"]]
    for score, (value, interval, verdict) in comparison.differences.items():
        figure = score_text(score, value, is_difference=True)
        bounds = interval_text(score, interval, is_difference=True) or "-"
        rows.append([SCORE_FORMATS[score].title, figure, bounds, verdicts[verdict]])
    return rows


def training_text(result: Result) -> str:
    if result.step is None:
        return "no step is known"
    if result.history is None or result.history.seconds is None:
        return f"step {result.step:,}"
    return f"step {result.step:,}, after {duration_text(result.history.seconds)} of training"


def duration_text(seconds: float) -> str:
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def contrast_lines(comparison: Comparison) -> list[str]:
    """What differs between the two, beside their scores and the lines of their code."""
    sides = comparison.first, comparison.second
    lines = [f"{result.name}: {training_text(result)}" for result in sides]
    contrast = comparison.contrast
    if contrast is None:
        others = " and ".join(result.name for result in sides if result.history is None)
        return [*lines, f"Settings and code are not compared, since no run is known for {others}."]
    for title, pairs in {"Settings": contrast.settings, "Versions": contrast.versions}.items():
        lines.append(f"{title} that differ:" + ("" if pairs else " none"))
        lines += [f"  {key}: {first} against {second}" for key, (first, second) in pairs.items()]
    for result in sides:
        if result.history and result.history.settings_step != result.step:
            lines.append(f"{result.name} has no checkpoint, so its settings are a later step's.")
    if contrast.code is None:
        return [*lines, "The code is not compared, since a run has no record of it."]
    for result in sides:
        if result.history and (changes := result.history.code_changes):
            steps = ", ".join(f"{step:,}" for step in changes)
            lines.append(f"{result.name} changed its code at step {steps}. Its last is compared.")
    return [*lines, f"Code that differs: {', '.join(contrast.code) or 'none'}"]
