"""Which clips go into which batch."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from data.cache import digest

# Clips within about this share of each other's length trade places between epochs.
_LENGTH_JITTER = 0.05


class BatchPlan:
    """An endless batch sampler whose every epoch follows from the seed and the epoch's number.

    An epoch holds each clip once, in a whole number of steps of `batches_per_step` batches (over
    all processes), so that processes stay in step without dropping a clip. Clips repeat only when
    there are too few for that.

    With `counts_visits`, clip `i` is `i + epoch * clips`, so that a dataset can give another part
    of it in each epoch without drawing from any shared random stream.

    With `speakers`, one for each clip, no batch mixes two of them.

    It has no `batch_size` or `set_epoch`, on purpose: Accelerate would regroup the batches, and
    reset the epoch.
    """

    def __init__(
        self,
        seconds: Sequence[float],
        *,
        batch_size: int | None,
        batch_seconds: float | None,
        group_by_length: bool,
        batches_per_step: int,
        seed: int,
        counts_visits: bool = False,
        speakers: Sequence[str] | None = None,
    ) -> None:
        self._speakers = None if speakers is None else np.unique(speakers, return_inverse=True)[1]
        self._seconds = np.asarray(seconds)
        self._counts_visits = counts_visits
        self._size = batch_size
        self._budget = batch_seconds
        self._grouped = group_by_length
        self._per_step = batches_per_step
        self._seed = seed
        self._start = (0, 0)
        # The loader reads ahead of the training loop, so two epochs are in use at a time.
        self.batches = lru_cache(maxsize=2)(self._batches)

    def start_at(self, epoch: int, step: int) -> None:
        self._start = (epoch, step)

    def steps_in(self, epoch: int) -> int:
        return len(self.batches(epoch)) // self._per_step

    def digest(self) -> str:
        choices = [self._size or -(self._budget or 0), self._grouped, self._per_step, self._seed]
        speakers = [] if self._speakers is None else [self._speakers.tolist()]
        return digest([choices, self._seconds.tolist(), *speakers])

    def __iter__(self) -> Iterator[list[int]]:
        first_epoch, step = self._start
        yield from self.batches(first_epoch)[step * self._per_step :]
        for epoch in itertools.count(first_epoch + 1):
            yield from self.batches(epoch)

    def _batches(self, epoch: int) -> list[list[int]]:
        random = np.random.default_rng([self._seed, epoch])
        batches = self._whole_steps(self._cut(random))
        batches = [batches[index] for index in random.permutation(len(batches))]
        if epoch == 0:  # if memory is short, let that show at the first step
            largest = int(np.argmax([self._cost(batch) for batch in batches]))
            batches.insert(0, batches.pop(largest))
        offset = epoch * len(self._seconds) if self._counts_visits else 0
        return [[index + offset for index in batch] for batch in batches] if offset else batches

    def _cut(self, random: np.random.Generator) -> list[list[int]]:
        order = random.permutation(len(self._seconds))
        if self._grouped:
            jitter = random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(order))
            order = np.argsort(self._seconds * jitter, kind="stable")
        pools = [order]
        if self._speakers is not None:
            order = order[np.argsort(self._speakers[order], kind="stable")]
            pools = np.split(order, np.bincount(self._speakers).cumsum()[:-1])
        return [
            batch for pool in pools for batch in cut(pool, self._seconds, self._size, self._budget)
        ]

    def _cost(self, batch: list[int]) -> float:
        return float(len(batch) * self._seconds[batch].max())

    def _whole_steps(self, batches: list[list[int]]) -> list[list[int]]:
        """Halves the fullest batches, or else repeats some, until they fill whole steps."""
        repeats = itertools.cycle(range(len(batches)))
        while len(batches) % self._per_step:
            fullest = max(batches, key=len)
            if len(fullest) == 1:
                batches.append(batches[next(repeats)])
            else:
                batches.remove(fullest)
                batches += [fullest[: len(fullest) // 2], fullest[len(fullest) // 2 :]]
        return batches


def cut(
    order: np.ndarray, seconds: np.ndarray, batch_size: int | None, batch_seconds: float | None
) -> list[list[int]]:
    """Cut clip indices into batches of at most `batch_size`, or else `batch_seconds` with padding.

    A clip longer than `batch_seconds` gets a batch of its own.
    """
    if batch_size:  # even sizes, so that no epoch ends on a batch of one
        count = math.ceil(len(order) / batch_size)
        return [batch.tolist() for batch in np.array_split(order, count)]
    assert batch_seconds is not None
    batches: list[list[int]] = []
    longest = 0.0
    for index in order.tolist():
        longest = max(longest, seconds[index])
        if not batches or longest * (len(batches[-1]) + 1) > batch_seconds:
            batches.append([])
            longest = seconds[index]
        batches[-1].append(index)
    return batches
