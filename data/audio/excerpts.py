"""Small MP3s of clips, for pages that carry their own audio."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from data.audio.conversion import downmix, resample, to_pcm16
from data.audio.decoding import read_span
from data.cache import Entry, FeatureCache, Features, load_arrays
from data.code_digest import code_digest
from data.rows import Row, UnusableClipError

_MAX_SECONDS = 30
_RATE = 22050


def excerpt_addresses(rows: Sequence[Row], cache: Path) -> list[str | None]:
    """A `data:` URL of each row's unprocessed recording, or None if it cannot be decoded."""
    entries = FeatureCache(cache, "excerpts", {"code": code_digest(_excerpt)}).fill(rows, _excerpt)
    return [_address(entry) if isinstance(entry, Entry) else None for entry in entries]


def _address(entry: Entry) -> str:
    return f"data:audio/mpeg;base64,{base64.b64encode(load_arrays(entry)['mp3'].data).decode()}"


def _excerpt(row: Row) -> Features:
    samples, rate = read_span(row.audio, row.span, _MAX_SECONDS)
    if len(samples) == 0:
        raise UnusableClipError("silent: no samples")
    audio = resample(downmix(np.nan_to_num(samples, posinf=0, neginf=0)), rate, _RATE)
    encoded = io.BytesIO()
    soundfile.write(encoded, to_pcm16(audio), _RATE, format="MP3")
    return Features({}, {"mp3": np.frombuffer(encoded.getvalue(), np.uint8)})
