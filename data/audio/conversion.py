"""Conversions of decoded audio: channels, sample rate and sample format."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import soxr


class Mix(NamedTuple):
    """How to mix several channels down to one, and remove their constant offsets."""

    offsets: np.ndarray  # (channels,)
    weights: np.ndarray  # (channels,)

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray]) -> "Mix":
        """Finds the mix for a recording in blocks of `(samples, channels)`, not all empty.

        Dead channels are left out and inverted ones turned over, since a plain mean would halve or
        cancel the voice.
        """
        moments = [
            (len(block), block.sum(0), np.einsum("sc,sd->cd", block, block)) for block in blocks
        ]
        count, sums, products = (np.sum(moment, axis=0) for moment in zip(*moments, strict=True))
        offsets = np.where(np.abs(sums / count) > 0.01, sums / count, 0)
        covariance = products / count - np.outer(offsets, offsets)
        power = covariance.diagonal().clip(min=0)
        live = ~(power < power.max() / 1000)
        signs = np.where(covariance[np.argmax(power >= power.max() / 2)] < 0, -1, 1)
        return cls(offsets.astype(np.float32), (signs * live / live.sum()).astype(np.float32))

    def mono(self, samples: np.ndarray) -> np.ndarray:
        """`(samples, channels)` to `(samples,)`."""
        mixed: np.ndarray = np.einsum("sc,c->s", samples - self.offsets, self.weights)
        return mixed


def downmix(samples: np.ndarray) -> np.ndarray:
    """Mixes `(samples, channels)` down to `(samples,)`."""
    return Mix.of([samples]).mono(samples)


def resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    # torchaudio's kernel takes gigabytes for rates that share no large factor.
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """Converts floats to 16 bits. Audio beyond full scale is turned down, not clipped."""
    samples = samples / max(1.0, float(np.abs(samples).max(initial=0)))
    return np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)


def from_pcm16(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32) / 32768
