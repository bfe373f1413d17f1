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
from training.vits.analysis import padded_audio
from training.vits.lesson import Lesson, Utterance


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


class QuickDataset(Dataset[QuickExample]):
    """Indexed by visits (see `BatchPlan`)."""

    def __init__(
        self,
        corpus: Corpus,
        clips: Sequence[Clip],
        frames: Mapping[Row, Entry],
        base_states: Mapping[Row, Entry] | None,
        statistics: Sequence[FrameStatistics],
        min_samples: int,
    ) -> None:
        self.corpus = corpus
        self.clips = clips
        self._frames = frames
        self._base_states = base_states
        self._statistics = statistics
        self._min_samples = min_samples

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, visit: int) -> QuickExample:
        clip = self.clips[visit % len(self.clips)]
        speaker_id = self.corpus.speaker_id(clip)
        tokens = torch.tensor(self.corpus.tokens(clip))
        states = torch.zeros(len(tokens), 0)
        if self._base_states is not None:
            states = torch.from_numpy(load_arrays(self._base_states[clip.row])["states"]).float()
        measured = load_arrays(self._frames[clip.row])
        frames = torch.from_numpy(measured["frames"])
        phase = torch.from_numpy(measured["phase"])
        utterance = Utterance(tokens, states, self._statistics[speaker_id].normalised(frames))
        audio = torch.from_numpy(padded_audio(clip, self._min_samples))
        return QuickExample(
            clip.row.id, visit, clip.seconds, speaker_id, utterance, frames, audio, phase
        )


@dataclass(frozen=True)
class QuickCollator:
    """The seed and the visits decide the segments and the lesson's sentences."""

    seed: int
    hop_length: int
    segment_frames: int
    segment_count: int
    lesson: Lesson | None
    lesson_count: int

    def __call__(self, examples: Sequence[QuickExample], fixed: bool = False) -> QuickBatch:
        generator = np.random.default_rng([self.seed, *(example.visit for example in examples)])
        speaker_ids = torch.tensor([example.speaker_id for example in examples])
        corpus = pad_utterances([example.utterance for example in examples], speaker_ids, fixed)
        lesson = None
        if self.lesson is not None:
            lesson = pad_utterances(self.lesson.draw(self.lesson_count, generator), None, fixed)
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
        frames, audio, phases, speaker_ids = [], [], [], []
        for number in range(self.segment_count):
            example = examples[number % len(examples)]
            start = int(generator.integers(len(example.frames) - self.segment_frames + 1))
            end = start + self.segment_frames
            frames.append(example.frames[start:end])
            samples = slice(start * self.hop_length, end * self.hop_length)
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
