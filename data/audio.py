"""Conversions of decoded audio: channels, sample rate and sample format."""

import numpy as np
import soxr


def downmix(samples: np.ndarray) -> np.ndarray:
    """`(samples, channels)` to `(samples,)`, without a constant offset.

    Dead channels are left out and inverted ones turned over, since a plain mean would halve or
    cancel the voice.
    """
    offsets = samples.mean(0)
    samples = samples - np.where(np.abs(offsets) > 0.01, offsets, 0)
    if samples.shape[1] == 1:
        return samples[:, 0]
    power = np.square(samples).mean(0)
    live = power >= power.max() / 1000
    lead = samples[:, np.argmax(power >= power.max() / 2)]
    signs = np.where(np.einsum("sc,s->c", samples, lead) < 0, -1, 1)
    return np.einsum("sc,c->s", samples, (signs * live / live.sum()).astype(np.float32))


def resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    # torchaudio's kernel takes gigabytes for rates that share no large factor.
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """Floats to 16 bits. Audio beyond full scale is turned down, not clipped or wrapped."""
    samples = samples / max(1.0, float(np.abs(samples).max(initial=0)))
    return np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)


def from_pcm16(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32) / 32768
