from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data.batches.plan import BatchPlan

LENGTHS = np.random.default_rng(0).uniform(1, 10, 400)


def plan(seconds=LENGTHS, **settings):
    defaults = {"batch_size": 8, "batch_seconds": None, "group_by_length": True}
    return BatchPlan(seconds, seed=0, **defaults | {"batches_per_step": 1} | settings)


@given(
    seconds=st.lists(st.floats(0.1, 30), min_size=1, max_size=60),
    size=st.none() | st.integers(1, 9),
    per_step=st.integers(1, 4),
    grouped=st.booleans(),
    epoch=st.integers(0, 2),
)
def test_an_epoch_is_whole_steps_that_hold_every_clip(seconds, size, per_step, grouped, epoch):
    sizes = {"batch_size": size, "batch_seconds": 25, "batches_per_step": per_step}
    batches = plan(seconds, **sizes, group_by_length=grouped).batches(epoch)
    clips = [clip for batch in batches for clip in batch]
    assert len(batches) % per_step == 0
    assert set(clips) == set(range(len(seconds)))
    assert len(clips) == len(seconds) or all(len(batch) == 1 for batch in batches)
    for batch in batches:
        padded = len(batch) * max(seconds[clip] for clip in batch)
        assert len(batch) <= size if size else padded <= 25 or len(batch) == 1


def test_grouping_saves_padding_and_still_changes_the_batches_every_epoch():
    def padding(batches):
        return 1 - LENGTHS.sum() / sum(len(batch) * LENGTHS[batch].max() for batch in batches)

    assert padding(plan().batches(1)) < 0.07 < 0.3 < padding(plan(group_by_length=False).batches(1))
    first, second = ({frozenset(batch) for batch in plan().batches(epoch)} for epoch in (1, 2))
    assert len(first & second) < len(first) / 3


def test_the_largest_batch_comes_first():
    assert int(LENGTHS.argmax()) in plan().batches(0)[0]


@given(step=st.integers(0, 60))
def test_starting_anywhere_continues_the_same_sequence(step):
    whole, resumed = plan(batches_per_step=2), plan(batches_per_step=2)
    resumed.start_at(*divmod(step, whole.steps_in(0)))
    assert list(islice(resumed, 60)) == list(islice(whole, 2 * step, 2 * step + 60))
