"""The texts that one command speaks, and the audio files that it writes of them."""

import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import click
from torch import Tensor

from data.text.documents.document import (
    Document,
    TextFormat,
    file_document,
    format_of,
    read_content,
    text_document,
)
from inference.base_voice import BaseVoice
from inference.speaking.audio_output import encode_audio, write_audio
from inference.speaking.delivery import Delivery
from inference.speaking.encoding import Encoder
from inference.speaking.engines import engine_for
from inference.speaking.narration import Narration
from inference.speaking.subtitles import Subtitles
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of
from utils.files import decoded_text
from utils.outputs import OutputFolder, refuse_replacing_inputs

STANDARD_STREAM = Path("-")  # in place of a file, standard input or standard output

_SHOWN_FAILURES = 10


class Source(NamedTuple):
    """A text as the user gave it. It is read before the model, so that a mistake shows at once."""

    content: str | bytes
    name: str
    text_format: TextFormat | None

    @classmethod
    def read(cls, path: Path, text_format: TextFormat | None) -> "Source":
        text_format = text_format or format_of(path)
        if path == STANDARD_STREAM:
            name = "standard input"
            return cls(read_content(sys.stdin.buffer, name, text_format), name, text_format)
        try:
            with path.open("rb") as file:
                return cls(read_content(file, str(path), text_format), str(path), text_format)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None

    def document(self, voice: BaseVoice) -> Document:
        if isinstance(self.content, str):
            return text_document(self.content, voice.card.text, self.text_format)
        return file_document(self.content, self.name, voice.card.text, self.text_format)


class OneFile(NamedTuple):
    """A document that becomes the one file that the user named, or goes to standard output."""

    source: Source
    out: Path
    stream_format: str  # for standard output
    subtitles_path: Path | None

    def speak(self, voice: BaseVoice, delivery: Delivery, seed: int | None) -> None:
        narration = Narration(voice, self.source.document(voice), delivery)
        streams = engine_for(voice, narration.lines, seed).streams([narration.lines])
        # Nearly every line is one piece of audio, so their number measures the progress.
        raw_audio = progress(chain.from_iterable(streams), len(narration.lines), "Speaking")
        subtitles = Subtitles(voice.sample_rate)
        audio = (piece.audio for piece in subtitles.noting(narration.pieces(raw_audio)))
        if self.out == STANDARD_STREAM:
            _write_to_standard_output(audio, self.stream_format, voice.sample_rate)
        else:
            seconds = write_audio(self.out, audio, voice.sample_rate)
            logger.info(f"Wrote {self.out} ({seconds:,.1f} s)")
        if self.subtitles_path:
            subtitles.write(self.subtitles_path)
            logger.info(f"Wrote {self.subtitles_path}")


class Printout(NamedTuple):
    """A document that is not spoken. Each sentence is printed as it would be said."""

    source: Source
    in_phonemes: bool

    def speak(self, voice: BaseVoice, delivery: Delivery, seed: int | None) -> None:
        as_said = voice.phonemes if self.in_phonemes else voice.words
        for line in Narration(voice, self.source.document(voice), delivery).lines:
            # As UTF-8, which a console without phonetic letters would refuse as text.
            click.echo(as_said(line.text, line.controls.get("language")).encode())


def _write_to_standard_output(pieces: Iterable[Tensor], format_name: str, sample_rate: int) -> None:
    logger.info(f"Writing {format_name} at {sample_rate} Hz to standard output.")
    with Encoder(sys.stdout.buffer, format_name, sample_rate) as encoder:
        for piece in pieces:
            encoder.write(piece.numpy())
            sys.stdout.buffer.flush()
    sys.stdout.buffer.flush()


class _Line(NamedTuple):
    number: int
    text: str
    audio_name: str


class FilePerLine:
    """A text file whose lines become 0001.wav, 0002.wav and so on, in place of earlier ones."""

    def __init__(self, source: Source, folder: Path, inputs: Iterable[Path | None]) -> None:
        if source.text_format in ("epub", "html") or isinstance(source.content, str):
            raise UserError(f"-o {folder}: name an audio file for this text, such as out.mp3.")
        self.source = source
        self._lines: list[_Line] = []
        for number, text in enumerate(decoded_text(source.content, source.name).split("\n"), 1):
            if text.strip():
                self._lines.append(_Line(number, text, f"{len(self._lines) + 1:04}.wav"))
        if not self._lines:
            raise UserError(f"{source.name} holds no text.")

        self._outputs = OutputFolder(folder, "synthesize.py")
        for path in filter(None, inputs):
            name = path.resolve().name
            if self._outputs.wrote(name):  # it would be replaced, or else removed as stale
                refuse_replacing_inputs("--out", folder / name, [path])
        self._outputs.refuse_replacing(line.audio_name for line in self._lines)

    def speak(self, voice: BaseVoice, delivery: Delivery, seed: int | None) -> None:
        """Writes every line that can be spoken, and then fails if any could not."""
        failures: dict[int, str] = {}
        narrations = {}
        for line in self._lines:
            try:
                document = text_document(line.text, voice.card.text)
                narrations[line] = Narration(voice, document, delivery)
            except UserError as error:
                failures[line.number] = error.message
        texts = [narration.lines for narration in narrations.values()]
        streams = engine_for(voice, [*chain.from_iterable(texts)], seed).streams(texts)
        for (line, narration), stream in zip(narrations.items(), streams, strict=True):
            path = self._outputs.folder / line.audio_name
            audio = (piece.audio for piece in narration.pieces(stream))
            try:
                with self._outputs.writing(line.audio_name) as aside:
                    seconds = encode_audio(aside, path, audio, voice.sample_rate)
                logger.info(f"Wrote {path} ({seconds:.1f} s)")
            except UserError as error:
                failures[line.number] = error.message
        if len(failures) < len(self._lines):  # a command that spoke nothing changes nothing
            self._remove_earlier_files()
        if failures:
            summary = f"{counted(len(failures), 'line')} of {len(self._lines):,} failed."
            shown = sorted(failures.items())[:_SHOWN_FAILURES]
            reasons = (f"{self.source.name}, line {number}: {reason}" for number, reason in shown)
            raise UserError("\n".join([summary, *reasons]))

    def _remove_earlier_files(self) -> None:
        if edited := self._outputs.remove_stale():
            logger.warning(f"Kept edited files of an earlier text: {some_of(edited)}")
