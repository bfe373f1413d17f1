"""Encodes audio piece by piece, into a file or into a stream that cannot seek."""

from collections.abc import Callable
from fractions import Fraction
from types import TracebackType
from typing import BinaryIO, NamedTuple, Self

import av
import numpy as np


class AudioFormat(NamedTuple):
    container: str  # FFmpeg's names
    codec: str
    media_type: str
    bits_per_second: int | None = None
    options: dict[str, str] = {}


FORMATS = {
    "wav": AudioFormat("wav", "pcm_s16le", "audio/wav"),
    "flac": AudioFormat("flac", "flac", "audio/flac"),
    "mp3": AudioFormat("mp3", "libmp3lame", "audio/mpeg", 80_000, {"id3v2_version": "0"}),
    # A page is held back until it is full, and would by default hold a second.
    "opus": AudioFormat("ogg", "libopus", "audio/ogg", 48_000, {"page_duration": "200000"}),
    "m4a": AudioFormat("ipod", "aac", "audio/mp4", 80_000),
    "aac": AudioFormat("adts", "aac", "audio/aac", 80_000),
    "pcm": AudioFormat("s16le", "pcm_s16le", "audio/pcm"),  # 16 bits, without a header
}
# An M4A's index comes last, unless the file is written in fragments that each have their own.
_FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "1000000"}


class _GuardedFile:
    """Keeps a failure to write from FFmpeg, which would print it and raise another in its place."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: OSError | None = None
        self.seekable = file.seekable
        self.tell = file.tell

    def write(self, content: bytes) -> int:
        self._attempt(self._file.write, content)
        return len(content)

    def seek(self, offset: int, whence: int) -> int:
        self._attempt(self._file.seek, offset, whence)  # which writes what is buffered
        return self._file.tell()

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _attempt(self, operation: Callable[..., object], *arguments: object) -> None:
        try:
            if self._failure is None:
                operation(*arguments)
        except OSError as failure:
            self._failure = failure


class Encoder:
    """Leaving its block ends the audio. Only in a `file` that can seek is its length noted."""

    def __init__(
        self, file: BinaryIO, format_name: str, sample_rate: int, encoded_rate: int | None = None
    ) -> None:
        """`encoded_rate` is by default the `sample_rate`, or the next that the format allows."""
        audio_format = FORMATS[format_name]
        # Without bitexact, a WAV header would name the encoder, and an Ogg stream differ at random.
        options = {"fflags": "+bitexact", "flush_packets": "1", **audio_format.options}
        if format_name == "m4a" and not file.seekable():
            options |= _FRAGMENTED
        self._file = _GuardedFile(file)
        self._container = av.open(
            self._file, "w", audio_format.container, container_options=options
        )
        allowed = av.Codec(audio_format.codec, "w").audio_rates or [sample_rate]
        nearest = min((rate for rate in allowed if rate >= sample_rate), default=max(allowed))
        stream = self._container.add_stream(audio_format.codec, encoded_rate or nearest)
        assert isinstance(stream, av.AudioStream)
        stream.layout = "mono"
        if audio_format.bits_per_second:
            stream.bit_rate = audio_format.bits_per_second
        self._stream = stream
        self._sample_rate = sample_rate
        self._samples = 0

    def write(self, audio: np.ndarray) -> None:
        """`audio` is `(samples,)`, between -1 and 1."""
        if len(audio) == 0:
            return
        whole_numbers = np.round(audio * 32768).clip(-32768, 32767).astype(np.int16)
        frame = av.AudioFrame.from_ndarray(whole_numbers[None], "s16", "mono")
        frame.sample_rate = self._sample_rate
        frame.time_base = Fraction(1, self._sample_rate)
        frame.pts = self._samples
        self._samples += len(audio)
        self._container.mux(self._stream.encode(frame))
        self._file.raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        with self._container:
            if kind is None:
                self._container.mux(self._stream.encode(None))
        if kind is None:
            self._file.raise_failure()
