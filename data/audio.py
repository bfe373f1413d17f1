"""Any recording as mono floats at the model's sample rate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from data.rows import UnusableClipError


class Recording(NamedTuple):
    samples: np.ndarray  # (samples, channels), float32
    sample_rate: int


def read_recording(path: Path, max_seconds: float) -> Recording:
    """Decode a file. The length is the decoder's, since an MP3's header only estimates it."""
    try:
        with soundfile.SoundFile(path) as file:
            limit = int(max_seconds * file.samplerate)
            samples = file.read(limit + 1, dtype="float32", always_2d=True)
            if len(samples) > limit:
                raise UnusableClipError(
                    f"too long: {file.frames / file.samplerate:.1f} s, and "
                    f"dataset_params.max_seconds is {max_seconds:g}"
                )
            rate = file.samplerate
    except soundfile.LibsndfileError as error:
        raise UnusableClipError(f"undecodable audio in {path}: {error.error_string}") from None
    if len(samples) == 0:
        raise UnusableClipError(f"no audio in {path}")
    if not np.isfinite(samples).all():
        raise UnusableClipError(f"samples that are not numbers in {path}")
    return Recording(samples, rate)


def resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    # torchaudio's kernel takes gigabytes for rates that share no large factor.
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """Floats to 16 bits. Audio beyond full scale is turned down, not clipped or wrapped."""
    samples = samples / max(1.0, float(np.abs(samples).max(initial=0)))
    return np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)


def from_pcm16(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32) / 32768
