"""Reads a clip: a whole file, or a span of a longer recording."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data.audio.audio_file import AudioFile
from data.audio.conversion import downmix
from data.rows import Span, UnusableClipError
from utils.errors import UserError

_MAX_REFERENCE_SECONDS = 600
# Segment times are often rounded, or taken from another copy of the file.
_SEGMENT_SLACK_SECONDS = 0.5
_MAX_LEVEL = 2.0**32  # some programs write floats on the scale of 32-bit integers
_MAX_OVERLAP_SECONDS = 30  # of two spans, for which a compressed recording is not read again


class Recording(NamedTuple):
    samples: np.ndarray  # (samples, channels), float32
    sample_rate: int


class _Bookmark(NamedTuple):
    """A compressed recording, open after its last span, since the next is usually further on."""

    identity: tuple[object, ...]
    file: AudioFile
    last_samples: np.ndarray


_bookmarks: list[_Bookmark] = []  # at most one


@contextmanager
def open_audio(path: Path) -> Iterator[AudioFile]:
    with closing(AudioFile(path)) as file:
        yield file


def read_recording(path: Path, max_seconds: float, span: Span | None = None) -> Recording:
    """Decodes a whole clip, or raises `UnusableClipError` with the reason."""
    start, end = span or (0.0, None)
    samples, rate = read_span(path, span, max_seconds + 0.001)
    seconds = len(samples) / rate
    if seconds > max_seconds:
        with open_audio(path) as file:
            stated_end = end or file.stated_seconds
        length = f"{stated_end - start:.1f} s" if stated_end else f"over {max_seconds:g} s"
        raise UnusableClipError(
            f"too long: {length}, and dataset_params.max_seconds is {max_seconds:g}"
        )
    if span and (not seconds or start + seconds + _SEGMENT_SLACK_SECONDS < (end or 0)):
        raise UnusableClipError(
            f"bad segment: {path} ends before {end or start:.2f} s. Times are in seconds, "
            "unless their names give a unit, as start_ms and start_sample do"
        )
    if len(samples) == 0:
        raise UnusableClipError(f"silent: {path} holds no samples")
    return Recording(checked_samples(samples, path), rate)


def read_span(path: Path, span: Span | None, max_seconds: float) -> Recording:
    """The span, or else the whole file, up to `max_seconds`. Read one file's spans in order."""
    if span is None:
        with open_audio(path) as file:
            count = round(max_seconds * file.sample_rate)
            samples = file.read(count)
            if len(samples) < count:
                file.require_whole()
            return Recording(samples, file.sample_rate)
    start, end = span
    identity, file, earlier = _bookmark_before(path, start)
    first = round(start * file.sample_rate)
    count = max(0, round(min(end or np.inf, start + max_seconds) * file.sample_rate) - first)
    try:
        overlap = earlier[len(earlier) - max(0, file.position - first) :]
        file.seek(first + len(overlap))
        samples = np.concatenate([overlap, file.read(max(0, count - len(overlap)))])
    except UnusableClipError:
        file.close()
        raise
    if file.can_jump:
        file.close()
    else:
        last_samples = samples[-_MAX_OVERLAP_SECONDS * file.sample_rate :].copy()
        _bookmarks.append(_Bookmark(identity, file, last_samples))
    return Recording(samples[:count], file.sample_rate)


def _bookmark_before(path: Path, seconds: float) -> _Bookmark:
    """Takes the kept bookmark if reading on from it reaches this time, and else opens the file."""
    status = os.stat(path) if os.path.exists(path) else None
    # A forked process shares its parent's place in an open file, so it must not read there.
    identity = os.getpid(), path, status and (status.st_size, status.st_ctime_ns)
    if _bookmarks:
        kept = _bookmarks.pop()
        earliest = kept.file.position - len(kept.last_samples)
        if kept.identity == identity and earliest <= round(seconds * kept.file.sample_rate):
            return kept
        kept.file.close()
    file = AudioFile(path)
    return _Bookmark(identity, file, file.read(0))


def checked_samples(samples: np.ndarray, path: Path) -> np.ndarray:
    """Returns decoded samples of any shape, unless a damaged file of floats gave them."""
    if not (np.abs(samples) <= _MAX_LEVEL).all():
        raise UnusableClipError(f"undecodable: {path} has samples that are not numbers, or absurd")
    return samples


def read_reference(clip: Path) -> tuple[np.ndarray, int]:
    """A user's reference recording as `(samples,)`, with its sample rate."""
    try:
        recording = read_recording(clip, _MAX_REFERENCE_SECONDS)
    except UnusableClipError as error:
        raise UserError(f"The reference clip {clip} cannot be used: {error}.") from None
    if np.abs(recording.samples).max() < 1e-3:
        raise UserError(f"The reference clip {clip} cannot be used: it is silent.")
    return downmix(recording.samples), recording.sample_rate
