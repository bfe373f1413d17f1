"""A transcript file for each clip: beside it (.txt, .lab, LibriTTS) or in VCTK's `txt/` tree."""

import re
from collections.abc import Iterable
from pathlib import Path

from data.layouts.audio_files import audio_stem, folded, format_rank, is_audio, walk
from data.layouts.cues import is_label_file
from data.layouts.fields import make_row, numbered_lines
from data.layouts.recording_studio import is_prompt_group, without_clicks
from data.layouts.timed_text import cue_files, read_timed_text
from data.rows import Rejection, Row
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.names import corpus_name, is_stock_name
from utils.settings import DatasetSettings

# Each ending with the field that it holds, best first.
_ENDINGS = {
    ".original.txt": "text",
    ".normalized.txt": "normalised",
    ".txt": "text",
    ".lab": "text",
}
_DOCUMENT = re.compile(r"(?i)readme|licen[cs]e|source|copying|notes?\b|speaker-info")
# Lines of Audacity's and Festival's label files, and of HTK's.
_TIMED_LABEL = re.compile(r"(?m)^\s*(\d+\.\d+\s+[\d.]+\s+\S|\d+\s+\d{5,}\s+\S)")
_VCTK_AUDIO = ("wav48_silence_trimmed", "wav48", "wavs", "wav")

Transcripts = dict[str, dict[str, Path]]  # by stem, then by ending


def transcripts_in(folder: Path, names: Iterable[str], clips: Iterable[str]) -> Transcripts:
    """Finds transcript files by the stem of their clip, ignoring letter case and Unicode form."""
    stems = {audio_stem(clip) for clip in clips}
    by_folded = {folded(stem): stem for stem in stems}
    found: Transcripts = {}
    for name in names:
        if ending := next((ending for ending in _ENDINGS if name.lower().endswith(ending)), None):
            stem = audio_stem(name[: -len(ending)])
            stem = stem if stem in stems else by_folded.get(folded(stem), stem)
            found.setdefault(stem, {})[ending] = folder / name
    return found


def has_sidecars(folder: Path, names: list[str]) -> bool:
    clips = list(filter(is_audio, names))
    has_texts = not transcripts_in(folder, names, clips).keys().isdisjoint(map(audio_stem, clips))
    return has_texts or bool(cue_files(folder, names))


def is_document(name: str) -> bool:
    return _DOCUMENT.match(name) is not None


def read_sidecars(
    root: Path,
    folders: Iterable[tuple[Path, list[str]]],
    settings: DatasetSettings,
    needs_text: bool,
) -> list[Row | Rejection]:
    """Reads the clips in `folders`. A top folder with a distinctive name is a speaker or style.

    Without `needs_text`, timed text does not divide its recording.
    """
    rows: list[Row | Rejection] = []
    for folder, names in folders:
        clips = list(filter(is_audio, names))
        is_studio = is_prompt_group(folder, clips)
        parts = folder.relative_to(root).parts[: -2 if is_studio else None]
        names_above = (part for part in parts if not is_stock_name(part))
        speaker = next(names_above, "") if settings.sub_folders == "speakers" else corpus_name(root)
        transcripts = transcripts_in(folder, names, clips)
        timed = _timed_texts(folder, names, transcripts) if needs_text else {}
        for stem, name in sorted(_best_formats(clips).items()):
            if stem in timed:
                rows += read_timed_text(folder / name, timed[stem], speaker, settings)
        clips = [name for name in clips if audio_stem(name) not in timed]
        used_texts = {file.stem for files in timed.values() for file in files} | timed.keys()
        transcripts = {stem: files for stem, files in transcripts.items() if stem not in used_texts}
        paired = _pair(folder, clips, transcripts, speaker, settings)
        rows += without_clicks(paired, settings) if is_studio else paired
    return rows


def _timed_texts(folder: Path, names: list[str], transcripts: Transcripts) -> dict[str, list[Path]]:
    """Subtitles and labels come before a plain transcript, and that before a TextGrid."""
    timed = cue_files(folder, names)
    for stem in set(map(audio_stem, filter(is_audio, names))) & transcripts.keys():
        text = transcripts[stem].get(".txt")
        if text and is_label_file(text):
            timed[stem] = [text]
        elif stem in timed and timed[stem][0].suffix.lower() == ".textgrid":
            del timed[stem]
    return timed


def _best_formats(clips: list[str]) -> dict[str, str]:
    """The one file to use of each stem."""
    return {audio_stem(name): name for name in sorted(clips, key=format_rank, reverse=True)}


def is_vctk(root: Path) -> bool:
    return (root / "txt").is_dir() and any(path.is_dir() for path in root.glob("wav*"))


def read_vctk(root: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    """`txt/<speaker>/<id>.txt` with `wav48*/<speaker>/<id>[_mic1].*`."""
    folders = sorted(path.name for path in root.glob("wav*") if path.is_dir())
    usual = [name for name in _VCTK_AUDIO if name in folders]
    if not usual and len(folders) > 1:
        raise UserError(f"{root} has several audio folders: {some_of(folders)}. Call one wavs.")
    audio_root = root / (usual or folders)[0]
    logger.info(f"Reading {root / 'txt'} with {audio_root}")
    rows: list[Row | Rejection] = []
    second_takes = 0
    texts = {folder.relative_to(root / "txt"): names for folder, names in walk(root / "txt")}
    sounds = {folder.relative_to(audio_root): names for folder, names in walk(audio_root)}
    for place in sorted(texts.keys() | sounds.keys()):
        clips: dict[str, str] = {}
        for name in filter(is_audio, sounds.get(place, [])):
            utterance = re.sub(r"_mic\d$", "", audio_stem(name))
            if clips.setdefault(utterance, name) != name:
                second_takes += 1
        by_utterance = transcripts_in(root / "txt" / place, texts.get(place, []), clips)
        by_stem = {audio_stem(clips.get(name, name)): files for name, files in by_utterance.items()}
        speaker = place.parts[0] if place.parts else ""
        rows += _pair(audio_root / place, list(clips.values()), by_stem, speaker, settings)
    if second_takes:
        logger.info(f"Not used: {counted(second_takes, 'file')} of a second microphone or format.")
    return rows


def _pair(
    folder: Path,
    clips: list[str],
    transcripts: Transcripts,
    speaker: str,
    settings: DatasetSettings,
) -> list[Row | Rejection]:
    best = _best_formats(clips)
    rows = []
    for name in clips:
        stem = audio_stem(name)
        if best[stem] == name:
            rows.append(_row(folder / name, transcripts.get(stem), speaker, settings))
        else:
            rows.append(Rejection(stem, folder / name, 1, f"duplicate: {best[stem]} is used"))
    for stem, files in transcripts.items():
        if stem not in best and not is_document(stem):
            file = next(iter(files.values()))
            reason = f"missing audio: none in {folder}"
            rows.append(Rejection(file.name.split(".")[0], file, 1, reason))
    return rows


def _row(
    audio: Path, files: dict[str, Path] | None, speaker: str, settings: DatasetSettings
) -> Row | Rejection:
    bare = Row(audio.stem, audio, "", audio, 1, speaker)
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
    if _TIMED_LABEL.search(fields.get("text", "")):
        return bare.rejected(f"no transcript: {files[present[0]].name} holds timed labels")
    return make_row(fields, audio, files[present[0]], 1)
