"""A corpus that is cut from long recordings: clips in `wavs/`, and a `metadata.csv` to correct.

A ledger records each recording's cuts and how many are done. A finished clip is never visited
again, so corrections and deletions stand, and an interrupted command continues.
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
from data.audio.decoding import read_recording
from data.layouts.audio_files import is_audio, walk
from data.layouts.detect import holds_a_corpus
from data.layouts.fields import stem_of
from data.records import LEDGER
from data.rows import Bounds, UnusableClipError
from utils.errors import UserError
from utils.files import read_versioned_json, write_text, written_aside
from utils.outputs import safe_stem

FORMAT_VERSION = 2  # version 1 knew a recording by its size alone

Cuts = dict[str, Any]  # a recording's entry in the ledger, with its `spans` and how many are `done`


class CutCorpus:
    """The corpus in `out`, which is made if it does not exist."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.list = out / "metadata.csv"
        self.recordings: dict[str, Cuts] = {}
        if (out / LEDGER).exists():
            ledger = read_versioned_json(out / LEDGER, FORMAT_VERSION)
            if not isinstance(ledger.get("recordings"), dict):
                raise UserError(f"voxloop did not write {out / LEDGER}. Give --out a new folder.")
            self.recordings = ledger["recordings"]
        elif os.path.lexists(self.list) or os.path.lexists(out / "wavs") or holds_a_corpus(out):
            raise UserError(f"{out} holds a corpus already. Give --out a new folder.")

    def find_recordings(self, *sources: Path) -> dict[str, Path]:
        """Each recording, named or in a folder, by the name that its clips will have."""
        by_name: dict[str, Path] = {}
        for source in sources:
            for path in self._recordings_in(source):
                relative = path.relative_to(source if source.is_dir() else source.parent)
                name = safe_stem(re.sub(r"[^\w-]+", "_", str(relative.with_suffix(""))))
                if by_name.setdefault(name, path) != path:
                    raise UserError(
                        f"{path} and {by_name[name]} would give clips one name. Rename one."
                    )
        return by_name

    def _recordings_in(self, source: Path) -> list[Path]:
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
        return paths

    def cuts_of(self, name: str, path: Path) -> Cuts:
        """The ledger's entry for a recording. That of a new one is stored by `add_spans`."""
        identity = _identity(path)
        if not self.recordings.get(name, {}).get("spans"):  # a better take may now have its name
            self.recordings.pop(name, None)
        cuts = self.recordings.get(name, {"spans": [], "done": 0})
        if any(cuts.setdefault(key, value) != value for key, value in identity.items()):
            raise UserError(
                f"{self.out} has clips of another recording named {name}. "
                f"Rename {path}, or give --out a new folder."
            )
        return cuts

    def add_spans(self, name: str, path: Path, cuts: Cuts, spans: list[Bounds]) -> None:
        """Notes further clips to be cut, unless the user's clips have the names they would get."""
        listed_ids = self.listed_ids()
        first = len(cuts["spans"])
        for new_id in (clip_id(name, index) for index in range(first, first + len(spans))):
            if new_id in listed_ids or os.path.lexists(self._clip_path(new_id)):
                raise UserError(
                    f"{self.out} has a clip {new_id} that this command did not make. "
                    f"Rename {path}, or give --out a new folder."
                )
        cuts["spans"] += spans
        self.recordings[name] = cuts
        self.save_ledger()

    def add_clip(self, new_id: str, audio: np.ndarray, rate: int, text: str) -> None:
        path = self._clip_path(new_id)
        wav = io.BytesIO()
        soundfile.write(wav, to_pcm16(audio), rate, format="WAV")
        # An interrupted run may have left this very clip without its line.
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == wav.getvalue()):
            raise UserError(
                f"This command did not write {path}, or it was edited since. Move it away, or give "
                f"it a line in {self.list}."
            )
        with written_aside(path) as aside:
            aside.write_bytes(wav.getvalue())
        self._append_line(f"{new_id}|{text.replace('|', ' ')}")

    def listed_ids(self) -> set[str]:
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
        listed_recordings = {listed_id.rpartition("_")[0] for listed_id in listed_ids}
        if listed_ids and listed_recordings.isdisjoint(self.recordings):
            raise UserError(
                f"{self.list} holds none of the clips that this command made, so it is not added "
                "to. Give --out a new folder; train_data takes several."
            )
        return listed_ids

    def save_ledger(self) -> None:
        ledger = {"format_version": FORMAT_VERSION, "recordings": self.recordings}
        write_text(self.out / LEDGER, json.dumps(ledger))

    def _clip_path(self, name: str) -> Path:
        return self.out / "wavs" / f"{name}.wav"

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


def clip_id(recording_name: str, index: int) -> str:
    return f"{recording_name}_{index + 1:04}"


def mono_span(path: Path, span: Bounds) -> tuple[np.ndarray, int]:
    """A span of a recording as `(samples,)`, with its sample rate."""
    start, end = span
    recording = read_recording(path, end - start + 1, (start, end))
    return downmix(recording.samples), recording.sample_rate


def _identity(path: Path) -> dict[str, int | str]:
    """What tells a recording from another of its name. A recorder may make all of one size."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnusableClipError(f"Cannot read {path}: {error.strerror}.") from None
    return {"bytes": path.stat().st_size, "sha256": digest}
