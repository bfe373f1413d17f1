"""How each score, interval and verdict is put into words."""

import math

from inference.scoring.intervals import Interval
from inference.scoring.results import Comparison, Result

SCORE_FORMATS = {  # each one's heading and format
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


def score_text(score: str, value: float | None, is_signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return "-"
    layout = SCORE_FORMATS[score][1]
    return (layout.replace(":", ":+") if is_signed else layout).format(value)


def interval_text(score: str, interval: Interval | None, is_signed: bool = False) -> str:
    return " to ".join(score_text(score, end, is_signed) for end in interval or ())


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
        figures = score_text(score, value, True), interval_text(score, interval, True) or "-"
        rows.append([SCORE_FORMATS[score][0], *figures, verdicts[verdict]])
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
