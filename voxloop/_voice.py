"""A loaded voice of any kind, with the few calls that a program needs."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from voxloop._audio import Audio
from voxloop._toolkit import VoxloopError, as_a_library, toolkit

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """How to speak. Each does what the option of that name does for synthesize.py."""

    text_format: Literal["text", "markdown", "html", "ssml"]
    language: str
    pause: float
    loudness: float | None
    speed: float
    noise: float
    duration_noise: float
    sdp_ratio: float
    style: str
    style_weight: float
    assist_text: str
    assist_weight: float
    pitch: float
    energy: float
    reference: StrPath
    reference_text: str
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    max_characters: int
    max_seconds: float


class Voice:
    """What `load_voice` returns."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.sample_rate: int = model.sample_rate
        self.speakers: list[str] = list(model.card.speakers)
        self.languages: list[str] = list(model.card.text.languages)
        self.styles: list[str] = list(model.card.styles)

    def speak(
        self,
        text: str,
        speaker: str | None = None,
        *,
        seed: int | None = None,
        **options: Unpack[Options],
    ) -> Audio:
        """The whole text's audio. A `seed` makes it repeatable, and leaves the program's alone."""
        own_randomness: Any = nullcontext()
        if seed is not None:
            device = next(self._model.model.parameters()).device
            randomness = toolkit("utils.run.hardware.randomness")
            own_randomness = randomness.separate_random_stream(device, seed % 2**32)
        with as_a_library(), own_randomness:
            narration = self._narration(text, speaker, options)
            engine = toolkit("inference.speaking.engines").engine_for(
                self._model, narration.lines, seed
            )
            sentences = [audio.numpy() for audio in narration.sentence_audio(engine)]
        return Audio(np.concatenate(sentences), self.sample_rate)

    def stream(
        self, text: str, speaker: str | None = None, **options: Unpack[Options]
    ) -> Iterator[Audio]:
        """Each sentence's audio as soon as it is made, with the pause that comes before it.

        A text that cannot be spoken is refused here, before any audio is made.
        """
        with as_a_library():
            narration = self._narration(text, speaker, options)
            engine = toolkit("inference.speaking.engines").TorchEngine(self._model)
        return self._quietly(narration.sentence_audio(engine))

    def words(self, text: str, **options: Unpack[Options]) -> list[str]:
        """Each sentence as it would be said, with its numbers and abbreviations written out."""
        with as_a_library():
            lines = self._narration(text, None, options).lines
            return [self._model.words(line.text, line.controls.get("language")) for line in lines]

    def __repr__(self) -> str:
        return f"<voxloop.Voice: {', '.join(self.languages)}, {self.sample_rate} Hz>"

    def _narration(self, text: str, speaker: str | None, options: Mapping[str, Any]) -> Any:
        controls = dict(options)
        text_format = controls.pop("text_format", None)
        delivery = toolkit("inference.speaking.delivery").delivery_for(
            self._model, speaker, controls
        )
        documents = toolkit("data.text.documents.document")
        document = documents.text_document(text, self._model.card.text, text_format)
        return toolkit("inference.speaking.narration").Narration(self._model, document, delivery)

    def _quietly(self, sentences: Iterator[Any]) -> Iterator[Audio]:
        """The caller's own code, which runs between two sentences, stays outside the block."""
        while True:
            with as_a_library():
                audio = next(sentences, None)
            if audio is None:
                return
            yield Audio(audio.numpy(), self.sample_rate)


def load_voice(
    model: StrPath,
    *,
    device: str = "cpu",
    vocoder: StrPath | None = None,
    adapter: StrPath | None = None,
    dictionary: StrPath | Mapping[str, str] | None = None,
    reading: int | None = None,
    edit: Callable[..., Any] | None = None,
) -> Voice:
    """Loads any model that reads text.

    `model` is a run folder, a model folder, another tool's file, `hf://owner/repo/path`, or a Piper
    voice's name such as `en_US-john-medium`. `dictionary` is a file of pronunciations, or its
    entries. If a script changed the model's network, `edit` is the function that did so. The other
    arguments do what synthesize.py's options of those names do.
    """
    with as_a_library():
        loading = toolkit("inference.any_voice")
        stored = loading.read_voice(os.fspath(model), adapter, edit)
        if vocoder is not None and stored.card.kind not in loading.KINDS_WITH_VOCODER:
            raise VoxloopError("vocoder= has no use with VITS, which makes its own audio.")
        voice = loading.build_voice(stored, vocoder and os.fspath(vocoder), device)
        return Voice(loading.with_text_options(voice, dictionary, reading))
