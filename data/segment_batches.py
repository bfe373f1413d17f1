"""Batches of short, equally long segments of audio, each with its mel."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from data.clips import Clip
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms


class Segments(NamedTuple):
    audio: Tensor  # (batch, 1, frames * hop)
    mel: Tensor  # (batch, mels, frames + 2 * context)


class SegmentExample(NamedTuple):
    ids: list[str]
    seconds: float
    segments: list[Segments]  # without their batch axis


class SegmentBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    segments: Segments
    others: Segments | None = None  # as many more, from other clips


class SegmentDataset(Dataset[SegmentExample]):
    """Indexed by visits (see `BatchPlan`). The seed and the visit decide the segment.

    A mel is that part of its whole clip's, with `context` more frames on each side. `teacher` gives
    a whole clip's mel, in place of the real one.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        audio: AudioSettings,
        frames: int,
        seed: int,
        context: int = 0,
        with_others: bool = False,
        teacher: Callable[[Clip], Tensor] | None = None,
    ) -> None:
        self.clips, self.audio, self.teacher = clips, audio, teacher
        self._frames, self._context, self._seed = frames, context, seed
        self._with_others, self._spectrograms = with_others, Spectrograms(audio)
        self._silence = float(self._spectrograms.mel(torch.zeros(1, 1, audio.n_fft)).mean())

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, visit: int) -> SegmentExample:
        random, count = np.random.default_rng([self._seed, visit]), len(self.clips)
        clips = [self.clips[visit % count]]
        if self._with_others:
            clips.append(self.clips[(visit + int(random.integers(1, max(2, count)))) % count])
        segments = [self._segment(clip, random) for clip in clips]
        seconds = self._frames / self.audio.frame_rate  # what the generator learns from
        return SegmentExample([clip.row.id for clip in clips], seconds, segments)

    def _segment(self, clip: Clip, random: np.random.Generator) -> Segments:
        hop, context = self.audio.hop_length, self._context
        size, samples = self._frames * hop, clip.audio()
        samples = np.pad(samples, (0, max(0, size - len(samples))))
        start = int(random.integers(len(samples) - size + 1))
        if self.teacher:
            first = start // hop
            start, whole = first * hop, self.teacher(clip)
            whole = F.pad(whole, (0, len(samples) // hop - whole.shape[1]), value=self._silence)
            mel = F.pad(whole, (context, context), mode="replicate")
            mel = mel[:, first : first + self._frames + 2 * context]
        else:
            before, after = (context * hop + margin for margin in self._spectrograms.margins)
            around = np.pad(samples, (before, after), "reflect")[
                start : start + before + size + after
            ]
            mel = self._spectrograms.mel(torch.from_numpy(around)[None, None], has_margins=True)[0]
        return Segments(torch.from_numpy(samples[None, start : start + size]), mel)


def collate_segments(examples: Sequence[SegmentExample]) -> SegmentBatch:
    ids, seconds, segments = zip(*examples, strict=True)
    names = [name for own in ids for name in own]
    return SegmentBatch(names, sum(seconds), sum(seconds), *default_collate(list(segments)))
