"""Scores and comparisons as text for a terminal."""

from collections.abc import Iterator, Sequence

from inference.scoring.evaluation import Report
from inference.scoring.reports.figures import (
    SCORE_FORMATS,
    contrast_lines,
    difference_cells,
    interval_text,
    score_text,
)
from inference.scoring.results import Comparison, Result
from utils.errors import counted

_MAX_DIFF_LINES = 40


def report_text(report: Report) -> str:
    rows = score_cells(report.rows)
    parts = [_aligned(rows)]
    if len(rows) == len(report.rows) + 1:
        parts[0] += "\nThese sentences are too few, or score too much alike, for any interval."
    count = len(report.material.sentences)
    parts += ["\n".join(_comparison_lines(comparison, count)) for comparison in report.comparisons]
    verdicts = {
        difference.verdict
        for comparison in report.comparisons
        for difference in comparison.differences.values()
    }
    if "too few" in verdicts:
        parts.append("For more sentences, give a CORPUS, a text file, or the word hard.")
    if report.comparisons:
        parts.append("The intervals cover the choice of sentences, and not the training seed.")
    return "\n\n".join(parts)


def score_cells(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, and for each result a row of scores and any row of intervals."""
    scores = [name for name in SCORE_FORMATS if any(name in result.measures for result in results)]
    rows = [["", "Step", *(SCORE_FORMATS[name].title for name in scores)]]
    for result in results:
        step = "-" if result.step is None else str(result.step)
        rows.append(
            [result.name, step, *(score_text(name, result.scores.get(name)) for name in scores)]
        )
        intervals = [interval_text(name, result.intervals.get(name)) for name in scores]
        if any(intervals):
            rows.append(["  95% interval", "", *intervals])
    if all(result.step is None for result in results):
        return [[name, *cells] for name, _, *cells in rows]
    return rows


def _comparison_lines(comparison: Comparison, sentences: int) -> Iterator[str]:
    names = f"{comparison.first.name} minus {comparison.second.name}"
    yield f"{names}, on {counted(sentences, 'sentence')}"
    if comparison.differences:
        rows = difference_cells(comparison)
        figures = _aligned([row[:-1] for row in rows]).split("\n")
        width = max(map(len, figures))
        yield from (f"{line:{width}}  {row[-1]}" for line, row in zip(figures, rows, strict=True))
    yield from contrast_lines(comparison)
    code = comparison.contrast and comparison.contrast.code
    diff = "".join(code.values()).splitlines() if code else []
    yield from (f"  {line}" for line in diff[:_MAX_DIFF_LINES])
    if len(diff) > _MAX_DIFF_LINES:
        yield f"  and {counted(len(diff) - _MAX_DIFF_LINES, 'line')} more, in --json and --page"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(name_width), *map(str.rjust, row, widths)] for name, *row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
