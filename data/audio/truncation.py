"""Tells a recording from the first part of one. Decoders read either without complaint."""

import os
import re
from contextlib import suppress
from pathlib import Path

import av
import soundfile

_SLACK_SHARE = 0.01
_SLACK_SECONDS = 0.15  # for a codec's delay and padding, which some containers count
# Recorders that stream write a placeholder of about this size or more in the header.
_UNKNOWN_SIZE = 0x7FFF0000
# Where libsndfile's log compares a stated size with the file's: in WAV, AIFF, AU, W64 and RF64.
_SIZE_NOTE = re.compile(
    r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)\)"
)
# In these, FFmpeg takes the length from the file's size, and only libsndfile notes the header's.
_SIZED_BY_FILE = ("wav", "w64", "aiff", "au", "ogg")


def is_cut_short(path: Path, container: av.container.InputContainer, seconds: float) -> bool:
    """Whether the file should last longer than the `seconds` that were decoded."""
    if container.format.name in _SIZED_BY_FILE:
        return _libsndfile_misses_the_end(path)
    stated = _exactly_stated_seconds(container)
    return stated is not None and seconds * (1 + _SLACK_SHARE) + _SLACK_SECONDS < stated


def _exactly_stated_seconds(container: av.container.InputContainer) -> float | None:
    name = container.format.name
    stream = container.streams.audio[0]
    # An MP3's encoder states the length along with its delay, which gives the stream a start.
    is_stated_mp3 = name == "mp3" and bool(stream.start_time)
    if (name in ("flac", "nistsphere") or "mp4" in name or is_stated_mp3) and stream.time_base:
        return float((stream.duration or 0) * stream.time_base)
    if "matroska" in name and len(container.streams) == 1 and container.duration:
        return (container.duration - (container.start_time or 0)) / av.time_base
    return None


def _libsndfile_misses_the_end(path: Path) -> bool:
    log = ""
    with suppress(soundfile.LibsndfileError):  # a codec that it lacks
        # It cannot encode a POSIX name that is not UTF-8, as unpacked Windows archives have.
        log = soundfile.info(os.fsencode(path) if os.name == "posix" else path).extra_info
    if note := _SIZE_NOTE.search(log):
        return int(note[2]) * (1 + _SLACK_SHARE) < int(note[1]) < _UNKNOWN_SIZE
    return "lacks an end-of-stream bit" in log and "Junk after" in log
