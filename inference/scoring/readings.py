"""Has a voice read some sentences, or a vocoder copy their recordings, to be scored."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch

from data.audio.conversion import resample
from inference.base_voice import BaseVoice
from inference.scoring.sentences import Sentence
from inference.vocoder import Vocoder
from utils.console import logger, progress
from utils.errors import UserError, some_of

Item = TypeVar("Item")

_CHARACTERS_PER_SECOND = 15  # for the silence that stands for a text without a recording


@dataclass
class Reading:
    """One sentence as a system spoke it, or as it was recorded."""

    audio: np.ndarray  # (samples,)
    sample_rate: int
    seconds_taken: float | None = None  # to synthesise it
    heard: str | None = None
    failure: str | None = None  # why the model could not speak the text; the audio is then silence
    is_recording: bool = False
    scores: dict[str, float] = field(default_factory=dict)

    @property
    def sound(self) -> tuple[np.ndarray, int]:
        return self.audio, self.sample_rate

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.sample_rate


Reader = Callable[[Sentence, int], Reading]  # from a sentence and its seed


def evenly_spaced(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, evenly spaced, so that every part of a corpus has its share."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def read_all(reader: Reader, sentences: Sequence[Sentence], seed: int) -> list[Reading]:
    """Sentence n takes `seed + n`, so that all models meet the same noise."""
    numbered = enumerate(progress(sentences, len(sentences), "Speaking"))
    readings = [reader(sentence, seed + number) for number, sentence in numbered]
    pairs = zip(sentences, readings, strict=True)
    failures = {sentence.id: reading.failure for sentence, reading in pairs if reading.failure}
    if failures:
        first_id = next(iter(failures))
        logger.warning(
            f"Not spoken, and scored as all wrong: {some_of(failures, 50)}. "
            f"{first_id}: {failures[first_id]}"
        )
    return readings


def speaker_for(voice: BaseVoice, sentence: Sentence, chosen: str | None = None) -> str | None:
    """Who reads in a model with several speakers: the `chosen` one, or else the sentence's."""
    if len(voice.card.speakers) == 1:
        return None
    speaker = chosen or sentence.speaker or None
    voice.speaker_id(speaker)  # refuses a name that the model lacks
    return speaker


def controls_for(voice: BaseVoice, language: str | None, style: str | None) -> dict[str, Any]:
    """A clip's language and style, as far as the voice has them. Compared models may differ."""
    controls = {}
    if language in voice.card.text.languages:
        controls["language"] = language
    if style in voice.card.styles:
        controls["style"] = style
    return controls


def voice_reader(
    voice: BaseVoice, speaker: str | None = None, controls: Mapping[str, Any] = {}
) -> Reader:
    """A text that the voice cannot speak becomes silence, in which every word is wrong."""

    def read(sentence: Sentence, seed: int) -> Reading:
        all_controls = controls_for(voice, sentence.language, sentence.style) | dict(controls)
        reader = speaker_for(voice, sentence, speaker)
        torch.manual_seed(seed)
        began = time.perf_counter()
        failure = None
        try:
            audio = np.nan_to_num(voice.speak(sentence.text, reader, **all_controls).numpy())
        except UserError as error:
            failure = error.message
            audio = np.zeros(round(_seconds_of(sentence) * voice.sample_rate), np.float32)
        return Reading(audio, voice.sample_rate, time.perf_counter() - began, failure=failure)

    return read


def vocoder_reader(vocoder: Vocoder, sample_rate: int) -> Reader:
    """Rebuilds a recording from its mel. The clips were prepared at `sample_rate`."""

    def copy(sentence: Sentence, seed: int) -> Reading:
        recording = resample(sentence.clip.audio(), sample_rate, vocoder.sample_rate)
        torch.manual_seed(seed)
        began = time.perf_counter()
        audio = np.nan_to_num(vocoder.copy(torch.from_numpy(recording)).numpy())
        return Reading(audio, vocoder.sample_rate, time.perf_counter() - began)

    return copy


def _seconds_of(sentence: Sentence) -> float:
    if sentence.recording:
        return sentence.recording.seconds
    return 1 + len(sentence.text) / _CHARACTERS_PER_SECOND
