"""The texts that one command speaks, and the audio files that it writes of them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from inference.audio_output import encode_audio, write_audio
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.files import read_text
from utils.outputs import OutputFolder, refuse_replacing_inputs

_SHOWN_FAILURES = 10

Streams = Iterable[Iterator[Tensor]]  # for each text, its pieces of `(samples,)` audio


class OneFile:
    """A text that becomes the one file that the user named."""

    def __init__(self, text: str, out: Path) -> None:
        self.texts = [text]
        self._out = out

    def write(self, streams: Streams, sample_rate: int) -> None:
        for stream in streams:
            seconds = write_audio(self._out, stream, sample_rate)
            logger.info(f"Wrote {self._out} ({seconds:.1f} s)")


class _Line(NamedTuple):
    number: int
    text: str
    audio_name: str


class FilePerLine:
    """A text file whose lines become 0001.wav, 0002.wav and so on, in place of earlier ones."""

    def __init__(self, text_file: Path, folder: Path, inputs: Iterable[Path | None]) -> None:
        self._text_file = text_file
        self._lines: list[_Line] = []
        for number, text in enumerate(read_text(text_file).split("\n"), start=1):
            if text.strip():
                self._lines.append(_Line(number, text, f"{len(self._lines) + 1:04}.wav"))
        if not self._lines:
            raise UserError(f"{text_file} holds no text.")
        self.texts = [line.text for line in self._lines]

        self._outputs = OutputFolder(folder, "synthesize.py")
        for source in filter(None, inputs):
            name = source.resolve().name
            if self._outputs.wrote(name):  # it would be replaced, or else removed as stale
                refuse_replacing_inputs("--out", folder / name, [source])
        self._outputs.refuse_replacing(line.audio_name for line in self._lines)

    def write(self, streams: Streams, sample_rate: int) -> None:
        """Writes every line that can be spoken, and then fails if any could not."""
        folder = self._outputs.folder
        failures = []
        for line, stream in zip(self._lines, streams, strict=True):
            path = folder / line.audio_name
            try:
                with self._outputs.writing(line.audio_name) as aside:
                    seconds = encode_audio(aside, path, stream, sample_rate)
                logger.info(f"Wrote {path} ({seconds:.1f} s)")
            except UserError as error:
                failures.append(f"{self._text_file}, line {line.number}: {error.message}")
        if len(failures) < len(self._lines):  # a command that spoke nothing changes nothing
            self._remove_earlier_files()
        if failures:
            summary = f"{counted(len(failures), 'line')} of {len(self._lines):,} failed."
            raise UserError("\n".join([summary, *failures[:_SHOWN_FAILURES]]))

    def _remove_earlier_files(self) -> None:
        if edited := self._outputs.remove_stale():
            logger.warning(f"Kept edited files of an earlier text: {some_of(edited)}")
