"""Has a voice read some clips, or a vocoder copy them, to be scored."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from data.audio.conversion import resample
from data.clips import Clip
from inference.base_voice import BaseVoice
from inference.scoring.scorer import Reading
from inference.vocoder import Vocoder
from utils.console import logger, progress
from utils.errors import UserError, some_of


def evenly_spaced(clips: Sequence[Clip], max_clips: int) -> list[Clip]:
    """At most `max_clips` clips, evenly spaced, so that every part of a corpus has its share."""
    count = min(max_clips, len(clips))
    return [clips[index * len(clips) // count] for index in range(count)]


def speaker_for(voice: BaseVoice, clip: Clip, chosen: str | None = None) -> str | None:
    """Who reads a clip: the `chosen` speaker, or the clip's own in a model with several."""
    speaker = chosen or (clip.row.speaker if len(voice.card.speakers) > 1 else None)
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


def read_aloud(
    voice: BaseVoice, clips: Sequence[Clip], seed: int, speaker: str | None = None
) -> list[Reading]:
    """Speaks each clip's text. Clip n takes `seed + n`, so that all models meet the same noise.

    A text that the voice cannot speak is named, and becomes silence, in which every word is wrong.
    """
    readings = []
    for number, clip in enumerate(progress(clips, len(clips), "Speaking")):
        row = clip.row
        controls = controls_for(voice, clip.language, row.style)
        reader = speaker_for(voice, clip, speaker)
        torch.manual_seed(seed + number)
        began = time.perf_counter()
        failure = None
        try:
            audio = np.nan_to_num(voice.speak(row.spoken, reader, **controls).numpy())
        except UserError as error:
            failure = error.message
            audio = np.zeros(round(clip.seconds * voice.sample_rate), np.float32)
        seconds_taken = time.perf_counter() - began
        readings.append(Reading(audio, voice.sample_rate, seconds_taken, failure=failure))
    _warn_of_failures(clips, readings)
    return readings


def _warn_of_failures(clips: Sequence[Clip], readings: Sequence[Reading]) -> None:
    pairs = zip(clips, readings, strict=True)
    failures = {clip.row.id: reading.failure for clip, reading in pairs if reading.failure}
    if failures:
        first_id = next(iter(failures))
        logger.warning(
            f"Not spoken, and scored as all wrong: {some_of(failures, 50)}. "
            f"{first_id}: {failures[first_id]}"
        )


def copy_recordings(
    vocoder: Vocoder, clips: Sequence[Clip], sample_rate: int, seed: int
) -> list[Reading]:
    """Rebuilds each recording from its mel. The clips were prepared at `sample_rate`."""
    readings = []
    for number, clip in enumerate(progress(clips, len(clips), "Copying")):
        recording = torch.from_numpy(resample(clip.audio(), sample_rate, vocoder.sample_rate))
        torch.manual_seed(seed + number)
        began = time.perf_counter()
        audio = np.nan_to_num(vocoder.copy(recording).numpy())
        readings.append(Reading(audio, vocoder.sample_rate, time.perf_counter() - began))
    return readings
