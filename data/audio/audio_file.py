"""The sound of any audio or video file, decoded piece by piece with PyAV."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import av
import numpy as np

from data.audio.truncation import is_cut_short
from data.rows import UnusableClipError
from utils.errors import counted

# A header that says anything else is damaged, and converting its audio could take any time.
_MIN_RATE, _MAX_RATE = 4000, 768_000
_MAX_CHANNELS = 64
_SKIPPED_AT_ONCE = 1 << 18  # samples
# A playlist could otherwise make FFmpeg open other files, or the network.
_NO_OTHER_SOURCES = {"protocol_whitelist": "none"}
_SAMPLE_EXACT_CONTAINERS = ("wav", "w64", "flac", "aiff", "au", "nistsphere")


class AudioFile:
    """An open recording. Every failure is an `UnusableClipError` that names it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = 0  # in samples
        with ExitStack() as stack, self._naming_faults():
            if not path.stat().st_size:
                raise self._fault("is empty")
            file = stack.enter_context(io.FileIO(path))
            file.name = f"audio{path.suffix.lower()}"  # a hint; the real name may not be UTF-8
            self._container = stack.enter_context(
                av.open(file, "r", container_options=_NO_OTHER_SOURCES, metadata_errors="ignore")
            )
            if not self._container.streams.audio:
                raise self._fault("has no sound")
            self._stream = self._container.streams.audio[0]
            codec = self._stream.codec_context
            if codec is None:
                raise self._fault("is in a codec that FFmpeg lacks. Export it as WAV or FLAC")
            self.sample_rate: int = codec.sample_rate
            self.channels: int = codec.channels
            self._check_header()
            if codec.name == "flac":
                codec.options = {"err_detect": "crccheck+explode"}
            self._blocks = self._decoded()
            self._unread = np.zeros((0, self.channels), np.float32)
            self._opened = stack.pop_all()

    def close(self) -> None:
        self._opened.close()

    @property
    def stated_seconds(self) -> float | None:
        """The length according to the header. That of an MP3 or AAC stream may be an estimate."""
        stream = self._stream
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    @cached_property
    def can_jump(self) -> bool:
        """Whether a seek lands on a known sample. Other files are read up to the place."""
        is_lossless = self._stream.codec_context.name.startswith(("pcm_", "flac"))
        return is_lossless and self._container.format.name in _SAMPLE_EXACT_CONTAINERS

    def seek(self, sample: int) -> None:
        """Goes to a sample, or to the end. Unless the file `can_jump`, only forwards."""
        if self.can_jump and sample != self.position:
            last = round((self.stated_seconds or 0) * self.sample_rate) - 1
            with self._naming_faults():
                self._container.seek(max(0, min(sample, last)), stream=self._stream)
            self._blocks = self._decoded(has_jumped=True)
            self._unread = next(self._blocks, self._unread[:0])
        while self.position < sample:
            if not len(self.read(min(sample - self.position, _SKIPPED_AT_ONCE))):
                return

    def read(self, count: int) -> np.ndarray:
        """The next `(samples, channels)` floats: `count` of them, or fewer at the end."""
        blocks = [self._unread]
        available = len(self._unread)
        while available < count and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            available += len(block)
        samples, self._unread = np.split(np.concatenate(blocks), [count])
        self.position += len(samples)
        return samples

    def require_whole(self) -> None:
        """Call at the end of the file, to tell it from the end of an unfinished copy."""
        seconds = self.position / self.sample_rate
        if is_cut_short(self.path, self._container, seconds):
            raise self._fault("is cut short, as by an unfinished copy")

    def _decoded(self, has_jumped: bool = False) -> Iterator[np.ndarray]:
        # An MP4 pads its last frame, and states where the sound really ends.
        is_mp4 = "mp4" in self._container.format.name
        end = round((self.stated_seconds or 0) * self.sample_rate) if is_mp4 else 0
        first = count = 0
        with self._naming_faults():
            for frame in self._frames():
                if (frame.sample_rate, frame.layout.nb_channels) != (
                    self.sample_rate,
                    self.channels,
                ):
                    raise self._fault("changes its rate or channels midway. Export it again")
                if has_jumped and not count:
                    self.position = first = frame.pts or 0
                if self.can_jump and frame.pts != first + count:  # FFmpeg passed over a bad frame
                    raise self._fault(f"is damaged at {(first + count) / self.sample_rate:.1f} s")
                block = _as_floats(frame)
                yield block[: end - count] if count < end < count + len(block) else block
                count += len(block)

    def _frames(self) -> Iterator[av.AudioFrame]:
        """A stream may begin or end within a packet. A bad one between good ones is damage."""
        has_begun = False
        damage = None
        for packet in self._container.demux(self._stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                damage = error if has_begun else None
                continue
            if frames and damage:
                raise damage
            has_begun = has_begun or bool(frames)
            yield from frames

    def _check_header(self) -> None:
        is_usual_rate = _MIN_RATE <= self.sample_rate <= _MAX_RATE
        if not (is_usual_rate and 0 < self.channels <= _MAX_CHANNELS):
            raise self._fault(
                f"says that it has {counted(self.channels, 'channel')} at {self.sample_rate:,} Hz, "
                f"but a recording has up to {_MAX_CHANNELS} at {_MIN_RATE:,} to {_MAX_RATE:,} Hz. "
                "Export it again"
            )

    def _fault(self, predicate: str) -> UnusableClipError:
        return UnusableClipError(f"undecodable: {self.path} {predicate}")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise self._fault(f"is damaged, or is no recording ({error.strerror})") from None
        except OSError as error:
            raise self._fault(f"cannot be read: {error.strerror}") from None


def _as_floats(frame: av.AudioFrame) -> np.ndarray:
    """`(samples, channels)`, with full scale at 1."""
    array = frame.to_ndarray()
    samples = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    full_scale = 2.0 ** (8 * samples.itemsize - 1)
    silence = full_scale if samples.dtype.kind == "u" else 0
    return (samples.astype(np.float32) - silence) / full_scale
