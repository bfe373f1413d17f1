"""Has a voice read some clips, or a vocoder copy them, to be scored."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from data.audio.conversion import resample
from data.clips import Clip
from inference.base_voice import BaseVoice
from inference.scoring.scorer import Reading
from inference.vocoder import Vocoder
from utils.console import progress
from utils.errors import UserError


def spread(clips: Sequence[Clip], most: int) -> list[Clip]:
    """At most so many clips, evenly spaced, so that every part of a corpus has its share."""
    count = min(most, len(clips))
    return [clips[index * len(clips) // count] for index in range(count)]


def speaker_for(voice: BaseVoice, clip: Clip, chosen: str | None = None) -> str | None:
    """Who reads a clip: the `chosen` speaker, or the clip's own in a model with several."""
    speaker = chosen or (clip.row.speaker if len(voice.card.speakers) > 1 else None)
    voice.speaker_id(speaker)  # refuses a name that the model lacks
    return speaker


def read_aloud(
    voice: BaseVoice, clips: Sequence[Clip], seed: int, speaker: str | None = None
) -> list[Reading]:
    """Clip number n is drawn with `seed + n`, so that every model meets the same noise."""
    readings, card = [], voice.card
    for number, clip in enumerate(progress(clips, len(clips), "Speaking")):
        torch.manual_seed(seed + number)
        began = time.perf_counter()
        try:
            # Models that are scored side by side need not know the same languages and styles.
            known = {"language": clip.language} if clip.language in card.text.languages else {}
            known |= {"style": style} if (style := clip.row.style) in card.styles and style else {}
            audio = voice.speak(clip.row.spoken, speaker_for(voice, clip, speaker), **known).numpy()
        except UserError as error:
            raise UserError(f"{clip.row.source}, line {clip.row.line}: {error.message}") from None
        readings.append(
            Reading(np.nan_to_num(audio), voice.sample_rate, time.perf_counter() - began)
        )
    return readings


def copy_aloud(
    vocoder: Vocoder, clips: Sequence[Clip], sample_rate: int, seed: int
) -> list[Reading]:
    """`read_aloud` for a vocoder, of clips that were prepared at `sample_rate`."""
    readings = []
    for number, clip in enumerate(progress(clips, len(clips), "Copying")):
        recording = torch.from_numpy(resample(clip.audio(), sample_rate, vocoder.sample_rate))
        torch.manual_seed(seed + number)
        began = time.perf_counter()
        audio = np.nan_to_num(vocoder.copy(recording).numpy())
        readings.append(Reading(audio, vocoder.sample_rate, time.perf_counter() - began))
    return readings
