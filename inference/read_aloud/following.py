"""Follows a reader through a script, a minute at a time, while learning the reader's phones."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data.audio.pauses import Pauses
from inference.read_aloud.features import CHANNELS, StoredFeatures
from inference.read_aloud.phone_model import PhoneModel, Sums, rank_scores
from inference.read_aloud.script import PAUSE, STATES_PER_PHONE, Phrase
from inference.read_aloud.search import Chains, Reading
from utils.console import progress

_STRETCH_FRAMES = 3000
_UNSURE_FRAMES = 150  # at a stretch's end, where the last phrase may be cut off
_LEARNING_STRETCHES = 8
_LEARNING_ROUNDS = 2
# In `rank_scores` for each frame. The right text gets -0.2 to -1, and a wrong one about -2.
_OUTSIDE_SCORE = -1.5
_LOUD_PAUSE_SCORE = -3.0
_ENTRY_COST = 6.0
_COST_OF_DISTANCE = 4.0  # for each factor of e by which a phrase is further from the last one
_MIN_FRAMES_PER_PHONE = 2.2  # on average; read speech has about four
_PHRASES_BACK = 4
_PHONES_AHEAD = 1100  # more than anyone says in a stretch
_LOOKED_UP_PHRASES = 12
_GRAM = 3  # phones


class Heard(NamedTuple):
    """A recording as the search hears it."""

    name: str
    features: StoredFeatures
    pauses: Pauses

    def marked(self, mask: np.ndarray, start: int, frames: int) -> np.ndarray:
        """`pauses.quiet` or `pauses.loud` for these frames, which are twice as long as theirs."""
        return mask.take(2 * np.arange(start, start + frames), mode="clip")


class Follower:
    def __init__(self, phrases: Sequence[Phrase], first_states: Mapping[str, int]) -> None:
        self._phrases = phrases
        self._first_states = first_states
        self._lengths = np.array([len(phrase.phones) for phrase in phrases])
        self._phone_counts = self._lengths.cumsum()
        self._phrases_with: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, phrase in enumerate(phrases):
            for gram in _grams([first_states[phone] for phone in phrase.phones]):
                self._phrases_with[gram].append(number)

    def learnt(self, recordings: Sequence[Heard], seed_means: np.ndarray) -> PhoneModel:
        """A model of this reader, from stretches that are spread over the recordings."""
        stretches = [
            (heard, start)
            for heard in recordings
            for start in range(0, heard.features.frames, _STRETCH_FRAMES)
        ]
        stretches = stretches[:: math.ceil(len(stretches) / _LEARNING_STRETCHES)]
        features = [
            heard.features.between(start, start + _STRETCH_FRAMES) for heard, start in stretches
        ]
        model = PhoneModel.from_another_voice(seed_means, np.concatenate(features))
        for _ in progress(range(_LEARNING_ROUNDS), _LEARNING_ROUNDS, "Learning the voice"):
            sums = Sums.empty(len(seed_means), CHANNELS)
            for heard, start in stretches:
                readings = self._search(heard, start, model, last_phrase=0)
                add_readings(sums, heard, readings)
            if not sums.counts.any():
                break
            model = PhoneModel.fitted(sums, seed_means)
        return model

    def readings(self, heard: Heard, model: PhoneModel) -> Iterator[Reading]:
        """Every reading of a phrase in the recording, in the order of time."""
        frames = heard.features.frames
        start = 0
        last_phrase = 0
        steps = range(0, frames, _STRETCH_FRAMES)
        for step in progress(steps, len(steps), f"Following the script in {heard.name}"):
            while start < min(step + _STRETCH_FRAMES, frames):
                readings = self._search(heard, start, model, last_phrase)
                end = start + _STRETCH_FRAMES
                if end >= frames:
                    yield from readings
                    return
                readings = [reading for reading in readings if reading.end < end - _UNSURE_FRAMES]
                yield from readings
                start += _STRETCH_FRAMES // 3
                if readings:
                    start = max(start, readings[-1].end)
                    last_phrase = readings[-1].phrase

    def _search(
        self, heard: Heard, start: int, model: PhoneModel, last_phrase: int
    ) -> list[Reading]:
        scores = rank_scores(model.scores(heard.features.between(start, start + _STRETCH_FRAMES)))
        scores[heard.marked(heard.pauses.loud, start, len(scores)), PAUSE] = _LOUD_PAUSE_SCORE
        scores[heard.marked(heard.pauses.quiet, start, len(scores)), PAUSE] = 0
        ahead = np.searchsorted(self._phone_counts, self._phone_counts[last_phrase] + _PHONES_AHEAD)
        nearby = range(last_phrase - _PHRASES_BACK, int(ahead) + 1)
        numbers = sorted(
            number
            for number in {*nearby, *self._looked_up(scores.argmax(1))}
            if 0 <= number < len(self._phrases) and self._lengths[number]
        )
        if not numbers:
            return []
        chains = Chains({number: self._phrases[number] for number in numbers}, self._first_states)
        distances = np.abs(np.array(numbers) - last_phrase - 0.6)  # of two alike, the next is meant
        entry_costs = (_ENTRY_COST + _COST_OF_DISTANCE * np.log1p(distances)).astype(np.float32)
        readings = chains.readings(
            scores, np.maximum(scores[:, PAUSE], _OUTSIDE_SCORE), entry_costs
        )
        return [
            reading._replace(start=start + reading.start)
            for reading in readings
            if self._was_said(reading, scores)
        ]

    def _was_said(self, reading: Reading, scores: np.ndarray) -> bool:
        """The search may squeeze an unread heading in, only because reading on costs nothing."""
        spoken = reading.states != PAUSE
        fit = scores[np.arange(reading.start, reading.end), reading.states][spoken].mean()
        frames_per_phone = spoken.sum() / self._lengths[reading.phrase]
        return bool(fit > _OUTSIDE_SCORE and frames_per_phone >= _MIN_FRAMES_PER_PHONE)

    def _looked_up(self, states: np.ndarray) -> list[int]:
        """The phrases most like these `(frames,)` states, with their neighbours."""
        phones = states - (states - 1) % STATES_PER_PHONE
        lasting = phones[1:][(phones[1:] == phones[:-1]) & (states[1:] != PAUSE)]
        said = lasting[np.diff(lasting, prepend=-1) != 0]
        shared = np.zeros(len(self._phrases))
        for gram in _grams(said.tolist()):
            if numbers := self._phrases_with.get(gram):
                shared[numbers] += math.log(1 + len(self._phrases) / len(numbers))
        best = np.argsort(-shared / (self._lengths + 15))[:_LOOKED_UP_PHRASES]
        return [int(number) + offset for number in best for offset in (-1, 0, 1)]


def add_readings(sums: Sums, heard: Heard, readings: Sequence[Reading]) -> None:
    """Counts the readings' frames, and the silence after each."""
    pause_frames = 15
    for reading in readings:
        features = heard.features.between(reading.start, reading.end + pause_frames)
        after = features[len(reading.states) :]
        silence = after[heard.marked(heard.pauses.quiet, reading.end, len(after))]
        states = np.pad(reading.states, (0, len(silence)), constant_values=PAUSE)
        sums.add(np.concatenate([features[: len(reading.states)], silence]), states)


def _grams(phones: list[int]) -> set[tuple[int, ...]]:
    return {tuple(phones[start : start + _GRAM]) for start in range(len(phones) - _GRAM + 1)}
