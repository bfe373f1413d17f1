"""Has a voice read some clips, or a vocoder copy them, for `score.py` and during validation."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from data.audio import resample
from data.clips import Clip
from data.corpus import Recordings
from inference.scoring.scorer import Reading, Scorer
from inference.speaking import BaseVoice
from inference.vocoder import Vocoder
from inference.voice import Voice
from models.quick.model import QuickVoice
from models.vits.model import Vits
from utils.console import is_main_process, progress
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.processes import on_any


def spread(clips: Sequence[Clip], most: int) -> list[Clip]:
    """At most so many clips, evenly spaced, so that every part of a corpus has its share."""
    count = min(most, len(clips))
    return [clips[index * len(clips) // count] for index in range(count)]


def one_speaker_after_another(clips: Sequence[Clip]) -> list[int]:
    """The clips' indices, in an order in which their speakers take turns."""
    turns: dict[str, int] = {}
    order = []
    for index, clip in enumerate(clips):
        turns[clip.row.speaker] = turns.get(clip.row.speaker, 0) + 1
        order.append((turns[clip.row.speaker], index))
    return [index for _, index in sorted(order)]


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


class ValidationScores:
    """The config's `scoring` of the validation clips. Only the main process does the work.

    Beside each score that a recording can have stands the recordings' own, as `recordings_mos`.
    """

    def __init__(self, corpus: Recordings) -> None:
        config = corpus.config
        self._seed, self._scorer = config.seed, None
        self._of_recordings: dict[str, float] = {}
        if config.scores and is_main_process():
            with torch.random.fork_rng([]):  # building a scoring model draws random numbers
                self._scorer = Scorer(
                    config.scores,
                    spread(corpus.val, config.scoring.clips),
                    config.audio.sample_rate,
                    config.text.language,
                    config.scoring.recogniser,
                )
                _, scores = self._scorer.recordings()
            self._of_recordings = {f"recordings_{name}": score for name, score in scores.items()}
        on_any(False)  # the others wait here, since a download may outlast NCCL's patience

    def __call__(self, model: Vits | QuickVoice, card: ModelCard) -> dict[str, float]:
        return self.of_voice(Voice(model, card)) if self._scorer else {}

    def of_voice(self, voice: BaseVoice) -> dict[str, float]:
        if self._scorer is None:
            return {}
        readings = read_aloud(voice, self._scorer.clips, self._seed)
        return self._scorer(readings) | self._of_recordings

    def of_texts(self, texts: Sequence[str], readings: Sequence[Reading]) -> dict[str, float]:
        return self._scorer.of_texts(texts, readings) if self._scorer and texts else {}

    def of_copies(self, vocoder: Vocoder) -> dict[str, float]:
        if self._scorer is None:
            return {}
        copies = copy_aloud(vocoder, self._scorer.clips, vocoder.sample_rate, self._seed)
        return self._scorer(copies) | self._of_recordings
