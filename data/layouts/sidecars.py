"""A transcript file for each clip: beside it (.txt, .lab, LibriTTS) or in VCTK's `txt/` tree."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from data.layouts.audio_files import folded, is_audio, walk
from data.layouts.fields import make_row, numbered_lines
from data.rows import Rejection, Row
from utils.console import logger
from utils.errors import UserError, counted
from utils.names import is_stock_name
from utils.settings import DatasetSettings

# Each ending with the field that it holds, best first.
_ENDINGS = {
    ".original.txt": "text",
    ".normalized.txt": "normalised",
    ".txt": "text",
    ".lab": "text",
}
_DOCUMENT = re.compile(r"(?i)readme|licen[cs]e|source|copying|notes?\b|speaker-info")
_TIMED_LABEL = re.compile(r"(?m)^\s*[\d.]+\s+[\d.]+\s+\S+\s*$")

Transcripts = dict[str, dict[str, Path]]  # by stem, then by ending


def transcripts_in(folder: Path, names: Iterable[str]) -> Transcripts:
    found: Transcripts = {}
    for name in names:
        ending = next((ending for ending in _ENDINGS if name.lower().endswith(ending)), None)
        if ending:
            stem = name[: -len(ending)]
            found.setdefault(stem_key(stem) if is_audio(stem) else folded(stem), {})[ending] = (
                folder / name
            )
    return found


def is_document(name: str) -> bool:
    return _DOCUMENT.match(name) is not None


def stem_key(audio_name: str) -> str:
    return folded(os.path.splitext(audio_name)[0])


def read_sidecars(
    root: Path, folders: Iterable[tuple[Path, list[str]]], settings: DatasetSettings
) -> list[Row | Rejection]:
    """Clips in `folders` of `root`. A top folder with a name of its own is a speaker."""
    rows: list[Row | Rejection] = []
    for folder, names in folders:
        transcripts = transcripts_in(folder, names)
        speaker = next((p for p in folder.relative_to(root).parts if not is_stock_name(p)), "")
        rows += _pair(folder, list(filter(is_audio, names)), transcripts, speaker, settings)
    return rows


def is_vctk(root: Path) -> bool:
    return (root / "txt").is_dir() and any(path.is_dir() for path in root.glob("wav*"))


def read_vctk(root: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    """`txt/<speaker>/<id>.txt` with `wav48*/<speaker>/<id>[_mic1].*`."""
    audio_root = max(path for path in root.glob("wav*") if path.is_dir())
    rows: list[Row | Rejection] = []
    second_takes = 0
    texts = {folder.relative_to(root / "txt"): names for folder, names in walk(root / "txt")}
    sounds = {folder.relative_to(audio_root): names for folder, names in walk(audio_root)}
    for place in sorted(texts.keys() | sounds.keys()):
        transcripts = transcripts_in(root / "txt" / place, texts.get(place, []))
        clips = {}
        for name in filter(is_audio, sounds.get(place, [])):
            stem = re.sub(r"_mic\d$", "", stem_key(name))
            second_takes += stem in clips
            if stem not in clips:
                clips[stem] = name
                if stem in transcripts:
                    transcripts[stem_key(name)] = transcripts.pop(stem)
        speaker = place.parts[0] if place.parts else ""
        rows += _pair(audio_root / place, list(clips.values()), transcripts, speaker, settings)
    if second_takes:
        logger.info(f"Not used: {counted(second_takes, 'file')} from VCTK's second microphone.")
    return rows


def _pair(
    folder: Path,
    clips: list[str],
    transcripts: Transcripts,
    speaker: str,
    settings: DatasetSettings,
) -> list[Row | Rejection]:
    rows = [
        _row(folder / name, transcripts.get(stem_key(name)), speaker, settings) for name in clips
    ]
    paired = {stem_key(name) for name in clips}
    for stem, files in transcripts.items():
        if stem not in paired and not is_document(stem):
            file = next(iter(files.values()))
            rows.append(
                Rejection(file.name.split(".")[0], file, 1, f"missing audio: none in {folder}")
            )
    return rows


def _row(
    audio: Path, files: dict[str, Path] | None, speaker: str, settings: DatasetSettings
) -> Row | Rejection:
    bare = Row(audio.stem, audio, "", audio, 1)
    if not files:
        return bare.rejected(f"no transcript: {audio.stem}.txt or .lab is missing")
    fields = {"speaker": audio.stem.split("_")[0] if ".normalized.txt" in files else speaker}
    present = [ending for ending in _ENDINGS if ending in files]
    try:
        for ending in present:
            if _ENDINGS[ending] not in fields:
                lines = numbered_lines(files[ending], settings)
                fields[_ENDINGS[ending]] = "\n".join(line for _, line in lines)
    except UserError as error:
        return bare.rejected(f"unreadable transcript: {error.message}")
    if _TIMED_LABEL.search(fields.get("text", "")) and present[0] == ".lab":
        return bare.rejected(f"no transcript: {files['.lab'].name} holds timed labels")
    return make_row(fields, audio, files[present[0]], 1)
