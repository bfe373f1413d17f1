"""Turns long recordings into a corpus: clips in `wavs/`, and a `metadata.csv` to correct by hand.

A ledger records each recording's cuts and how many are done. A finished clip is never visited
again, so corrections and deletions stand, and an interrupted run continues.
"""

import hashlib
import io
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from data.audio.conversion import downmix, to_pcm16
from data.audio.cutting import MAX_SECONDS, clip_spans, speech_probabilities
from data.audio.decoding import read_recording
from data.layouts.audio_files import is_audio, walk
from data.layouts.detect import holds_a_corpus
from data.layouts.fields import stem_of
from data.records import LEDGER
from data.rows import Bounds, UnusableClipError
from inference.recognition import Recogniser
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of
from utils.files import read_versioned_json, write_text, written_aside
from utils.outputs import safe_stem

FORMAT_VERSION = 2  # version 1 knew a recording by its size alone
_CLIPS_TO_TELL_LANGUAGE = 3
CLIPS_AT_ONCE = 8  # a batch reads the weights once, and that is most of the cost of decoding


class Transcription:
    """The corpus in `out`. With `check_language`, speech in another language is refused."""

    def __init__(self, out: Path, recogniser: Recogniser, check_language: bool) -> None:
        self.out = out
        self.list = out / "metadata.csv"
        self._recogniser = recogniser
        self._check_language = check_language
        self._recordings: dict[str, dict[str, Any]] = {}
        self._unfinished: list[str] = []  # the clips in which the recogniser came to no end
        if (out / LEDGER).exists():
            ledger = read_versioned_json(out / LEDGER, FORMAT_VERSION)
            if not isinstance(ledger.get("recordings"), dict):
                raise UserError(
                    f"--transcribe did not write {out / LEDGER}. Give --out a new folder."
                )
            self._recordings = ledger["recordings"]
        elif os.path.lexists(self.list) or os.path.lexists(out / "wavs") or holds_a_corpus(out):
            raise UserError(f"{out} holds a corpus already. Give --out a new folder.")

    def add(self, source: Path) -> list[str]:
        """Transcribes a recording, or all those in a folder. Returns what could not be done."""
        faults = []
        self._unfinished.clear()
        for name, path in self._find_recordings(source).items():
            try:
                self._add_recording(name, path)
            except UnusableClipError as error:
                faults.append(str(error))
        if self._unfinished:
            faults.append(
                f"{self._recogniser.name} never came to an end in {some_of(self._unfinished)}. "
                f"Write their text into {self.list}, or delete their lines."
            )
        return faults

    def _find_recordings(self, source: Path) -> dict[str, Path]:
        """Each recording by the name that its clips will have."""
        if not source.exists():
            raise UserError(f"{source} does not exist.")
        paths = [source]
        if source.is_dir():
            paths = []
            for folder, names in walk(source):
                if folder.resolve() != (self.out / "wavs").resolve():
                    paths += [folder / name for name in names if is_audio(name)]
        if not paths:
            raise UserError(f"There are no recordings in {source}.")
        by_name: dict[str, Path] = {}
        for path in paths:
            relative = path.relative_to(source if source.is_dir() else source.parent)
            name = safe_stem(re.sub(r"[^\w-]+", "_", str(relative.with_suffix(""))))
            if by_name.setdefault(name, path) != path:
                raise UserError(
                    f"{path} and {by_name[name]} would give clips one name. Rename one."
                )
        return by_name

    def _add_recording(self, name: str, path: Path) -> None:
        identity = _identity(path)
        if name not in self._recordings:
            spans = clip_spans(speech_probabilities(path))
            self._refuse_taken_ids(name, path, len(spans))
            self._recordings[name] = {**identity, "spans": spans, "done": 0}
            self._save_ledger()
        record = self._recordings[name]
        if any(record.setdefault(key, value) != value for key, value in identity.items()):
            raise UserError(
                f"{self.out} has clips of another recording named {name}. "
                f"Rename {path}, or give --out a new folder."
            )
        spans, done = record["spans"], record["done"]
        if not spans:
            logger.warning(f"No speech was found in {path}.")
        elif done == len(spans):
            logger.info(f"{path} is transcribed already; its lines stay as they are.")
        else:
            self._refuse_other_language(path, spans)
            listed_ids = self._listed_ids()
            remaining = range(done, len(spans))
            for index in progress(remaining, len(remaining), f"Transcribing {name}"):
                if index == record["done"]:  # otherwise an earlier clip's batch included it
                    self._add_next_clips(name, path, listed_ids)
            logger.info(f"Cut {path} into {counted(len(spans), 'clip')}.")

    def _add_next_clips(self, name: str, path: Path, listed_ids: set[str]) -> None:
        """Transcribes a recording's next few clips, except those that are listed already."""
        record = self._recordings[name]
        start = record["done"]
        spans = record["spans"][start : start + CLIPS_AT_ONCE]
        clips = {}
        for number, span in enumerate(spans, start + 1):
            clip_id = _clip_id(name, number)
            if clip_id not in listed_ids:
                clips[clip_id] = _read_span(path, span)
        texts = self._recogniser.transcribe(list(clips.values())) if clips else []
        for (clip_id, (audio, rate)), text in zip(clips.items(), texts, strict=True):
            if text is None:
                self._unfinished.append(clip_id)
            self._write_clip(clip_id, audio, rate)
            self._append_line(f"{clip_id}|{(text or '').replace('|', ' ')}")
        record["done"] = start + len(spans)
        self._save_ledger()

    def _clip_path(self, clip_id: str) -> Path:
        return self.out / "wavs" / f"{clip_id}.wav"

    def _write_clip(self, clip_id: str, audio: np.ndarray, rate: int) -> None:
        path = self._clip_path(clip_id)
        wav = io.BytesIO()
        soundfile.write(wav, to_pcm16(audio), rate, format="WAV")
        # An interrupted run may have left this very clip without its line.
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == wav.getvalue()):
            raise UserError(
                f"--transcribe did not write {path}, or it was edited since. Move it away, or give "
                f"it a line in {self.list}."
            )
        with written_aside(path) as aside:
            aside.write_bytes(wav.getvalue())

    def _append_line(self, line: str) -> None:
        """Opens the list anew each time, since the user may be correcting it meanwhile."""
        try:
            with self.list.open("ab+", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - 1))
                line_break = "" if file.read(1) in (b"", b"\n") else "\n"
                addition = f"{line_break}{line}\n".encode()
                if file.write(addition) != len(addition):
                    file.truncate(size)  # half a line would pass for a whole transcript
                    raise UserError(f"Cannot add to {self.list}: the disk is full.")
        except OSError as error:
            raise UserError(f"Cannot add to {self.list}: {error.strerror}.") from None

    def _refuse_taken_ids(self, name: str, path: Path, clip_count: int) -> None:
        """Stops if the user's clips have the names that a new recording's would get."""
        listed_ids = self._listed_ids()
        clip_ids = (_clip_id(name, number) for number in range(1, clip_count + 1))
        for clip_id in clip_ids:
            if clip_id in listed_ids or os.path.lexists(self._clip_path(clip_id)):
                raise UserError(
                    f"{self.out} has a clip {clip_id} that --transcribe did not make. "
                    f"Rename {path}, or give --out a new folder."
                )

    def _listed_ids(self) -> set[str]:
        """The ids in the list. Fails if it is another list by now, or cannot be added to."""
        try:
            text = self.list.read_text(encoding="utf-8-sig") if self.list.exists() else ""
        except UnicodeDecodeError:
            text = "\0"  # refused below, like UTF-16
        lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
        if "\0" in text or any(line.count("|") != 1 for line in lines):
            raise UserError(
                f"Cannot add to {self.list}, as it is no longer id|text lines in UTF-8. "
                "Save it so, or give --out a new folder; train_data takes several."
            )
        listed_ids = {stem_of(line.partition("|")[0]) for line in lines}
        listed_recordings = {clip_id.rpartition("_")[0] for clip_id in listed_ids}
        if listed_ids and listed_recordings.isdisjoint(self._recordings):
            raise UserError(
                f"{self.list} holds none of the clips that --transcribe made, so it is not added "
                "to. Give --out a new folder; train_data takes several."
            )
        return listed_ids

    def _refuse_other_language(self, path: Path, spans: list[Bounds]) -> None:
        """Whisper would translate another language, and the transcripts would look right."""
        if not self._check_language:
            return
        longest = sorted(spans, key=lambda span: span[0] - span[1])[:_CLIPS_TO_TELL_LANGUAGE]
        heard = self._recogniser.other_language([_read_span(path, span) for span in longest])
        if heard:
            raise UserError(
                f"{path} sounds like '{heard}', not '{self._recogniser.language}'. "
                f"Name its language, as in --set text.language={heard}"
            )

    def _save_ledger(self) -> None:
        ledger = {"format_version": FORMAT_VERSION, "recordings": self._recordings}
        write_text(self.out / LEDGER, json.dumps(ledger))


def _clip_id(recording_name: str, number: int) -> str:
    return f"{recording_name}_{number:04}"


def _identity(path: Path) -> dict[str, int | str]:
    """What tells a recording from another of its name. A recorder may make all of one size."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnusableClipError(f"Cannot read {path}: {error.strerror}.") from None
    return {"bytes": path.stat().st_size, "sha256": digest}


def _read_span(path: Path, span: Bounds) -> tuple[np.ndarray, int]:
    recording = read_recording(path, MAX_SECONDS + 1, (span[0], span[1]))
    return downmix(recording.samples), recording.sample_rate
