"""Batches of short, equally long segments of audio, each with its mel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from data.cache import Entry, load_arrays
from data.clips import Clip
from data.rows import Row
from utils.acoustic_inputs import PitchTrack
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms


class Segments(NamedTuple):
    audio: Tensor  # (batch, 1, frames * hop)
    mel: Tensor  # (batch, mels, frames + 2 * context)


class SegmentExample(NamedTuple):
    ids: list[str]
    seconds: float
    segments: list[Segments]  # without their batch axis
    track: PitchTrack | None = None  # of the first segment


class SegmentBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    segments: Segments
    discriminator_segments: Segments | None = None  # as many more, from other clips
    track: PitchTrack | None = None  # of `segments`


@dataclass(eq=False)
class SegmentDataset(Dataset[SegmentExample]):
    """Indexed by visits (see `BatchPlan`). The seed and the visit decide the segment.

    A segment's mel is that part of the whole clip's mel, with `context` more frames on each side.
    `teacher` replaces a clip's real mel. `tracks` holds the arrays of each clip's `PitchTrack`.
    `with_discriminator_segments` adds a second segment, from another clip, to each example.
    """

    clips: Sequence[Clip]
    audio: AudioSettings
    frames: int
    seed: int
    context: int = 0
    with_discriminator_segments: bool = False
    teacher: Callable[[Clip], Tensor] | None = None
    tracks: Mapping[Row, Entry] | None = None

    def __post_init__(self) -> None:
        self._spectrograms = Spectrograms(self.audio)
        self._silence = float(self._spectrograms.mel(torch.zeros(1, 1, self.audio.n_fft)).mean())

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, visit: int) -> SegmentExample:
        random = np.random.default_rng([self.seed, visit])
        count = len(self.clips)
        clips = [self.clips[visit % count]]
        if self.with_discriminator_segments:
            clips.append(self.clips[(visit + int(random.integers(1, max(2, count)))) % count])
        starts = [self._start(clip, random) for clip in clips]
        segments = list(map(self._segment, clips, starts))
        seconds = self.frames / self.audio.frame_rate  # what the generator learns from
        ids = [clip.row.id for clip in clips]
        return SegmentExample(ids, seconds, segments, self._track(clips[0], starts[0]))

    def _start(self, clip: Clip, random: np.random.Generator) -> int:
        """A segment's first sample. A teacher's mel has frames only at whole hops."""
        hop = self.audio.hop_length
        start = int(random.integers(max(0, clip.samples - self.frames * hop) + 1))
        return start - start % hop if self.teacher else start

    def _track(self, clip: Clip, start: int) -> PitchTrack | None:
        if self.tracks is None:
            return None
        arrays = load_arrays(self.tracks[clip.row])
        places = start / self.audio.hop_length + np.arange(self.frames)
        frames = np.arange(len(arrays["pitch"]))
        pitch = np.interp(places, frames, arrays["pitch"])
        voiced = np.interp(places, frames, arrays["voiced"])
        size = self.frames * self.audio.hop_length
        phase = arrays["phase"][start : start + size]
        # Half a period from any pulse, in the samples that no whole frame covers.
        phase = np.pad(phase, (0, size - len(phase)), constant_values=0.5)
        return PitchTrack(*(torch.from_numpy(array).float() for array in (pitch, voiced, phase)))

    def _segment(self, clip: Clip, start: int) -> Segments:
        hop = self.audio.hop_length
        context = self.context
        size = self.frames * hop
        samples = clip.audio()
        samples = np.pad(samples, (0, max(0, size - len(samples))))
        if self.teacher:
            first = start // hop
            whole = self.teacher(clip)
            whole = F.pad(whole, (0, len(samples) // hop - whole.shape[1]), value=self._silence)
            mel = F.pad(whole, (context, context), mode="replicate")
            mel = mel[:, first : first + self.frames + 2 * context]
        else:
            before, after = (context * hop + margin for margin in self._spectrograms.margins)
            reflected = np.pad(samples, (before, after), "reflect")
            around = reflected[start : start + before + size + after]
            mel = self._spectrograms.mel(torch.from_numpy(around)[None, None], has_margins=True)[0]
        return Segments(torch.from_numpy(samples[None, start : start + size]), mel)


def collate_segments(examples: Sequence[SegmentExample]) -> SegmentBatch:
    ids, seconds, segments, tracks = zip(*examples, strict=True)
    clip_ids = [clip_id for example_ids in ids for clip_id in example_ids]
    batch = SegmentBatch(clip_ids, sum(seconds), sum(seconds), *default_collate(list(segments)))
    return batch if tracks[0] is None else batch._replace(track=default_collate(list(tracks)))
