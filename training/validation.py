"""What the validation of every family shares: its scores, and its choice of samples."""

from collections import Counter
from collections.abc import Sequence

import torch

from data.clips import Clip
from data.corpus import Recordings
from inference.base_voice import BaseVoice
from inference.scoring.intervals import values_of
from inference.scoring.readings import (
    Reading,
    evenly_spaced,
    read_all,
    vocoder_reader,
    voice_reader,
)
from inference.scoring.scorer import Scorer
from inference.scoring.sentences import sentences_of
from inference.vocoder import Vocoder
from utils.console import is_main_process
from utils.errors import UserError
from utils.run.hardware.processes import barrier

NOTHING_HELD_OUT = "No clip can be spared from training for that: add some, or give val_data."


def one_speaker_after_another(clips: Sequence[Clip]) -> list[int]:
    """The clips' indices, in an order in which their speakers take turns."""
    turns = Counter[str]()
    order = []
    for index, clip in enumerate(clips):
        turns[clip.row.speaker] += 1
        order.append((turns[clip.row.speaker], index))
    return [index for _, index in sorted(order)]


class ValidationScores:
    """The config's `scoring` of the validation clips. Only the main process does the work.

    The results also hold the recordings' own scores for comparison, such as `recordings_mos`.
    """

    def __init__(self, corpus: Recordings) -> None:
        config = corpus.config
        self._seed = config.seed
        self._scorer: Scorer | None = None
        self._of_recordings: dict[str, float] = {}
        if config.scores and not corpus.val:
            raise UserError(f"scoring and best_by need validation. {NOTHING_HELD_OUT}")
        if config.scores and is_main_process():
            with torch.random.fork_rng([]):  # building a scoring model draws random numbers
                self._scorer = Scorer(
                    config.scores,
                    sentences_of(evenly_spaced(corpus.val, config.scoring.clips)),
                    config.audio.sample_rate,
                    config.text.language,
                    config.scoring.recogniser,
                )
                _, measures = self._scorer.recordings()
            scores = values_of(measures)
            self._of_recordings = {f"recordings_{name}": score for name, score in scores.items()}
        barrier()  # the others wait here, since a download may outlast NCCL's patience

    def of_voice(self, voice: BaseVoice) -> dict[str, float]:
        if self._scorer is None:
            return {}
        readings = read_all(voice_reader(voice), self._scorer.sentences, self._seed)
        return self._scorer(readings) | self._of_recordings

    def of_texts(self, texts: Sequence[str], readings: Sequence[Reading]) -> dict[str, float]:
        return self._scorer.of_texts(texts, readings) if self._scorer and texts else {}

    def of_copies(self, vocoder: Vocoder) -> dict[str, float]:
        if self._scorer is None:
            return {}
        copy = vocoder_reader(vocoder, vocoder.sample_rate)
        copies = read_all(copy, self._scorer.sentences, self._seed)
        return self._scorer(copies) | self._of_recordings
