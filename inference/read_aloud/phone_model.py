"""Tells the states of phones apart by their features, as Gaussians that share one covariance.

It has so few parameters that it cannot learn a misread word by heart, and fitting it needs only
sums, so a recording of any length trains it in the same memory.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_PRIOR_FRAMES = 5  # that an earlier model's mean counts as, which matters for rare phones
# The covariance is drawn towards a sphere: the fewer frames there are, the further.
_MIN_SHRINKAGE, _MAX_SHRINKAGE = 0.1, 0.7
_FRAMES_TO_HALVE_DOUBT = 3000


@dataclass
class Sums:
    """What fitting needs of some labelled frames."""

    counts: np.ndarray  # (states,)
    sums: np.ndarray  # (states, channels)
    products: np.ndarray  # (channels, channels)

    @classmethod
    def empty(cls, states: int, channels: int) -> Self:
        return cls(np.zeros(states), np.zeros((states, channels)), np.zeros((channels, channels)))

    def add(self, features: np.ndarray, states: np.ndarray) -> None:
        """Counts `(frames, channels)` features, whose `(frames,)` states are known."""
        membership = np.eye(len(self.counts), dtype=np.float32)[states]
        self.counts += membership.sum(0)
        self.sums += membership.T @ features
        self.products += features.T @ features


class PhoneModel(NamedTuple):
    means: np.ndarray  # (states, channels)
    counts: np.ndarray  # (states,): the frames behind each mean
    precision: np.ndarray  # (channels, channels)

    @classmethod
    def from_another_voice(cls, means: np.ndarray, features: np.ndarray) -> Self:
        """Discounts the directions in which this voice's unlabelled `(frames, channels)` vary."""
        precision = _shrunk_inverse(features.T @ features / len(features), _MAX_SHRINKAGE)
        return cls(means, np.full(len(means), _PRIOR_FRAMES), precision)

    @classmethod
    def fitted(cls, sums: Sums, prior_means: np.ndarray) -> Self:
        counts = sums.counts + _PRIOR_FRAMES
        means = (sums.sums + _PRIOR_FRAMES * prior_means) / counts[:, None]
        cross = sums.sums.T @ means
        scatter = sums.products - cross - cross.T + (means.T * sums.counts) @ means
        frames = sums.counts.sum()
        doubt = _FRAMES_TO_HALVE_DOUBT / (_FRAMES_TO_HALVE_DOUBT + frames)
        shrinkage = _MIN_SHRINKAGE + (_MAX_SHRINKAGE - _MIN_SHRINKAGE) * doubt
        return cls(means.astype(np.float32), counts, _shrunk_inverse(scatter / frames, shrinkage))

    def without(self, features: np.ndarray, states: np.ndarray) -> Self:
        """The model with these of its frames taken out of its means."""
        membership = np.eye(len(self.means), dtype=np.float32)[states]
        counts = self.counts - membership.sum(0)
        sums = self.means * self.counts[:, None] - membership.T @ features
        return self._replace(means=(sums / counts[:, None]).astype(np.float32), counts=counts)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """`(frames, channels)` to `(frames, states)` log-likelihoods, less each frame's best."""
        weights = self.means @ self.precision
        scores = features @ weights.T - (self.means * weights).sum(1) / 2
        return np.asarray(scores - scores.max(1, keepdims=True))


def _shrunk_inverse(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    sphere = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 1e-6)
    return np.linalg.inv((1 - shrinkage) * covariance + shrinkage * sphere).astype(np.float32)


def rank_scores(scores: np.ndarray) -> np.ndarray:
    """Minus the logarithm of each state's rank in its frame.

    A wrong text gets about the same such score from a poor model as from a good one, so one
    constant can stand for speech that is not in the script.
    """
    ranks = (-scores).argsort(1).argsort(1)
    return np.asarray(-np.log1p(ranks), np.float32)
