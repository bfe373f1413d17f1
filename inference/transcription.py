"""Turns long recordings into a corpus: clips in `wavs/`, and a `metadata.csv` to correct by hand.

A ledger records each recording's cuts and how many are done. A finished clip is never visited
again, so corrections and deletions stand, and an interrupted run continues.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from data.audio.conversion import downmix, to_pcm16
from data.audio.cutting import MAX_SECONDS, clip_spans, speech_probabilities
from data.audio.decoding import read_recording
from data.layouts.audio_files import is_audio, walk
from data.layouts.fields import stem_of
from data.records import LEDGER
from data.rows import Bounds, UnusableClipError
from inference.recognition import Recogniser
from utils.console import logger, progress
from utils.errors import UserError, counted
from utils.files import read_versioned_json, write_text, written_aside

FORMAT_VERSION = 1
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
        if (out / LEDGER).exists():
            self._recordings = read_versioned_json(out / LEDGER, FORMAT_VERSION)["recordings"]
        elif self.list.exists() or (out / "wavs").exists():
            raise UserError(f"{out} holds a corpus already. Give --out a new folder.")

    def add(self, source: Path) -> list[str]:
        """Transcribes a recording, or all those in a folder. Returns why any could not be read."""
        faults = []
        for name, path in self._find_recordings(source).items():
            try:
                self._add_recording(name, path)
            except UnusableClipError as error:
                faults.append(str(error))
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
            name = re.sub(r"[^\w-]+", "_", str(relative.with_suffix("")))
            if by_name.setdefault(name, path) != path:
                raise UserError(
                    f"{path} and {by_name[name]} would give clips one name. Rename one."
                )
        return by_name

    def _add_recording(self, name: str, path: Path) -> None:
        size = path.stat().st_size
        if name not in self._recordings:
            spans = clip_spans(speech_probabilities(path))
            self._recordings[name] = {"bytes": size, "spans": spans, "done": 0}
            self._save_ledger()
        record = self._recordings[name]
        if record["bytes"] != size:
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
            clip_id = f"{name}_{number:04}"
            if clip_id not in listed_ids:
                clips[clip_id] = _read_span(path, span)
        texts = self._recogniser.transcribe(list(clips.values())) if clips else []
        for (clip_id, (audio, rate)), text in zip(clips.items(), texts, strict=True):
            self._add_clip(clip_id, audio, rate, text.replace("|", " "))
        record["done"] = start + len(spans)
        self._save_ledger()

    def _add_clip(self, clip_id: str, audio: np.ndarray, rate: int, text: str) -> None:
        with written_aside(self.out / "wavs" / f"{clip_id}.wav") as aside:
            soundfile.write(aside, to_pcm16(audio), rate, format="WAV")
        # Read again each time, since the user may be correcting the list meanwhile.
        content = self.list.read_bytes() if self.list.exists() else b"\n"
        with self.list.open("a", encoding="utf-8", newline="\n") as file:
            file.write(("" if content.endswith(b"\n") else "\n") + f"{clip_id}|{text}\n")

    def _listed_ids(self) -> set[str]:
        """The ids in the list. Fails if the user saved it in a form that cannot be added to."""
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
        return {stem_of(line.partition("|")[0]) for line in lines}

    def _refuse_other_language(self, path: Path, spans: list[Bounds]) -> None:
        """Whisper would translate another language, and the transcripts would look right."""
        if not self._check_language:
            return
        longest = sorted(spans, key=lambda span: span[0] - span[1])[:_CLIPS_TO_TELL_LANGUAGE]
        heard = self._recogniser.heard_language([_read_span(path, span) for span in longest])
        if heard not in (None, self._recogniser.language):
            raise UserError(
                f"{path} sounds like '{heard}', not '{self._recogniser.language}'. "
                f"Name its language, as in --set text.language={heard}"
            )

    def _save_ledger(self) -> None:
        ledger = {"format_version": FORMAT_VERSION, "recordings": self._recordings}
        write_text(self.out / LEDGER, json.dumps(ledger))


def _read_span(path: Path, span: Bounds) -> tuple[np.ndarray, int]:
    recording = read_recording(path, MAX_SECONDS + 1, (span[0], span[1]))
    return downmix(recording.samples), recording.sample_rate
