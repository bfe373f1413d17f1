"""A document as one voice speaks it: its sentences, with their pauses and an even loudness."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from data.audio.conversion import resample
from data.text.documents.document import Document
from data.text.documents.parts import Break, Manner, Part, Prose, Silence
from data.text.sentence_ends import CLOSERS, SENTENCE_MARKS
from inference.base_voice import BaseVoice, NothingToSayError
from inference.speaking.delivery import RANGES, Delivery
from utils.console import progress
from utils.errors import UserError, counted

_SHOWN_FAILURES = 10
_ENDS_SENTENCE = re.compile(rf"[{SENTENCE_MARKS}][{CLOSERS}]*\Z")
_LEADING_MARKS = re.compile(rf"[,;:{SENTENCE_MARKS}]+[{CLOSERS}]*(?:\s+|\Z)")


class Line(NamedTuple):
    """A sentence, or in SSML a part of one, with all that an engine needs to speak it."""

    text: str
    speaker: str | None
    controls: Mapping[str, Any]
    seconds_before: float
    decibels: float = 0.0
    resampling: float = 1.0  # the factor by which its audio is played faster, to raise the pitch


RawAudio = Iterator[tuple[int, Tensor]]  # pieces of `(samples,)`, each with its line's index


class Engine(Protocol):
    def streams(self, texts: Iterable[Sequence[Line]]) -> Iterator[RawAudio]:
        """The audio of each text's lines. Read the streams in their order."""

    def for_voice(self, voice: BaseVoice) -> "Engine":
        """This engine for a voice that shares its network, such as one with another dictionary."""


class Piece(NamedTuple):
    audio: Tensor  # (samples,)
    line: Line | None = None  # None for the pause before a line
    is_pause: bool = True


class Narration:
    """Checks every sentence when it is made, so that a book never fails in its last chapter."""

    def __init__(self, voice: BaseVoice, document: Document, delivery: Delivery) -> None:
        self.voice = voice
        self.lines: list[Line] = []
        self._delivery = delivery
        failures = []
        gaps: list[Break | Silence] = []
        parts = list(_with_marks_attached(document.parts))
        for part in progress(parts, len(parts), "Checking the text"):
            if not isinstance(part, Prose):
                gaps.append(part)
                continue
            try:
                gaps = self._add_sentences(part, gaps)
            except UserError as error:
                place = ", ".join(filter(None, [document.name, part.place]))
                is_only_prose = not document.name and part.place == "line 1"
                failures.append(error.message if is_only_prose else f"{place}: {error.message}")
        self._seconds_after = sum(gap.seconds for gap in gaps if isinstance(gap, Silence))
        if len(failures) > 1:
            summary = f"{counted(len(failures), 'passage')} cannot be spoken."
            raise UserError("\n".join([summary, *failures[:_SHOWN_FAILURES]]))
        if failures:
            raise UserError(failures[0])
        if not self.lines:
            text = " ".join(part.text for part in parts if isinstance(part, Prose))
            raise UserError(f"There is nothing to pronounce in {document.name or repr(text[:60])}.")

    @property
    def seconds_of_silence(self) -> float:
        return sum(line.seconds_before for line in self.lines) + self._seconds_after

    def sentence_audio(self, engine: Engine) -> Iterator[Tensor]:
        """Yields `(samples,)` for each sentence, with the pause that comes before it."""
        pauses: list[Tensor] = []
        for piece in self.pieces(chain.from_iterable(engine.streams([self.lines]))):
            if piece.is_pause:
                pauses.append(piece.audio)
            else:
                yield torch.cat([*pauses, piece.audio])
                pauses = []
        yield from pauses

    def pieces(self, raw_audio: Iterable[tuple[int, Tensor]]) -> Iterator[Piece]:
        """Finishes what an engine made of the `lines`: each `(samples,)` with its line's index."""
        voice = self.voice
        loudness = self._delivery.loudness
        if loudness is not None:
            first = self.lines[0]
            loudness += voice.deliberate_gain(first.text, first.speaker, **first.controls)
        for index, numbered_audio in groupby(raw_audio, key=itemgetter(0)):
            line = self.lines[index]
            if line.seconds_before:
                yield Piece(voice.silence(line.seconds_before))
            # A voice divides a very long sentence further.
            for number, (_, audio) in enumerate(numbered_audio):
                if number > 0:
                    yield Piece(voice.silence(self._delivery.pause), line)
                yield Piece(self._finished(audio, line, loudness), line, is_pause=False)
        if self._seconds_after:
            yield Piece(voice.silence(self._seconds_after))

    def _finished(self, audio: Tensor, line: Line, loudness: float | None) -> Tensor:
        if not audio.isfinite().all():
            raise UserError(f"The model's output is not finite, for {line.text[:60]!r}.")
        if line.resampling != 1:
            rate = self.voice.sample_rate
            audio = torch.from_numpy(resample(audio.numpy(), round(rate * line.resampling), rate))
        if loudness is None:
            return audio * 10 ** (line.decibels / 20)
        return self.voice.levelled(audio, loudness + line.decibels)

    def _add_sentences(self, prose: Prose, gaps: list[Break | Silence]) -> list[Break | Silence]:
        """Adds the lines of `prose`, which follows `gaps`. Returns the gaps after its last line."""
        line = self._line_in(prose.manner)
        language = line.controls.get("language")
        for sentence in self.voice.written_sentences(prose.text, language):
            try:
                self.voice.read(sentence, language)
            except NothingToSayError:  # such as a row of dots
                continue
            self.lines.append(line._replace(text=sentence, seconds_before=self._seconds_of(gaps)))
            gaps = [Break.SENTENCE]
        is_unfinished = gaps == [Break.SENTENCE] and not _ENDS_SENTENCE.search(prose.text)
        return [] if is_unfinished else gaps

    def _line_in(self, manner: Manner) -> Line:
        """A line without text, whose controls are the delivery's as `manner` changes them."""
        voice = self.voice
        controls = dict(self._delivery.controls)
        if manner.language:
            controls["language"] = voice.language(manner.language)
        speaker = manner.speaker or self._delivery.speaker
        voice.speaker_id(speaker)
        speed, resampling = manner.speed, 1.0
        if manner.pitch != 1 and "pitch" in voice.controls:
            controls["pitch"] = controls.get("pitch", 1.0) * manner.pitch
        elif manner.pitch != 1:
            speed, resampling = speed / manner.pitch, manner.pitch
        if speed != 1:
            if "speed" not in voice.controls:
                raise UserError("This model cannot change its rate or its pitch.")
            controls["speed"] = (controls.get("speed") or voice.card.synthesis.speed) * speed
            slowest, fastest = RANGES["speed"]
            if not slowest <= controls["speed"] <= fastest:
                raise UserError(
                    f"With its SSML, the speed leaves the range {slowest} to {fastest}."
                )
        return Line("", speaker, controls, 0.0, manner.decibels, resampling)

    def _seconds_of(self, gaps: list[Break | Silence]) -> float:
        if silences := [gap.seconds for gap in gaps if isinstance(gap, Silence)]:
            return sum(silences)
        breaks = [gap.value for gap in gaps if isinstance(gap, Break)]
        return self._delivery.pause + max(breaks) if breaks and self.lines else 0.0


def _with_marks_attached(parts: Iterable[Part]) -> Iterator[Part]:
    """Gives prose the marks that follow its element, as in `<emphasis>now</emphasis>?`."""
    previous: Part | None = None
    for part in parts:
        if isinstance(previous, Prose) and isinstance(part, Prose):
            if marks := _LEADING_MARKS.match(part.text):
                previous = previous._replace(text=previous.text + marks[0].strip())
                part = part._replace(text=part.text[marks.end() :])
            if not part.text:
                continue
        if previous is not None:
            yield previous
        previous = part
    if previous is not None:
        yield previous
