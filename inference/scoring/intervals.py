"""How far a score, or the difference of two, depends on which sentences were chosen.

The sentences are drawn again with replacement (a bootstrap), and for a difference both systems
get the same draws. Three things keep the coverage near 95% on the few sentences that people have:
the level is widened as Student's t widens it (Hesterberg, arXiv 1411.5279), the draws are centred
on the score, and sentences that a judge has heard together are drawn together.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
# With fewer independent sentences or blocks, not even their whole range is a 95% interval.
MIN_UNITS = 6

_DRAWS = 4000
_DRAWN_AT_ONCE = 500
_WINDOWS_PER_BLOCK = 2

Interval = tuple[float, float]
# From `(draws, sentences)`, which says how often each sentence counts, to `(draws,)` scores.
Statistic = Callable[[np.ndarray], np.ndarray]


class Measure(NamedTuple):
    """A score over some sentences, with what it takes to compute it for a draw of them."""

    value: float
    statistic: Statistic
    # `(sentences,)`: for a judge that hears windows of joined audio, the windows that each fills.
    # Infinity makes each sentence a block of its own.
    windows: np.ndarray

    @classmethod
    def of(cls, statistic: Statistic, sentences: int) -> "Measure":
        """For a score to which each sentence contributes by itself."""
        value = float(statistic(np.ones((1, sentences)))[0])
        return cls(value, statistic, np.full(sentences, np.inf))


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Measure:
    """The ratio of two sums, such as errors over words. A sentence with a NaN is left out."""
    is_known = np.isfinite(numerators)
    parts = np.where(is_known, [numerators, denominators], 0.0)

    def statistic(counts: np.ndarray) -> np.ndarray:
        numerator, denominator = parts @ counts.T
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(numerator / denominator)

    return Measure.of(statistic, len(numerators))


def mean(values: Sequence[float]) -> Measure:
    return ratio(values, [1.0] * len(values))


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
    """`first` minus `second`, which were measured on the same sentences."""

    def statistic(counts: np.ndarray) -> np.ndarray:
        return np.asarray(first.statistic(counts) - second.statistic(counts))

    return Measure(first.value - second.value, statistic, np.minimum(first.windows, second.windows))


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
        confidence_level=_widened_level(blocks),
        method="percentile",
        rng=np.random.default_rng(0),  # so that the same scores always get the same interval
    )
    low, high = result.confidence_interval
    if math.isclose(low, high, abs_tol=1e-12):
        return None
    bias = result.bootstrap_distribution.mean() - measure.value
    return float(low - bias), float(high - bias)


def has_enough_sentences(measure: Measure) -> bool:
    return bool(_blocks(measure.windows)[-1] + 1 >= MIN_UNITS)


def _widened_level(blocks: int) -> float:
    quantile = stats.t.ppf((1 + CONFIDENCE) / 2, blocks - 1) * math.sqrt(blocks / (blocks - 1))
    return float(2 * stats.norm.cdf(quantile) - 1)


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
