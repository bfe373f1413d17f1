"""Any recording as mono floats at the model's sample rate."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from data.rows import UnusableClipError

# Recorders that stream write a placeholder of about this size or more in the header.
_UNKNOWN_SIZE = 0x7FFF0000
# Segment times are often rounded, or taken from another copy of the file.
_SEGMENT_SLACK_SECONDS = 0.5
_CONVERT = "WAV, FLAC, OGG and MP3 are read; convert other formats"


class Recording(NamedTuple):
    samples: np.ndarray  # (samples, channels), float32
    sample_rate: int


def open_audio(path: Path) -> soundfile.SoundFile:
    try:
        with path.open("rb") as handle:  # says why a file is out of reach, as libsndfile does not
            if not handle.read(1):
                raise UnusableClipError(f"undecodable: {path} is empty")
        return soundfile.SoundFile(path)
    except OSError as error:
        raise UnusableClipError(f"undecodable: {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UnusableClipError(f"undecodable: {path}: {error.error_string} {_CONVERT}") from None


def read_recording(
    path: Path, max_seconds: float, span: tuple[float, float | None] | None = None
) -> Recording:
    """Decode a file or a span of it. The length is the decoder's, not what a header estimates."""
    with open_audio(path) as file:
        rate, (start, end) = file.samplerate, span or (0.0, None)
        length = file.frames / rate
        if span and (start >= length or (end or 0) > length + _SEGMENT_SLACK_SECONDS):
            raise UnusableClipError(f"bad segment: {path} ends at {length:.2f} s")
        if not span and _is_cut_short(file):
            raise UnusableClipError(f"undecodable: {path} is cut short, as by an unfinished copy")
        first, limit = round(start * rate), int(max_seconds * rate)
        wanted = limit + 1 if end is None else min(limit + 1, round(end * rate) - first)
        try:
            if first:
                file.seek(first)
            samples = file.read(wanted, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise UnusableClipError(f"undecodable: {path}: {error.error_string}") from None
    if len(samples) > limit:
        raise UnusableClipError(
            f"too long: {(end or length) - start:.1f} s, and dataset_params.max_seconds is "
            f"{max_seconds:g}"
        )
    if len(samples) == 0:
        raise UnusableClipError(f"silent: {path} holds no samples")
    if not np.isfinite(samples).all():
        raise UnusableClipError(f"undecodable: {path} has samples that are not numbers")
    return Recording(samples, rate)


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
    signs = np.where(samples.T @ samples[:, np.argmax(power >= power.max() / 2)] < 0, -1, 1)
    return samples @ (signs * live / live.sum()).astype(np.float32)


def resample(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    # torchaudio's kernel takes gigabytes for rates that share no large factor.
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """Floats to 16 bits. Audio beyond full scale is turned down, not clipped or wrapped."""
    samples = samples / max(1.0, float(np.abs(samples).max(initial=0)))
    return np.round(samples * 32768).clip(-32768, 32767).astype(np.int16)


def from_pcm16(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32) / 32768


def _is_cut_short(file: soundfile.SoundFile) -> bool:
    """libsndfile reads a truncated WAV without complaint, and notes it only in its log."""
    note = re.search(r"(?m)^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
    return note is not None and int(note[2]) * 1.01 < int(note[1]) < _UNKNOWN_SIZE
