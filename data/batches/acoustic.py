"""A corpus as an acoustic model takes it: marked phones, mels, pitch, energy and durations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.phones import with_words, words_of
from data.batches.shapes import padded, padded_seconds
from data.cache import Entry, Features, load_arrays
from data.clips import Clip, Prepared, cached
from data.code_digest import code_digest
from data.corpus import Corpus
from data.features import TextFeatures
from data.rows import Row
from data.text.front_ends import FrontEnd
from data.text.marked_phones import Token, as_text, marked_phones
from data.text.pronunciations import pronunciations
from utils.acoustic_inputs import Speech, Text
from utils.spectrograms import Spectrograms


class AcousticBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    text: Text
    speech: Speech


class AcousticDataset(Dataset[AcousticBatch]):
    """Serves clips that went through `with_tokens`. Each example is a batch of one.

    `pitch` is what `cached_pitch` gives. Clips may have `durations` in their `text`.
    """

    def __init__(self, corpus: Corpus, pitch: Mapping[Row, Entry], clips: Sequence[Clip]) -> None:
        self.corpus = corpus
        self.clips = clips
        self._pitch = pitch
        self._spectrograms = Spectrograms(corpus.config.audio)

    def __len__(self) -> int:
        return len(self.clips)

    def with_training_clips(self) -> "AcousticDataset":
        clips = {clip.row: clip for clip in self.corpus.train + self.corpus.val}
        return AcousticDataset(self.corpus, self._pitch, list(clips.values()))

    def __getitem__(self, index: int) -> AcousticBatch:
        clip = self.clips[index]
        linear = self._spectrograms.linear(torch.from_numpy(clip.audio())[None, None])
        track = load_arrays(self._pitch[clip.row])
        speech = Speech(
            mel=self._spectrograms.to_mel(linear),
            lengths=torch.tensor([linear.shape[2]]),
            pitch=torch.from_numpy(track["pitch"])[None],
            voiced=torch.from_numpy(track["voiced"])[None],
            energy=linear.square().sum(1).log() / 2,
            durations=torch.tensor([clip.text["durations"]]) if "durations" in clip.text else None,
        )
        text = as_text(tokens_of(clip), self.corpus.symbols, self.corpus.speaker_id(clip))
        return AcousticBatch([clip.row.id], clip.seconds, clip.seconds, text, speech)


def collate_acoustic(examples: Sequence[AcousticBatch], fixed: bool = False) -> AcousticBatch:
    def joined(tensors: Sequence[Tensor]) -> Tensor:
        if tensors[0].ndim == 1:
            return torch.cat(list(tensors))
        stacked, _ = padded(tensors, fixed)
        return stacked[:, 0]  # each example had a batch axis already

    ids, seconds, _, texts, speeches = zip(*examples, strict=True)
    fields = zip(*speeches, strict=True)
    speech = Speech._make(None if field[0] is None else joined(field) for field in fields)
    return AcousticBatch(
        [clip_id for example_ids in ids for clip_id in example_ids],
        sum(seconds),
        padded_seconds(seconds, speech.lengths, speech.mel.shape[2]),
        Text._make(map(joined, zip(*texts, strict=True))),
        speech,
    )


def with_tokens(front_end: FrontEnd, prepared: Prepared) -> Prepared:
    """Adds words and tokens to the clips. The tokens match the labels of `places_in`."""

    def compute(clip: Clip) -> Features:
        tokens = marked_phones(clip.row.spoken, clip.language, front_end, words_of(clip))
        return Features({"tokens": tokens})

    prepared = with_words(front_end, prepared)
    settings = TextFeatures(front_end).depends_on | {"words": code_digest(pronunciations)}
    entries = cached(prepared.clips, "tokens", settings, compute)
    return prepared.map_clips(lambda clip: replace(clip, text=clip.text | entries[clip.row].facts))


def tokens_of(clip: Clip) -> list[Token]:
    return [Token(*token) for token in clip.text["tokens"]]


def symbols_in(clips: Iterable[Clip]) -> set[str]:
    return {symbol for clip in clips for token in clip.text["tokens"] for symbol in token}
