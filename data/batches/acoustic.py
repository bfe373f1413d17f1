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
from data.corpus import Corpus
from data.features import TextFeatures
from data.rows import Row
from data.text import marked_phones, pronunciations
from data.text.front_ends import FrontEnd
from data.text.marked_phones import Token, as_text
from utils.acoustic_inputs import Speech, Text
from utils.spectrograms import Spectrograms


class AcousticBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    text: Text
    speech: Speech


class AcousticDataset(Dataset[AcousticBatch]):
    """Of clips that went through `with_tokens`. Each example is a batch of one.

    `pitch` is what `cached_pitch` gives. Clips may have `durations` in their `text`.
    """

    def __init__(self, corpus: Corpus, pitch: Mapping[Row, Entry], clips: Sequence[Clip]) -> None:
        self.corpus, self.clips, self._pitch = corpus, clips, pitch
        self._spectrograms = Spectrograms(corpus.config.audio)
        self._speaker_ids = {speaker: index for index, speaker in enumerate(corpus.speakers)}

    def __len__(self) -> int:
        return len(self.clips)

    def of_all_clips(self) -> "AcousticDataset":
        clips = {clip.row: clip for clip in self.corpus.train + self.corpus.val}
        return AcousticDataset(self.corpus, self._pitch, list(clips.values()))

    def __getitem__(self, index: int) -> AcousticBatch:
        clip = self.clips[index]
        speaker_id = self._speaker_ids[clip.row.speaker] if len(self._speaker_ids) > 1 else 0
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
        text = as_text(tokens_of(clip), self.corpus.symbols, speaker_id)
        return AcousticBatch([clip.row.id], clip.seconds, clip.seconds, text, speech)


def collate_acoustic(examples: Sequence[AcousticBatch], fixed: bool = False) -> AcousticBatch:
    def joined(own: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(own)) if own[0].ndim == 1 else padded(own, fixed)[0][:, 0]

    ids, seconds, _, texts, speeches = zip(*examples, strict=True)
    *fields, durations = zip(*speeches, strict=True)
    speech = Speech._make(
        [*map(joined, fields), None if durations[0] is None else joined(durations)]
    )
    return AcousticBatch(
        [name for own in ids for name in own],
        sum(seconds),
        padded_seconds(seconds, speech.lengths, speech.mel.shape[2]),
        Text._make(map(joined, zip(*texts, strict=True))),
        speech,
    )


def with_tokens(front_end: FrontEnd, prepared: Prepared) -> Prepared:
    """`with_words`, and what `tokens_of` gives: a token for each of the aligner's places."""

    def compute(clip: Clip) -> Features:
        read = clip.row.spoken, clip.language, front_end, words_of(clip)
        return Features({"tokens": marked_phones.marked_phones(*read)})

    prepared = with_words(front_end, prepared)
    versions = {"tokens": [pronunciations.VERSION, marked_phones.VERSION]}
    entries = cached(
        prepared.clips, "tokens", TextFeatures(front_end).depends_on | versions, compute
    )
    return prepared.judged(lambda clip: replace(clip, text=clip.text | entries[clip.row].facts))


def tokens_of(clip: Clip) -> list[Token]:
    return [Token(*token) for token in clip.text["tokens"]]


def symbols_in(clips: Iterable[Clip]) -> set[str]:
    return {symbol for clip in clips for token in clip.text["tokens"] for symbol in token}
