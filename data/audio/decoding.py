"""Opens audio files, and works around headers that would make libsndfile stop too early."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from data.audio.conversion import downmix
from data.rows import Span, UnusableClipError
from utils.errors import UserError, counted

_MAX_REFERENCE_SECONDS = 600
# Recorders that stream write a placeholder of about this size or more in the header.
_UNKNOWN_SIZE = 0x7FFF0000
# Segment times are often rounded, or taken from another copy of the file.
_SEGMENT_SLACK_SECONDS = 0.5
# A header that says anything else is damaged, and converting its audio could take any time.
_MIN_RATE, _MAX_RATE = 4000, 768_000
_MAX_CHANNELS = 64
_MAX_LEVEL = 2.0**32  # some programs write floats on the scale of 32-bit integers
# Where libsndfile's log compares a stated size with the file's: in WAV, AIFF, AU, W64 and RF64.
_SIZE_NOTE = re.compile(
    r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)\)"
)
_MP3_BITRATE_RANGE = 20  # the highest bitrate of an MP3 over its lowest


class Recording(NamedTuple):
    samples: np.ndarray  # (samples, channels), float32
    sample_rate: int


def read_recording(path: Path, max_seconds: float, span: Span | None = None) -> Recording:
    """Decodes a whole clip, or raises `UnusableClipError` with the reason."""
    start, end = span or (0.0, None)
    with open_audio(path) as file:
        if span and (end or start) > file.frames / file.samplerate + _SEGMENT_SLACK_SECONDS:
            raise _beyond_the_end(path, span)
        samples = read_span(file, span, max_seconds + 0.001)
        seconds = len(samples) / file.samplerate
        if seconds > max_seconds:
            length = (end or stated_seconds(file)) - start
            raise UnusableClipError(
                f"too long: {length:.1f} s, and dataset_params.max_seconds is {max_seconds:g}"
            )
        if span and (not seconds or start + seconds + _SEGMENT_SLACK_SECONDS < (end or 0)):
            raise _beyond_the_end(path, span)
        if not span and is_cut_short(file, len(samples)):
            raise UnusableClipError(f"undecodable: {path} is cut short, as by an unfinished copy")
    if len(samples) == 0:
        raise UnusableClipError(f"silent: {path} holds no samples")
    return Recording(checked_samples(samples, path), file.samplerate)


def _beyond_the_end(path: Path, span: Span) -> UnusableClipError:
    return UnusableClipError(
        f"bad segment: {path} ends before {span[1] or span[0]:.2f} s. Times are in seconds, "
        "unless their names give a unit, as start_ms and start_sample do"
    )


def checked_samples(samples: np.ndarray, path: Path) -> np.ndarray:
    """Returns decoded samples of any shape, unless a damaged file of floats gave them."""
    if not (np.abs(samples) <= _MAX_LEVEL).all():
        raise UnusableClipError(f"undecodable: {path} has samples that are not numbers, or absurd")
    return samples


def read_span(file: soundfile.SoundFile, span: Span | None, max_seconds: float) -> np.ndarray:
    """Reads `(samples, channels)` from a newly opened file: the span, up to `max_seconds`."""
    start, end = span or (0.0, None)
    first = min(round(start * file.samplerate), file.frames)
    last = round(min(end or float("inf"), start + max_seconds) * file.samplerate)
    if first:
        file.seek(first)
    samples: np.ndarray = file.read(max(0, last - first), "float32", always_2d=True)
    return samples


def stated_seconds(file: soundfile.SoundFile) -> float:
    """The length according to the header, which for some MP3s is an estimate."""
    overstatement = _MP3_BITRATE_RANGE if isinstance(file.name, _OverstatedFile) else 1
    return float(file.frames / file.samplerate / overstatement)


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    """Opens a recording. Read until no samples come: for some MP3s, `frames` is too large."""
    try:
        with ExitStack() as stack:
            if not path.stat().st_size:
                raise UnusableClipError(f"undecodable: {path} is empty")
            stack.enter_context(path.open("rb"))  # unlike libsndfile, this names the cause
            file = stack.enter_context(soundfile.SoundFile(_native(path)))
            if not _MIN_RATE <= file.samplerate <= _MAX_RATE or file.channels > _MAX_CHANNELS:
                raise UnusableClipError(
                    f"undecodable: {path} says that it has {counted(file.channels, 'channel')} "
                    f"at {file.samplerate:,} Hz, but a recording has up to {_MAX_CHANNELS} at "
                    f"{_MIN_RATE:,} to {_MAX_RATE:,} Hz. Export it again"
                )
            if file.format == "MP3" and not _states_its_length(path):
                overstated = stack.enter_context(_OverstatedFile(path))
                file = stack.enter_context(soundfile.SoundFile(overstated))
            elif file.format in ("WAV", "WAVEX") and file.frames == 0:
                unsized = stack.enter_context(_UnsizedWav(path))
                file = stack.enter_context(soundfile.SoundFile(unsized))
            yield file
    except OSError as error:
        raise UnusableClipError(f"undecodable: {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UnusableClipError(
            f"undecodable: {path} ({error.error_string.rstrip('.')}). "
            "If it plays elsewhere, convert it to WAV or FLAC"
        ) from None


class _OverstatedFile(io.FileIO):
    """An MP3 that claims to be longer than it is.

    Without a length header, libsndfile estimates an MP3's length from its size and its first frame,
    and stops there, even in mid-sentence. With this it stops where the data does.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._size = path.stat().st_size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        extra = (_MP3_BITRATE_RANGE - 1) * self._size if whence == os.SEEK_END else 0
        return super().seek(offset + extra, whence)

    def readinto(self, buffer: Any) -> int:
        if self.tell() > self._size:  # the decoder looks for a tag at the claimed end
            super().seek(max(0, self.tell() - (_MP3_BITRATE_RANGE - 1) * self._size))
        return super().readinto(buffer) or 0


class _UnsizedWav(io.FileIO):
    """A WAV whose recorder was cut off and left its size at 0. The size reads as "unknown"."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._head = self.read(4096).replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        if patched := self._head[start : start + count]:
            buffer[: len(patched)] = patched
        return count


def _native(path: Path) -> bytes | str:
    """soundfile cannot encode a POSIX name that is not UTF-8, as unpacked Windows archives have."""
    return os.fsencode(path) if os.name == "posix" else str(path)


def _states_its_length(mp3: Path) -> bool:
    with mp3.open("rb") as file:
        head = file.read(10)
        if head.startswith(b"ID3"):  # skip the tag, whose size is in four bytes of seven bits
            file.seek(sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])), os.SEEK_CUR)
        return re.search(b"Xing|Info", file.read(64)) is not None


def is_cut_short(file: soundfile.SoundFile, decoded: int) -> bool:
    """libsndfile reads a truncated file without complaint, and at most notes it in its log."""
    if file.format == "OGG":
        return "lacks an end-of-stream bit" in file.extra_info and "Junk after" in file.extra_info
    if note := _SIZE_NOTE.search(file.extra_info):
        return int(note[2]) * 1.01 < int(note[1]) < _UNKNOWN_SIZE
    if file.format == "NIST":  # libsndfile ignores the count in its header, which is plain text
        with open(file.name, "rb") as sphere:
            count = re.search(rb"sample_count -i (\d+)", sphere.read(1024))
        return count is not None and decoded * 1.01 < int(count[1])
    return (
        file.format == "MP3"
        and not isinstance(file.name, _OverstatedFile)
        and decoded * 1.01 < file.frames
    )


def read_reference(clip: Path) -> tuple[np.ndarray, int]:
    """A user's reference recording as `(samples,)`, with its sample rate."""
    try:
        recording = read_recording(clip, _MAX_REFERENCE_SECONDS)
    except UnusableClipError as error:
        raise UserError(f"The reference clip {clip} cannot be used: {error}.") from None
    if np.abs(recording.samples).max() < 1e-3:
        raise UserError(f"The reference clip {clip} cannot be used: it is silent.")
    return downmix(recording.samples), recording.sample_rate
