"""Subtitles for spoken text, timed by the audio of each sentence."""

import html
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from data.text.script_sentences import EMPHASIS
from inference.speaking.narration import Piece
from utils.files import write_text

SUFFIXES = (".srt", ".vtt")

_LINE_CHARACTERS = 42
_MAX_CUE_CHARACTERS = 3 * _LINE_CHARACTERS


class _Cue(NamedTuple):
    start: float
    end: float
    text: str


class Subtitles:
    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._sentences: list[_Cue] = []

    def noting(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Yields the pieces unchanged, and notes when each sentence is heard."""
        samples = 0
        line = None
        for piece in pieces:
            start = samples / self._sample_rate
            samples += len(piece.audio)
            if piece.line is not None:
                if piece.line is line:  # a long sentence comes in several pieces
                    start = self._sentences.pop().start
                self._sentences.append(_Cue(start, samples / self._sample_rate, piece.line.text))
            line = piece.line
            yield piece

    def write(self, path: Path) -> None:
        """Writes SubRip or WebVTT, as the suffix says."""
        is_vtt = path.suffix.lower() == ".vtt"
        cues = (cue for sentence in self._sentences for cue in _short_cues(sentence))
        blocks = ["WEBVTT\n"] if is_vtt else []
        for number, (start, end, text) in enumerate(cues, 1):
            times = f"{_timestamp(start)} --> {_timestamp(end)}"
            lines = textwrap.fill(text, _LINE_CHARACTERS, break_on_hyphens=False)
            if is_vtt:
                blocks.append(f"{times.replace(',', '.')}\n{html.escape(lines, quote=False)}\n")
            else:
                blocks.append(f"{number}\n{times}\n{_inert_in_srt(lines)}\n")
        write_text(path, "\n".join(blocks))


def _short_cues(sentence: _Cue) -> Iterator[_Cue]:
    """Divides a long sentence into even parts, whose times are estimated from their lengths."""
    text = EMPHASIS.sub("", " ".join(sentence.text.split()))
    parts = [text]
    if len(text) > _MAX_CUE_CHARACTERS:
        count = -(-len(text) // (2 * _LINE_CHARACTERS))
        parts = textwrap.wrap(text, len(text) // count + 10, break_on_hyphens=False)
    seconds_per_character = (sentence.end - sentence.start) / max(1, sum(map(len, parts)))
    start = sentence.start
    for part in parts:
        end = start + len(part) * seconds_per_character
        yield _Cue(start, end, part)
        start = end


def _timestamp(seconds: float) -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, rest = divmod(whole_seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest:02},{milliseconds:03}"


def _inert_in_srt(text: str) -> str:
    """SubRip has no escapes, so an invisible joiner keeps text from being taken for markup."""
    return re.sub(r"<(?=[/A-Za-z])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", text)
