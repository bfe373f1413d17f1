"""Finds which phrases a stretch of speech holds, in any order and among other sounds.

Each phrase is a chain of links: the states of its phones, and a pause that may follow each word.
Outside all chains lies one more state, for whatever is not in the script.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from inference.read_aloud.script import PAUSE, STATES_PER_PHONE, Phrase, ScriptWord

_NEVER = -1e9
_OUTSIDE = -1
_LONGEST_STEP = STATES_PER_PHONE + 1  # in links: past the rest of a phone, and a pause


class Reading(NamedTuple):
    """Where a phrase was said. Its frames run from its first phone to its last."""

    phrase: int
    start: int  # a frame
    states: np.ndarray  # (frames,)
    words: np.ndarray  # (frames,): each one's place in the phrase

    @property
    def end(self) -> int:
        return self.start + len(self.states)


class Chains:
    """The links of some `phrases`, by their numbers in the script, laid end to end."""

    def __init__(self, phrases: Mapping[int, Phrase], first_states: Mapping[str, int]) -> None:
        links = []
        for number, phrase in sorted(phrases.items()):
            for place, word in enumerate(phrase.words):
                for phone in word.phones:
                    for part in range(STATES_PER_PHONE):
                        links.append((number, place, first_states[phone] + part, part))
                links.append((number, place, PAUSE, 0))
        self._phrases, self._words, self._states, parts = np.array(links).T
        self._firsts = np.flatnonzero(np.diff(self._phrases, prepend=-1))
        self._lasts = np.r_[self._firsts[1:], len(links)] - 1
        # A step may pass over the later states of a phone, and over a pause.
        can_be_passed = (parts > 0) | (self._states == PAUSE)
        self._steps = np.full((_LONGEST_STEP, len(links)), _NEVER, np.float32)
        is_open = np.ones(len(links), bool)
        is_open[self._firsts] = np.diff(self._phrases[self._firsts], prepend=-2) == 1
        for length in range(1, _LONGEST_STEP + 1):
            self._steps[length - 1, length:][is_open[length:]] = 0
            is_open &= np.roll(can_be_passed, length)
        self._exits = (self._lasts[:, None] - np.arange(_LONGEST_STEP)).ravel()

    def readings(
        self, scores: np.ndarray, outside: np.ndarray, entry_costs: np.ndarray
    ) -> list[Reading]:
        """The phrases on the best path through `(frames, states)` scores.

        `outside` is each frame's score outside the script, and `entry_costs` has each phrase's cost
        for coming from there. Reading on from the phrase before costs nothing.
        """
        totals = np.full((len(scores) + 1, len(self._states)), _NEVER, np.float32)
        outside_totals = np.zeros(len(scores) + 1, np.float32)  # for being free to begin a phrase
        for frame in range(len(scores)):
            self._advance(totals, frame, scores, outside_totals[frame] - entry_costs)
            staying = outside_totals[frame] + outside[frame]
            outside_totals[frame + 1] = max(staying, totals[frame + 1, self._exits].max())
        return self._readings_along(self._path(totals, outside_totals, entry_costs, _OUTSIDE))

    def only_reading(self, scores: np.ndarray) -> list[Reading]:
        """The one phrase, said once with silence around it. The list is empty if it cannot fit."""
        totals = np.full((len(scores) + 1, len(self._states)), _NEVER, np.float32)
        silence_totals = np.r_[0, scores[:, PAUSE].cumsum()].astype(np.float32)
        for frame in range(len(scores)):
            self._advance(totals, frame, scores, silence_totals[frame])
        last = int(self._exits[totals[-1, self._exits].argmax()])
        if totals[-1, last] < _NEVER / 2:
            return []
        return self._readings_along(self._path(totals, silence_totals, np.zeros(1), last))

    def _advance(
        self, totals: np.ndarray, frame: int, scores: np.ndarray, entries: np.ndarray
    ) -> None:
        """Fills in the best total that ends in each link after this frame."""
        before, now = totals[frame], totals[frame + 1]
        now[:] = before
        for length, step in enumerate(self._steps, 1):
            np.maximum(now[length:], before[:-length] + step[length:], out=now[length:])
        now[self._firsts] = np.maximum(now[self._firsts], entries)
        now += scores[frame].take(self._states)

    def _path(
        self, totals: np.ndarray, outside_totals: np.ndarray, entry_costs: np.ndarray, link: int
    ) -> np.ndarray:
        """Each frame's link, traced back from `link`. From within a phrase, it finds only that."""
        costs = dict(zip(self._firsts.tolist(), entry_costs.tolist(), strict=True))
        path = np.empty(len(totals) - 1, np.int64)
        has_many_phrases = link == _OUTSIDE
        for frame in reversed(range(len(path))):
            if link == _OUTSIDE and has_many_phrases:
                best_exit = self._exits[totals[frame + 1, self._exits].argmax()]
                if totals[frame + 1, best_exit] >= outside_totals[frame + 1]:
                    link = int(best_exit)
            path[frame] = link
            if link != _OUTSIDE:
                origins = {link: totals[frame, link]}
                for length in range(1, min(_LONGEST_STEP, link) + 1):
                    origins[link - length] = (
                        totals[frame, link - length] + self._steps[length - 1, link]
                    )
                if link in costs:
                    origins[_OUTSIDE] = outside_totals[frame] - costs[link]
                link = max(origins, key=origins.__getitem__)
        return path

    def _readings_along(self, path: np.ndarray) -> list[Reading]:
        phrases = np.where(path == _OUTSIDE, _OUTSIDE, self._phrases[path])
        starts = np.flatnonzero(
            (np.diff(phrases, prepend=-2) != 0) | (np.diff(path, prepend=0) < 0)
        )
        readings = []
        for start, links in zip(starts, np.split(path, starts[1:]), strict=True):
            if links[0] != _OUTSIDE:
                links = links[: np.flatnonzero(self._states[links] != PAUSE)[-1] + 1]
                number = int(self._phrases[links[0]])
                readings.append(
                    Reading(number, int(start), self._states[links], self._words[links])
                )
        return readings


def aligned_states(
    words: Sequence[ScriptWord], scores: np.ndarray, first_states: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's state and word, if `(frames, states)` scores hold these words between pauses.

    All frames are a pause if the words are none, or too many to fit.
    """
    states = np.full(len(scores), PAUSE)
    places = np.zeros(len(scores), np.int64)
    if words:
        chains = Chains({0: Phrase("", 0, list(words), True)}, first_states)
        for reading in chains.only_reading(scores):
            states[reading.start : reading.end] = reading.states
            places[reading.start : reading.end] = reading.words
            places[reading.end :] = len(words) - 1
    return states, places


def first_states_of(phrases: Sequence[Phrase]) -> dict[str, int]:
    """The number of each phone's first state."""
    phones = sorted({phone for phrase in phrases for phone in phrase.phones})
    return {phone: 1 + STATES_PER_PHONE * index for index, phone in enumerate(phones)}
