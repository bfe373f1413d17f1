import numpy as np
import pytest
from scipy.stats import binom
from support import ROOT

from inference.listening.preferences import Choice, Contender, choices_between, preference_for

ONE = Contender(name="one", identity="1")
OTHER = Contender(name="other", identity="2")


def choices(wins, losses):
    """The winner is played first and second in turn."""
    winners = [(ONE, OTHER)] * wins + [(OTHER, ONE)] * losses
    return [
        Choice(text="A.", first=winner, second=loser, preferred="first")
        if number % 2
        else Choice(text="A.", first=loser, second=winner, preferred="second")
        for number, (winner, loser) in enumerate(winners)
    ]


def test_the_interval_is_that_of_the_published_tables():
    preference = preference_for(ONE, choices(15, 5))
    assert preference.interval == pytest.approx((0.5090, 0.9134), abs=1e-4)
    assert preference.is_clear
    assert not preference_for(ONE, choices(14, 6)).is_clear
    assert preference_for(ONE, []).share is None


@pytest.mark.parametrize("true_share", [0.5, 0.7, 0.95])
def test_the_interval_holds_the_true_share_in_95_percent_of_rounds(true_share):
    intervals = np.array([preference_for(ONE, choices(n, 20 - n)).interval for n in range(21)])
    holds = (intervals[:, 0] <= true_share) & (true_share <= intervals[:, 1])
    assert 0.95 <= binom.pmf(np.arange(21), 20, true_share)[holds].sum() < 0.995


def test_choices_of_version_1_open_and_count_only_for_their_own_pair():
    stored = choices_between(ROOT / "tests/formats/v5/choices_1.jsonl", OTHER, ONE)
    assert preference_for(ONE, stored)[:3] == (2, 1, 1)
