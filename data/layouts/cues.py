"""Reads timed text: subtitles, Audacity's labels and TextGrids."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pysubs2

from data.layouts.fields import clean
from data.textgrid_reading import read_textgrid
from utils.errors import UserError
from utils.files import read_text
from utils.settings import DatasetSettings

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")
CUE_SUFFIXES = (*SUBTITLE_SUFFIXES, ".textgrid")

_SECONDS = r"(\d+(?:[.,]\d+)?)"
_LABEL = re.compile(rf"\s*{_SECONDS}\s+{_SECONDS}(?:\s+(.*))?")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_MARKUP = re.compile(r"<rt>.*?</rt>|</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\}")
_SOUND = re.compile(r"\[[^][]*\]|\([^()]*\)|（[^（）]*）")
# Between sentences, asterisks describe a sound. Within one, they stress a word.
_STARRED_SOUND = re.compile(r"(?:^|(?<=[.!?] ))\*[^*]+\*(?=\s*$|\s+[^\sa-z])", re.MULTILINE)
_SONG = re.compile("[♪♫♬]")
_NEW_TURN = re.compile(r"(?m)^\s*(?:[-–—]\s*(?=\D)|>>+\s*)")
_NAMED_TURN = re.compile(r"(?m)^\s*(?!I:)([A-ZÀ-Þ][A-ZÀ-Þ\d .'-]{1,24}):\s+")
# What WebVTT has beside its cues, and pysubs2 would take for their text.
_VTT_BLOCK = re.compile(r"(?m)^(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_VTT_IDENTIFIER = re.compile(r"(?<=\n\n)(?!.*-->).+\n(?=.*-->)")
_FINE_TIERS = re.compile(r"(?i).*\b(phones?|phonemes?|syllables?|tones?|segments?|mau)$")
_TEXT_TIERS = re.compile(r"(?i)(?:(.*) - )?(sentences?|utterances?|text|transcript\w*|ort\w*)")
_WORD_TIERS = re.compile(r"(?i)(?:(.*) - )?words?")


class Cue(NamedTuple):
    start: float
    end: float
    text: str  # empty, if it only describes a sound
    number: int  # its place in the file
    speaker: str = ""
    begins_turn: bool = False  # another person speaks from here on
    fault: str | None = None


def read_cues(path: Path, settings: DatasetSettings) -> list[Cue]:
    """The file's cues in the order of time."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        cues = _intervals(path)
    else:
        text = read_text(path, settings.encoding, "dataset_params.encoding")
        cues = _subtitles(path, text) if suffix in SUBTITLE_SUFFIXES else _labels(path, text)
    ordered = sorted(cues, key=lambda cue: cue.start)
    if not ordered:
        raise UserError(f"{path} holds no timed text.")
    return ordered


def is_label_file(path: Path) -> bool:
    """Whether a text file begins as Audacity's labels do: with a start and an end."""
    if path.suffix.lower() != ".txt":
        return False
    with suppress(OSError), path.open("rb") as file:
        # Whatever its encoding, its digits are among these bytes.
        start = file.read(200).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \r\n")
        return re.match(rb"\d+[.,]\d+[ \t]+\d+[.,]\d+[ \t]|\d+\t[\d.,]+\t", start) is not None
    return False


def _subtitles(path: Path, text: str) -> Iterator[Cue]:
    if text.lstrip().startswith("WEBVTT"):
        text = _VTT_IDENTIFIER.sub("", _VTT_BLOCK.sub("", text))
    try:
        events = pysubs2.SSAFile.from_string(text, keep_unknown_html_tags=True)
    except (pysubs2.exceptions.Pysubs2Error, ValueError):
        raise UserError(f"{path} holds no subtitles that can be read. Save it as SRT.") from None
    shown: list[str] = []
    speaker = ""
    for number, event in enumerate(events, 1):
        if event.is_comment:
            continue
        lines = [_plain(line) for line in event.plaintext.split("\n")]
        lines = [line for line in lines if line]
        # Captions that roll up show the last line again, above the new one or for a moment alone.
        is_rolling = (
            bool(lines) and shown[-1:] == lines[:1] and (len(lines) > 1 or event.duration < 100)
        )
        new_lines = lines[1:] if is_rolling else lines
        shown = lines
        if is_rolling and not new_lines:
            continue
        words = "\n".join(new_lines)
        has_lower_case = words != words.upper()
        names = _VOICE.findall(event.text) + (_NAMED_TURN.findall(words) if has_lower_case else [])
        speaker = clean(names[0] if names else event.name or speaker)
        turns = list(_NEW_TURN.finditer(words))
        fault = None
        if len(set(names)) > 1 or any(turn.start() > 0 for turn in turns):
            fault = "several speakers: they share one subtitle"
        words = _NEW_TURN.sub("", words)
        words = _NAMED_TURN.sub("", words) if has_lower_case else words
        cue = Cue(event.start / 1000, event.end / 1000, "", number, speaker, bool(turns), fault)
        yield _with_words(cue, words)


def _labels(path: Path, text: str) -> Iterator[Cue]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith("\\"):  # a backslash begins a label's frequencies
            continue
        label = _LABEL.fullmatch(line)
        if label is None:
            raise UserError(
                f"{path}, line {number}: write a label as start, end and text, with tabs."
            )
        start, end = (float(time.replace(",", ".")) for time in label.group(1, 2))
        cue = Cue(start, end, "", number)
        if end <= start:
            cue = cue._replace(fault="bad segment: the label marks a point, and not a stretch")
        yield _with_words(cue, label[3] or "")


def _intervals(path: Path) -> Iterator[Cue]:
    """Of the tiers of sentences, or else of words. Any other tier is named after its speaker."""
    grid = read_textgrid(path)
    names = [name for name in grid.tiers if not _FINE_TIERS.fullmatch(name)]
    speakers = {name: name for name in names}
    for pattern in (_WORD_TIERS, _TEXT_TIERS):
        matches = filter(None, map(pattern.fullmatch, names))
        speakers = {match[0]: match[1] or "" for match in matches} or speakers
    for name, speaker in speakers.items():
        for number, (start, end, label) in enumerate(grid.tiers[name], 1):
            if label.strip() not in ("", "sil", "sp", "<eps>"):
                cue = Cue(start, end, "", number, speaker if len(speakers) > 1 else "")
                if label.strip() in ("<unk>", "spn"):
                    cue = cue._replace(fault=f"no transcript: a word is only {label}")
                yield _with_words(cue, label)


def _plain(line: str) -> str:
    return clean(html.unescape(_MARKUP.sub("", line)))


def _with_words(cue: Cue, text: str) -> Cue:
    """Sounds and songs are not transcripts."""
    unstarred = _STARRED_SOUND.sub("", text).replace("*", "")
    words = "" if _SONG.search(text) else clean(_SOUND.sub(" ", unstarred))
    words = re.sub(r" (?=[,.])(?!\.\.)", "", words) if _SOUND.search(text) else words
    return cue._replace(text=words if any(map(str.isalnum, words)) else "")
