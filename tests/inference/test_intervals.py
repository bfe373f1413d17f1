"""The intervals' coverage, by simulation. Each rate is checked within three standard errors."""

import numpy as np
import pytest
from scipy import stats

from inference.scoring import intervals
from inference.scoring.intervals import Measure, cosine_of_means, interval_of, mean, ratio
from inference.scoring.judges import naturalness
from inference.scoring.results import paired_difference

TRIALS = 600


@pytest.fixture(autouse=True)
def _fewer_draws(monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 500)


def word_errors(random, sentences, readings=1, rate=0.06):
    """Sentences differ in length and in how hard they are, and most have no error."""
    words = random.integers(4, 20, sentences)
    difficulty = random.beta(0.8, 0.8 * (1 - rate) / rate, sentences)
    return [ratio(random.binomial(words, difficulty), words) for _ in range(readings)]


def distortions(random, sentences, readings=1):
    difficulty = random.normal(4, 0.6, sentences)
    return [mean(difficulty + random.gamma(4, 0.05, sentences)) for _ in range(readings)]


def similarities(random, sentences, readings=1):
    def embeddings(centre):
        return centre + content + random.normal(0, 0.07, content.shape)

    content = random.normal(0, 0.05, (sentences, 32))
    speaker, voice = np.eye(32)[0], np.eye(32)[0] + 0.3 * np.eye(32)[1]
    recorded = embeddings(speaker)
    return [
        cosine_of_means(embeddings(voice), recorded, ["a"] * sentences) for _ in range(readings)
    ]


def window_ratings(random, sentences, readings=1):
    """A judge of joined audio, whose windows each hold a few sentences and have their own error."""
    rate = naturalness._RATE
    quality = random.normal(4, 0.2, sentences)
    usual_lengths = random.uniform(1.5, 4.5, sentences)
    measures = []
    for _ in range(readings):
        lengths = np.round(10 * usual_lengths * random.normal(1, 0.03, sentences)).astype(int)
        tenths = np.repeat(quality + random.normal(0, 0.15, sentences), lengths)

        def judge(_window, windows=iter(np.resize(tenths, (len(tenths) // 77 + 1, 77)))):  # noqa: B008
            return next(windows).mean() + random.normal(0, 0.1)

        sounds = [(np.ones(length), rate) for length in lengths]
        ratings = naturalness.rate_in_windows(sounds, 77, judge)
        measures.append(intervals.of_windows(*ratings, lengths / 77))
    return measures


def share_of(outcomes):
    return sum(outcomes) / len(outcomes)


@pytest.mark.parametrize(
    ("system", "sentences"),
    [
        (word_errors, 16),
        (word_errors, 100),
        (distortions, 8),
        (distortions, 50),
        (similarities, 30),
        (window_ratings, 100),
    ],
)
def test_a_model_differs_from_itself_about_one_time_in_twenty(system, sentences):
    random = np.random.default_rng(0)
    verdicts = [
        paired_difference("mos", *system(random, sentences, readings=2)).verdict
        for _ in range(TRIALS)
    ]
    assert verdicts.count("too close") > 0.85 * TRIALS
    assert 0.02 <= share_of([verdict in ("better", "worse") for verdict in verdicts]) <= 0.078


@pytest.mark.parametrize(
    ("system", "sentences", "truth"),
    [(word_errors, 100, 0.06), (distortions, 8, 4.2), (window_ratings, 100, 4.0)],
)
def test_a_scores_interval_holds_its_true_value_about_95_times_in_100(system, sentences, truth):
    random = np.random.default_rng(1)
    found = [interval_of(*system(random, sentences)) for _ in range(TRIALS)]
    assert 0.92 <= share_of([low <= truth <= high for low, high in found]) <= 0.98


def test_sentences_that_share_a_window_must_be_drawn_together():
    random = np.random.default_rng(1)
    measures = [window_ratings(random, 100)[0] for _ in range(200)]
    apart = [interval_of(Measure.of(measure.statistic, 100)) for measure in measures]
    assert share_of([low <= 4 <= high for low, high in apart]) < 0.88


def test_pairing_finds_a_difference_that_is_small_beside_the_sentences_spread():
    random = np.random.default_rng(0)
    first = random.normal(4, 1, 40)
    second = first + random.normal(0.1, 0.1, 40)
    difference = paired_difference("pitch_error", mean(first), mean(second))
    assert difference.verdict == "better"
    assert paired_difference("mos", mean(first), mean(second)).verdict == "worse"
    assert difference.interval == pytest.approx(
        tuple(stats.ttest_rel(first, second).confidence_interval()), abs=0.006
    )


def test_a_system_gains_nothing_from_the_sentences_that_it_could_not_be_measured_on():
    errors = np.linspace(100, 700, 20)
    worse_or_unvoiced = np.where(errors < 400, errors + np.linspace(5, 15, 20), np.nan)
    assert (
        paired_difference("pitch_error", mean(worse_or_unvoiced), mean(errors)).verdict == "worse"
    )


def test_few_or_equal_sentences_get_a_plain_verdict_and_no_interval():
    assert paired_difference("mos", mean([1, 2, 3, 4, 5]), mean([0] * 5)) == (3, None, "too few")
    assert paired_difference("mos", mean(range(9)), mean(range(9))) == (0, None, "same")
    assert interval_of(ratio([0] * 20, [5] * 20)) is None
    measured_twice = mean([1, 2, *[np.nan] * 20])
    assert paired_difference("pitch_error", measured_twice, mean([9] * 22)).verdict == "too few"
