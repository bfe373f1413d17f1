"""Which rows of which sources go into which batch."""

from collections.abc import Sequence

import numpy as np

from data.batches.plan import BatchPlan, cut
from data.cache import digest

_OPEN_BATCHES = 16  # a row may join one of this many latest batches


class MixedPlan(BatchPlan):
    """`BatchPlan` over the rows of several sources, with lengths and a budget in tokens.

    Each of `sources` is its number of rows and its weight: how often an epoch passes over them.
    The rows for a weight's fractional part are drawn anew in each epoch.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        sources: Sequence[tuple[int, float]],
        *,
        batch_size: int | None,
        batch_tokens: int | None,
        packs: bool,
        group_by_length: bool,
        batches_per_step: int,
        seed: int,
    ) -> None:
        super().__init__(
            lengths.tolist(),
            batch_size=batch_size,
            batch_seconds=batch_tokens,
            group_by_length=group_by_length and not packs,
            batches_per_step=batches_per_step,
            seed=seed,
        )
        self._lengths = lengths
        self._sources = list(sources)
        self._packs = packs

    def digest(self) -> str:
        return digest([super().digest(), self._sources, self._packs])

    def in_batches(self, order: np.ndarray, lengths: np.ndarray) -> list[list[int]]:
        """Cuts rows into batches. `lengths` may be of other rows, such as those of validation."""
        if self._packs and not self._size:
            return packed(order, lengths, int(self._budget or 0))
        if self._grouped:
            order = order[np.argsort(lengths[order], kind="stable")]
        return cut(order, lengths, self._size, self._budget) if len(order) else []

    def _cut(self, random: np.random.Generator) -> list[list[int]]:
        first = 0
        rows = []
        for count, weight in self._sources:
            rows.append(first + np.resize(random.permutation(count), visits(count, weight)))
            first += count
        return self.in_batches(random.permutation(np.concatenate(rows)), self._lengths)

    def _cost(self, batch: list[int]) -> float:
        return float(self._lengths[batch].sum()) if self._packs else super()._cost(batch)


def visits(rows: int, weight: float) -> int:
    """How many of a source's rows an epoch takes."""
    return max(1, round(rows * weight))


def packed(order: np.ndarray, lengths: np.ndarray, budget: int) -> list[list[int]]:
    """Each row joins the first recent batch with room for it. One over `budget` stays alone."""
    batches: list[list[int]] = []
    room: list[int] = []
    for row, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        recent = range(max(0, len(room) - _OPEN_BATCHES), len(room))
        place = next((batch for batch in recent if room[batch] >= length), len(room))
        if place == len(room):
            batches.append([])
            room.append(budget)
        batches[place].append(row)
        room[place] -= length
    return batches
