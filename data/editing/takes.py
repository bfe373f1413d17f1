"""A corpus that grows by a take at a time: `id|text` lines in metadata.csv, and audio in wavs/."""

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from data.audio.decoding import open_audio
from data.editing.corrections import JOURNAL, Correction, Histories, Verdict, address_of
from data.editing.locks import lock_of
from data.layouts.audio_files import AudioFiles, is_audio, walk
from data.layouts.detect import holds_a_corpus
from data.layouts.fields import clean, stem_of
from data.quality.takes import Fault, speech_in, take_faults
from data.rows import Row, UnusableClipError
from utils.errors import UserError
from utils.files import written_aside
from utils.journals import add_to_journal

# For the takes and prompts that newer ones replace. No reader looks into a hidden folder.
REPLACED = ".replaced"

_TAKE_NAME = re.compile(r"take_(\d{1,9})")
_FULL_SCALE = 2**23  # of 24 bits


class Take(NamedTuple):
    name: str
    text: str
    audio: Path
    seconds: float


class TakeFolder:
    """Reads its list anew each time, since the user may be correcting it meanwhile."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))
        self._list = self.folder / "metadata.csv"

    def takes(self) -> list[Take]:
        """The listed clips that have audio, without those that a review left out."""
        lines = self._lines()
        files = AudioFiles(self.folder)
        histories = Histories(self.folder / JOURNAL)
        takes = []
        for number, line in enumerate(lines, start=1):
            name, _, text = map(clean, line.partition("|"))
            if not _is_entry(line):
                continue
            try:
                audio = files.find(name)
                seconds = _seconds_of(audio)
            except (UnusableClipError, soundfile.LibsndfileError):  # the review names the reason
                continue
            address = address_of(Row(name, audio, text, self._list, number))
            correction = histories.of(address).current
            if not (correction and correction.verdict == "leave_out"):
                takes.append(Take(stem_of(name), text, audio, seconds))
        return takes

    def add(self, text: str, audio: np.ndarray, sample_rate: int) -> tuple[Take, list[Fault]]:
        """Stores `(samples,)` in place of any earlier take of this text, and judges it.

        The audio reaches the disk before its line does, so a listed take is always whole.
        """
        text = listable(text)
        audio = speech_in(audio, sample_rate)
        with lock_of(self._list):
            lines = self._lines()
            name = self._new_name(lines)
            path = self.folder / "wavs" / f"{name}.wav"
            _write_24_bits(path, audio, sample_rate)
            same_text = [line for line in lines if clean(line.partition("|")[2]) == text]
            earlier_takes = [line for line in same_text if _TAKE_NAME.fullmatch(_name_in(line))]
            kept_lines = [line for line in lines if line not in earlier_takes]
            try:
                self._write_list([*kept_lines, f"{name}|{text}"])
            except UserError:
                path.unlink()  # the page still has the audio, and offers to send it again
                raise
            for line in earlier_takes:
                self._retire(path.with_stem(_name_in(line)))
            if same_text and not earlier_takes:
                self._leave_out_clip_before(name, text)
        return Take(name, text, path, len(audio) / sample_rate), take_faults(audio, sample_rate)

    def audio_of(self, name: str) -> Path:
        """Only a listed name is looked for, so that no request can name another file."""
        for reference in map(_name_in, filter(_is_entry, self._lines())):
            if stem_of(reference) == name:
                return AudioFiles(self.folder).find(reference)
        raise UserError("This take was replaced elsewhere. Reload the page.")

    def set_aside(self, file: Path) -> None:
        """Moves a file of the corpus to where no reader looks, under a name that is free there."""
        if not file.exists():
            return
        target = self.folder / REPLACED / file.name
        target.parent.mkdir(exist_ok=True)
        copies = 1
        while target.exists():
            copies += 1
            target = target.with_stem(f"{file.stem}-{copies}")
        file.rename(target)

    def require_open(self) -> None:
        """Refuses a corpus that takes cannot be added to."""
        self._lines()

    @property
    def is_unbegun(self) -> bool:
        """Whether the folder is absent, or holds nothing of a corpus yet."""
        if self._list.exists() or (self.folder.exists() and not self.folder.is_dir()):
            return False
        for _, names in walk(self.folder):
            for name in names:
                is_take = _TAKE_NAME.fullmatch(stem_of(name))  # a kill came before its line
                if (is_audio(name) and not is_take) or name.endswith(".parquet"):
                    return False
        return not holds_a_corpus(self.folder)  # such as a list whose audio lies elsewhere

    @property
    def is_recorded_here(self) -> bool:
        """Whether the corpus is new, or has takes already."""
        return self.is_unbegun or any(self.folder.glob("wavs/take_*.wav"))

    def _lines(self) -> list[str]:
        if self.is_unbegun:
            return []
        refusal = UserError(
            f"Takes can be added only to a folder with id|text lines in a UTF-8 metadata.csv, and "
            f"{self.folder} is another kind of corpus. Start serve.py with --corpus and a new "
            "folder; train_data takes several."
        )
        try:
            lines = self._list.read_text(encoding="utf-8-sig").rstrip().split("\n")
        except (FileNotFoundError, NotADirectoryError, UnicodeDecodeError):
            raise refusal from None
        entries = list(filter(_is_entry, lines))
        files = AudioFiles(self.folder)
        has_two_columns = all(line.count("|") == 1 and "\0" not in line for line in entries)
        begins_with_audio = any(files.has(_name_in(line)) for line in entries)
        if entries and not (has_two_columns and begins_with_audio):
            raise refusal
        return lines if any(lines) else []

    def _write_list(self, lines: Iterable[str]) -> None:
        """Keeps the byte-order mark and the line ends that the user's editor gave the list."""
        before = self._list.read_bytes() if self._list.exists() else b""
        encoding = "utf-8-sig" if before.startswith(codecs.BOM_UTF8) else "utf-8"
        line_end = "\r\n" if b"\r\n" in before else "\n"
        with written_aside(self._list.resolve()) as aside:
            aside.write_text("".join(f"{line}\n" for line in lines), encoding, newline=line_end)

    def _retire(self, audio: Path) -> None:
        """Sets a replaced take aside, and ends its corrections, which would name a lost clip."""
        self.set_aside(audio)
        self._correct(audio, None)

    def _correct(self, audio: Path, verdict: Verdict | None) -> None:
        address = address_of(Row(audio.stem, audio, "", self._list, 0))
        with lock_of(address.journal):
            if verdict or Histories(address.journal).of(address).current:
                add_to_journal(address.journal, Correction(audio=address.audio, verdict=verdict))

    def _leave_out_clip_before(self, name: str, text: str) -> None:
        """A clip of the user's own that was redone stays in place, and a review can put it back."""
        redone = [take for take in self.takes() if take.text == text and take.name != name]
        if redone:
            self._correct(redone[-1].audio, "leave_out")

    def _new_name(self, lines: Iterable[str]) -> str:
        """No name is used twice, so that no correction of an earlier take can reach a later one."""
        names = list(map(_name_in, lines))
        for folder in (self.folder / "wavs", self.folder / REPLACED):
            names += os.listdir(folder) if folder.is_dir() else []
        names += (entry.audio for entry in Histories(self.folder / JOURNAL).in_force())
        numbers = (int(found[1]) for name in names if (found := _TAKE_NAME.search(name.lower())))
        return f"take_{max(numbers, default=0) + 1:04}"


def listable(text: str) -> str:
    """The text as a line of the list holds it, and as it is read from there again."""
    text = clean(text.replace("|", " "))
    # Straight quotes around a whole text could be taken for CSV's, which the reader removes.
    if text.startswith('"'):
        text = re.sub(r'(?<!\S)"', "“", text).replace('"', "”")
    return text


def _is_entry(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def _name_in(line: str) -> str:
    return clean(line.partition("|")[0])


def _write_24_bits(path: Path, audio: np.ndarray, sample_rate: int) -> None:
    # Whole numbers, since libsndfile would scale floats by one less than full scale.
    levels = np.round(audio.astype(float) * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with written_aside(path) as aside:
        soundfile.write(aside, levels.astype(np.int32) << 8, sample_rate, "PCM_24", format="WAV")


def _seconds_of(audio: Path) -> float:
    """Opening a WAV takes FFmpeg a hundred times as long as libsndfile, and there are thousands."""
    if audio.suffix.lower() in (".wav", ".flac"):
        return float(soundfile.info(os.fsencode(audio)).duration)
    with open_audio(audio) as file:
        return file.stated_seconds or 0.0
