"""Padded batches of tokens, audio and spectrograms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.shapes import padded, padded_seconds
from data.clips import Clip
from data.corpus import Corpus
from utils.spectrograms import Spectrograms

# What else a model reads of a clip, by name. Each tensor has a row per token, but for `STYLE`.
STYLE = "style"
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

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Example:
        clip = self.clips[index]
        audio = torch.from_numpy(clip.audio())[None]
        audio = F.pad(audio, (0, max(0, self._min_samples - audio.shape[1])))
        spectrogram = self._spectrograms.linear(audio[None])[0]
        speaker_id = self.corpus.speaker_id(clip)
        tokens = torch.tensor(self.corpus.tokens(clip))
        extras = self._extras(clip) if self._extras else {}
        return Example(clip.row.id, clip.seconds, tokens, audio, spectrogram, speaker_id, extras)


def collate(examples: Sequence[Example], fixed: bool = False) -> SpeechBatch:
    ids, seconds, texts, signals, spectrograms, speaker_ids, _ = zip(*examples, strict=True)
    tokens, token_lengths = padded(texts, fixed)
    spectrogram, frame_lengths = padded(spectrograms, fixed)
    return SpeechBatch(
        list(ids),
        sum(seconds),
        padded_seconds(seconds, frame_lengths, spectrogram.shape[2]),
        tokens,
        token_lengths,
        padded(signals, fixed)[0],
        spectrogram,
        frame_lengths,
        torch.tensor(speaker_ids),
        _padded_extras(examples, tokens.shape[1]),
    )


def _padded_extras(examples: Sequence[Example], tokens: int) -> dict[str, Tensor]:
    """Only those with a row per token can be absent, as another language's BERT features are."""
    like = {name: tensor for example in examples for name, tensor in example.extras.items()}
    extras = {}
    for name, tensor in like.items():
        rows = len(tensor) if name == STYLE else tokens
        extras[name] = tensor.new_zeros(len(examples), rows, *tensor.shape[1:])
        for target, example in zip(extras[name], examples, strict=True):
            if name in example.extras:
                target[: len(example.extras[name])] = example.extras[name]
    return extras
