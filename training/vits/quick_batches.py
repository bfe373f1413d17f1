"""The quick voice's batches: whole clips, segments of them, and sentences of the lesson."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.shapes import padded, padded_seconds
from data.cache import Entry, load_arrays
from data.clips import Clip
from data.corpus import Corpus
from data.rows import Row
from models.quick.frames import FrameStatistics
from models.quick.model import Segments, Utterances
from training.frames import padded_audio
from training.vits.lesson import Lesson, Utterance
from training.vits.settings import VitsRunSettings


class QuickExample(NamedTuple):
    id: str
    visit: int
    seconds: float
    speaker_id: int
    utterance: Utterance
    frames: Tensor  # (frames, FRAME_CHANNELS), not normalised
    audio: Tensor  # (samples,)
    phase: Tensor  # (frames * hop,)


class QuickBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    corpus: Utterances
    segments: Segments
    lesson: Utterances | None


@dataclass(eq=False)
class QuickDataset(Dataset[QuickExample]):
    """Indexed by visits (see `BatchPlan`)."""

    corpus: Corpus
    frames: Mapping[Row, Entry]
    base_states: Mapping[Row, Entry] | None
    statistics: Sequence[FrameStatistics]
    min_samples: int
    clips: Sequence[Clip]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, visit: int) -> QuickExample:
        clip = self.clips[visit % len(self.clips)]
        speaker_id = self.corpus.speaker_id(clip)
        tokens = torch.tensor(self.corpus.tokens(clip))
        states = torch.zeros(len(tokens), 0)
        if self.base_states is not None:
            states = torch.from_numpy(load_arrays(self.base_states[clip.row])["states"]).float()
        measured = load_arrays(self.frames[clip.row])
        frames = torch.from_numpy(measured["frames"])
        phase = torch.from_numpy(measured["phase"])
        utterance = Utterance(tokens, states, self.statistics[speaker_id].normalised(frames))
        audio = torch.from_numpy(padded_audio(clip, self.min_samples))
        return QuickExample(
            clip.row.id, visit, clip.seconds, speaker_id, utterance, frames, audio, phase
        )


@dataclass(frozen=True)
class QuickCollator:
    """The seed and the visits decide the segments and the lesson's sentences."""

    config: VitsRunSettings
    lesson: Lesson | None

    def __call__(self, examples: Sequence[QuickExample], fixed: bool = False) -> QuickBatch:
        config = self.config
        generator = np.random.default_rng([config.seed, *(example.visit for example in examples)])
        speaker_ids = torch.tensor([example.speaker_id for example in examples])
        corpus = pad_utterances([example.utterance for example in examples], speaker_ids, fixed)
        lesson = None
        if self.lesson is not None:
            sentences = self.lesson.draw(config.lesson.batch_size, generator)
            lesson = pad_utterances(sentences, None, fixed)
        seconds = [example.seconds for example in examples]
        return QuickBatch(
            [example.id for example in examples],
            sum(seconds),
            padded_seconds(seconds, corpus.frame_lengths, corpus.frames.shape[1]),
            corpus,
            self._segments(examples, generator),
            lesson,
        )

    def _segments(
        self, examples: Sequence[QuickExample], generator: np.random.Generator
    ) -> Segments:
        config = self.config
        frames, audio, phases, speaker_ids = [], [], [], []
        for number in range(config.segments_per_batch):
            example = examples[number % len(examples)]
            start = int(generator.integers(len(example.frames) - config.segment_frames + 1))
            end = start + config.segment_frames
            frames.append(example.frames[start:end])
            samples = slice(start * config.audio.hop_length, end * config.audio.hop_length)
            audio.append(example.audio[None, samples])
            phases.append(example.phase[samples].float())
            speaker_ids.append(example.speaker_id)
        return Segments(
            torch.stack(frames), torch.stack(audio), torch.stack(phases), torch.tensor(speaker_ids)
        )


def pad_utterances(
    utterances: Sequence[Utterance], speaker_ids: Tensor | None, fixed: bool = False
) -> Utterances:
    tokens, token_lengths = padded([utterance.tokens for utterance in utterances], fixed)
    states, _ = padded([utterance.base_states.T for utterance in utterances], fixed)
    frames, frame_lengths = padded([utterance.frames.T for utterance in utterances], fixed)
    known = [utterance.durations for utterance in utterances if utterance.durations is not None]
    return Utterances(
        tokens,
        token_lengths,
        states.mT.contiguous(),
        frames.mT.contiguous(),
        frame_lengths,
        speaker_ids,
        padded(known, fixed)[0] if known else None,
    )
