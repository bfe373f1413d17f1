"""Padded batches of tokens, audio and spectrograms, and the loaders that serve them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from data.batching import BatchPlan, cut
from data.clips import Clip
from data.corpus import Corpus
from utils.cores import end_workers_at_exit, outlast_signals, usable_cores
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
        self, corpus: Corpus, clips: Sequence[Clip], min_frames: int, extras: ExtrasOf | None = None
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
        *_padded(tokens),
        _padded(audio)[0],
        *_padded(spectrograms),
        torch.tensor(speaker_ids),
        _padded_extras(examples),
    )


class Loaders:
    """A corpus's prepared loaders: `train` never ends, and `val` gives each clip to one process."""

    def __init__(
        self,
        corpus: Corpus,
        accelerator: Accelerator,
        min_frames: int = 1,
        extras: ExtrasOf | None = None,
    ) -> None:
        config = corpus.config
        self.plan = BatchPlan(
            [clip.seconds for clip in corpus.train],
            batch_size=config.batch_size,
            batch_seconds=config.batch_seconds,
            group_by_length=config.dataset_params.group_by_length,
            batches_per_step=accelerator.num_processes * accelerator.gradient_accumulation_steps,
            seed=config.seed,
        )
        seconds = np.array([clip.seconds for clip in corpus.val])
        by_length = np.argsort(seconds, kind="stable")
        val_batches = (
            cut(by_length, seconds, config.batch_size, config.batch_seconds) if corpus.val else []
        )
        self.val_set = SpeechDataset(corpus, corpus.val, min_frames, extras)

        workers = config.dataset_params.loader_workers
        if workers is None:  # on a CPU, workers would only take cores from the step
            workers = 0 if accelerator.device.type == "cpu" else min(4, usable_cores())
        if workers:
            end_workers_at_exit()
        train = DataLoader(
            SpeechDataset(corpus, corpus.train, min_frames, extras),
            batch_sampler=self.plan,
            collate_fn=collate,
            num_workers=workers,
            worker_init_fn=outlast_signals,
            pin_memory=accelerator.device.type == "cuda",
            # Without a generator of its own, a loader draws from the model's random stream.
            generator=torch.Generator(),
        )
        val = DataLoader(
            self.val_set, batch_sampler=val_batches, collate_fn=collate, generator=torch.Generator()
        )
        self.train: DataLoader[SpeechBatch] = accelerator.prepare(train)
        self.val: DataLoader[SpeechBatch] = accelerator.prepare(val)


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


def _padded(tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Tensors stacked with zeros after their last axis, and that axis's lengths."""
    lengths = [tensor.shape[-1] for tensor in tensors]
    padded = [F.pad(tensor, (0, max(lengths) - tensor.shape[-1])) for tensor in tensors]
    return torch.stack(padded), torch.tensor(lengths)
