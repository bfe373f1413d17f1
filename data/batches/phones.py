"""A corpus as an aligner takes it: whole phones, places for pauses, and mel spectrograms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.shapes import padded, padded_seconds
from data.cache import Features
from data.clips import Clip, Prepared, cached
from data.corpus import Corpus, load_clips
from data.features import TextFeatures
from data.rows import Rejection
from data.text.front_ends import FrontEnd
from data.text.pronunciations import Pronunciation, bare, pronunciations
from data.text.symbols import SymbolTable
from utils.console import logger
from utils.errors import counted, some_of
from utils.run.folder import Run
from utils.run.settings import RunSettings
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

PAUSE, UNKNOWN = "<pause>", "<unknown>"  # the first two symbols


class PhoneExample(NamedTuple):
    id: str
    seconds: float
    tokens: Tensor  # (tokens,)
    mel: Tensor  # (mels, frames)


class PhoneBatch(NamedTuple):
    ids: list[str]
    seconds: float
    padded_seconds: float
    tokens: Tensor  # (batch, tokens)
    token_lengths: Tensor  # (batch,)
    mel: Tensor  # (batch, mels, frames)
    frame_lengths: Tensor  # (batch,)

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.tokens, self.token_lengths, self.mel, self.frame_lengths


class PhoneDataset(Dataset[PhoneExample]):
    """Serves clips that went through `with_words`."""

    def __init__(self, symbols: SymbolTable, audio: AudioSettings, clips: Sequence[Clip]) -> None:
        self.clips = clips
        self._symbols = symbols
        self._spectrograms = Spectrograms(audio)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> PhoneExample:
        clip = self.clips[index]
        labels = map(bare, places_in(clip))
        tokens = self._symbols.encode(
            label if label in self._symbols else UNKNOWN for label in labels
        )
        mel = self._spectrograms.mel(torch.from_numpy(clip.audio())[None, None])[0]
        return PhoneExample(clip.row.id, clip.seconds, torch.tensor(tokens), mel)


def collate_phones(examples: Sequence[PhoneExample], fixed: bool = False) -> PhoneBatch:
    ids, seconds, tokens, mels = zip(*examples, strict=True)
    mel, lengths = padded(mels, fixed)
    with_padding = padded_seconds(seconds, lengths, mel.shape[2])
    return PhoneBatch(list(ids), sum(seconds), with_padding, *padded(tokens, fixed), mel, lengths)


def load_phone_corpus(run: Run[RunSettings]) -> Corpus:
    """Loads an aligner's corpus. It lists no speakers, since an aligner serves any."""
    front_end = FrontEnd(run.config.text)
    train, val = load_clips(run, front_end, partial(with_words, front_end))
    known = run.inherited.symbols if run.inherited else [PAUSE, UNKNOWN]
    symbols = SymbolTable(known, "plain").extended(phones_in(train))
    phones = symbols.symbols[2:]
    logger.info(f"{counted(len(phones), 'phone')}: {some_of(phones, 20)}")
    return Corpus(run.config, train, val, front_end, symbols, speakers=[])


def with_words(front_end: FrontEnd, prepared: Prepared) -> Prepared:
    """Adds the words that `words_of` reads to the clips, and rejects clips without a phone."""

    def compute(clip: Clip) -> Features:
        return Features({"words": pronunciations(clip.row.spoken, clip.language, front_end)})

    def add_words(clip: Clip) -> Clip | Rejection:
        if not entries[clip.row].facts["words"]:
            return clip.row.rejected(f"no transcript: there is no phone in {clip.row.spoken!r}")
        return replace(clip, text=clip.text | entries[clip.row].facts)

    entries = cached(prepared.clips, "words", TextFeatures(front_end).depends_on, compute)
    return prepared.map_clips(add_words)


def words_of(clip: Clip) -> list[Pronunciation]:
    return [Pronunciation(*word) for word in clip.text["words"]]


def places_in(clip: Clip) -> list[str]:
    """A label for each token: the phones, with `PAUSE` before, between and after the words."""
    return [PAUSE, *(label for word in words_of(clip) for label in (*word.phones, PAUSE))]


def phones_in(clips: Iterable[Clip]) -> set[str]:
    return {bare(phone) for clip in clips for word in words_of(clip) for phone in word.phones}
