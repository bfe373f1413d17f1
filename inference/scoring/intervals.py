"""How far a score, or the difference of two, depends on which sentences were chosen.

The sentences are drawn again with replacement (a bootstrap), and for a difference both systems
get the same draws. Three things keep the coverage near 95% on the few sentences that people have:
the interval is widened as Student's t is (see Hesterberg, arXiv 1411.5279), the draws are centred
on the score, and sentences that a judge has heard together are drawn together.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
# With fewer independent sentences or blocks, not even their whole range is a 95% interval.
MIN_UNITS = 6

_DRAWS = 4000
_DRAWN_AT_ONCE = 500
_WINDOWS_PER_BLOCK = 2
_SHARED_WINDOWS = 0.5  # the part of a window that a block shares with its neighbours, on average

Interval = tuple[float, float]
# From `(draws, sentences)`, which says how often each sentence counts, to `(draws,)` scores.
Statistic = Callable[[np.ndarray], np.ndarray]


class Measure(NamedTuple):
    """A score over some sentences, with what it takes to compute it for a draw of them."""

    value: float
    statistic: Statistic
    # `(sentences,)`: how many windows each fills, for a judge that hears windows of joined audio.
    # Infinity makes a sentence a block of its own, and one that could not be measured has 0.
    windows: np.ndarray

    @classmethod
    def of(cls, statistic: Statistic, sentences: int) -> "Measure":
        """For a score to which each sentence contributes by itself."""
        value = float(statistic(np.ones((1, sentences)))[0])
        return cls(value, statistic, np.full(sentences, np.inf))


def values_of(measures: Mapping[str, Measure]) -> dict[str, float]:
    return {name: measure.value for name, measure in measures.items()}


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Measure:
    """The ratio of two sums, such as errors over words. A sentence with a NaN is left out."""
    is_known = np.isfinite(numerators)
    parts = np.where(is_known, [numerators, denominators], 0.0)

    def statistic(counts: np.ndarray) -> np.ndarray:
        numerator, denominator = parts @ counts.T
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(numerator / denominator)

    return Measure.of(statistic, len(numerators))._replace(windows=np.where(is_known, np.inf, 0))


def mean(values: Sequence[float]) -> Measure:
    return ratio(values, [1.0] * len(values))


def of_windows(overall: float, ratings: Sequence[float], windows: np.ndarray) -> Measure:
    """A mean over windows of joined audio. Each sentence has a rating, and its `windows`."""
    return Measure(overall, ratio(list(windows * ratings), list(windows)).statistic, windows)


def cosine_of_means(first: np.ndarray, second: np.ndarray, groups: Sequence[str]) -> Measure:
    """The cosine of each group's means in two `(sentences, channels)`, averaged over groups."""
    memberships = [np.array(groups) == group for group in dict.fromkeys(groups)]

    def statistic(counts: np.ndarray) -> np.ndarray:
        cosines = []
        for members in memberships:
            first_sum = counts[:, members] @ first[members]
            second_sum = counts[:, members] @ second[members]
            lengths = np.linalg.norm(first_sum, axis=1) * np.linalg.norm(second_sum, axis=1)
            cosines.append((first_sum * second_sum).sum(1) / np.where(lengths > 0, lengths, np.nan))
        return np.asarray(np.ma.masked_invalid(cosines).mean(0).filled(np.nan))

    return Measure.of(statistic, len(groups))


def difference(first: Measure, second: Measure) -> Measure:
    """`first` minus `second`, over the sentences on which both could be measured."""
    windows = np.minimum(first.windows, second.windows)
    is_shared = windows > 0

    def statistic(counts: np.ndarray) -> np.ndarray:
        return np.asarray(
            first.statistic(counts * is_shared) - second.statistic(counts * is_shared)
        )

    value = first.value - second.value
    if not is_shared.all():
        value = Measure.of(statistic, len(windows)).value
    return Measure(value, statistic, windows)


def interval_of(measure: Measure) -> Interval | None:
    """None if the sentences are too few, or if all score alike and so show no spread."""
    block_of_sentence = _blocks(measure.windows)
    blocks = int(block_of_sentence[-1]) + 1
    if blocks < MIN_UNITS or not math.isfinite(measure.value):
        return None

    def score_of_draws(drawn_blocks: np.ndarray, axis: int = -1) -> np.ndarray:
        draws = np.atleast_2d(drawn_blocks).astype(int)
        counts = np.stack([np.bincount(draw, minlength=blocks) for draw in draws])
        scores = measure.statistic(counts[:, block_of_sentence].astype(float))
        # A draw may hold no sentence that could be measured.
        return np.where(np.isfinite(scores), scores, measure.value).reshape(drawn_blocks.shape[:-1])

    result = stats.bootstrap(
        [np.arange(blocks)],
        score_of_draws,
        n_resamples=_DRAWS,
        batch=_DRAWN_AT_ONCE,
        vectorized=True,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),  # so that the same scores always get the same interval
    )
    low, high = result.confidence_interval
    if math.isclose(low, high, abs_tol=1e-12):
        return None
    centre = result.bootstrap_distribution.mean()
    stretch = _stretch(np.bincount(block_of_sentence, measure.windows))
    below, above = stretch * float(centre - low), stretch * float(high - centre)
    return measure.value - below, measure.value + above


def has_enough_sentences(measure: Measure) -> bool:
    return bool(_blocks(measure.windows)[-1] + 1 >= MIN_UNITS)


def has_enough_nonzero(measure: Measure) -> bool:
    """Whether enough sentences, each taken alone, score anything but 0."""
    count = len(measure.windows)
    nonzero = 0
    for sentence in range(count):
        (score,) = measure.statistic(np.eye(1, count, sentence))
        if math.isfinite(score) and score != 0:
            nonzero += 1
        if nonzero == MIN_UNITS:
            return True
    return False


def _stretch(block_windows: np.ndarray) -> float:
    """By how much a bootstrap of blocks that fill these `(blocks,)` windows is too narrow."""
    blocks = len(block_windows)
    upper = (1 + CONFIDENCE) / 2
    for_an_estimated_spread = stats.t.ppf(upper, blocks - 1) / stats.norm.ppf(upper)
    seen_variance = (blocks - 1) / blocks
    # A window that lies across two blocks makes them alike, which hides some more of it.
    seen_variance *= 1 - _SHARED_WINDOWS / block_windows.mean()
    return float(for_an_estimated_spread / math.sqrt(seen_variance))


def _blocks(windows: np.ndarray) -> np.ndarray:
    """`(sentences,)` block numbers. Neighbours share a block until it fills a few windows."""
    numbers = []
    block = 0
    filled = 0.0
    for sentence_windows in windows:
        numbers.append(block)
        filled += sentence_windows
        if filled >= _WINDOWS_PER_BLOCK:
            block += 1
            filled = 0.0
    return np.minimum(numbers, max(0, block - 1))  # a short last block joins the one before
