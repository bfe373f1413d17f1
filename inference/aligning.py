"""Places a clip's words and phones in time, with a trained aligner."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch

from data.batches.phones import (
    PAUSE,
    PhoneDataset,
    collate_phones,
    phones_in,
    places_in,
    words_of,
)
from data.batches.plan import cut
from data.clips import Clip
from data.text.symbols import SymbolTable
from data.textgrids import Interval, TextGrid
from inference.loadable import Loadable
from models.aligners.building import AlignerModel, build_aligner
from utils.console import logger
from utils.errors import some_of
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained

_BATCH_SECONDS = 100


class Aligned(NamedTuple):
    clip: Clip
    durations: list[int]  # frames, for each of `places_in(clip)`; 0 where there is no pause
    confidence: float  # from 0 to 1
    frame_rate: float

    @property
    def phones(self) -> list[tuple[str, int]]:
        """Each phone and each pause that was found, with its frames. A pause's label is empty."""
        places = zip(places_in(self.clip), self.durations, strict=True)
        return [("" if label == PAUSE else label, frames) for label, frames in places if frames]

    def textgrid(self) -> TextGrid:
        """Tiers of words and of phones. The last interval runs on to the recording's very end."""
        durations = iter(self.durations)
        words = [("", next(durations))]
        for word, phones in words_of(self.clip):
            words.append((word, sum(next(durations) for _ in phones)))
            words.append(("", next(durations)))  # the pause after the word
        seconds = self.clip.sound.facts["recorded_seconds"]

        def tier(spans: list[tuple[str, int]]) -> list[Interval]:
            labels, frames = zip(*(span for span in spans if span[1]), strict=True)
            starts = [0.0, *(round(end / self.frame_rate, 6) for end in accumulate(frames[:-1]))]
            return list(map(Interval, starts, [*starts[1:], seconds], labels))

        return TextGrid(seconds, {"words": tier(words), "phones": tier(self.phones)})


class Aligner(Loadable):
    kind = "aligner"

    def __init__(self, model: AlignerModel, card: ModelCard) -> None:
        self.model = model
        self.card = card

    @classmethod
    def _build(cls, stored: Pretrained, device: torch.device | str = "cpu") -> Self:
        return cls(stored.built(build_aligner).to(device), stored.card)

    def align(self, clips: Sequence[Clip]) -> Iterator[Aligned]:
        """Aligns clips that went through `with_words`, and yields the shortest first."""
        audio = self.card.audio
        device = next(self.model.parameters()).device
        if unknown := phones_in(clips) - set(self.card.symbols):
            logger.warning(
                f"The model has never met {some_of(sorted(unknown), 20)}, so it places them less "
                "exactly. Train it on these clips too."
            )
        dataset = PhoneDataset(SymbolTable(self.card.symbols, "plain"), audio, clips)
        seconds = np.array([clip.seconds for clip in clips])
        for indices in cut(np.argsort(seconds, kind="stable"), seconds, None, _BATCH_SECONDS):
            batch = collate_phones([dataset[index] for index in indices])
            alignment = self.model.align(*(tensor.to(device) for tensor in batch.tensors))
            for row, index in enumerate(indices):
                durations = alignment.durations[row, : batch.token_lengths[row]].tolist()
                confidence = float(alignment.confidence[row])
                yield Aligned(clips[index], durations, confidence, audio.frame_rate)
