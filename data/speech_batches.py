"""Padded batches of tokens, audio and spectrograms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from data.clips import Clip
from data.corpus import Corpus
from data.loaders import padded
from utils.spectrograms import Spectrograms

# What else a model reads of a clip, by name. Each tensor has tokens or channels on its first axis.
ExtrasOf = Callable[[Clip], dict[str, Tensor]]


class Example(NamedTuple):
    id: str
    seconds: float
    tokens: Tensor  # (tokens,)
    audio: Tensor  # (1, samples)
    spectrogram: Tensor  # (bins, frames)
    speaker_id: int
    extras: dict[str, Tensor] = {}


class SpeechBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    tokens: Tensor  # (batch, tokens)
    token_lengths: Tensor  # (batch,)
    audio: Tensor  # (batch, 1, samples)
    spectrogram: Tensor  # (batch, bins, frames)
    frame_lengths: Tensor  # (batch,)
    speaker_ids: Tensor  # (batch,)
    extras: dict[str, Tensor] = {}  # (batch, ...), with zeros for a clip that lacks one


class SpeechDataset(Dataset[Example]):
    """Nothing here is random, so results do not depend on the number of loader workers."""

    def __init__(
        self,
        corpus: Corpus,
        clips: Sequence[Clip],
        min_frames: int,
        extras: ExtrasOf | None = None,
    ) -> None:
        self.corpus, self.clips, self._extras = corpus, clips, extras
        self._min_samples = min_frames * corpus.config.audio.hop_length
        self._spectrograms = Spectrograms(corpus.config.audio)
        self._speaker_ids = {speaker: index for index, speaker in enumerate(corpus.speakers)}

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Example:
        clip = self.clips[index]
        audio = torch.from_numpy(clip.audio())[None]
        audio = F.pad(audio, (0, max(0, self._min_samples - audio.shape[1])))
        spectrogram = self._spectrograms.linear(audio[None])[0]
        speaker_id = self._speaker_ids[clip.row.speaker] if len(self._speaker_ids) > 1 else 0
        tokens = torch.tensor(self.corpus.tokens(clip))
        extras = self._extras(clip) if self._extras else {}
        return Example(clip.row.id, clip.seconds, tokens, audio, spectrogram, speaker_id, extras)


def collate(examples: Sequence[Example]) -> SpeechBatch:
    ids, seconds, tokens, audio, spectrograms, speaker_ids, _ = zip(*examples, strict=True)
    return SpeechBatch(
        list(ids),
        sum(seconds),
        len(seconds) * max(seconds),
        *padded(tokens),
        padded(audio)[0],
        *padded(spectrograms),
        torch.tensor(speaker_ids),
        _padded_extras(examples),
    )


def _padded_extras(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Only those with a row per token can be absent, as another language's BERT features are."""
    like = {name: tensor for example in examples for name, tensor in example.extras.items()}
    return {
        name: pad_sequence(
            [
                own.extras.get(name, tensor.new_zeros(len(own.tokens), *tensor.shape[1:]))
                for own in examples
            ],
            batch_first=True,
        )
        for name, tensor in like.items()
    }
