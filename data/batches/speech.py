"""Padded batches of tokens, audio and spectrograms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.shapes import padded, padded_seconds
from data.cache import Entry, load_arrays
from data.clips import Clip
from data.corpus import Corpus
from data.rows import Row
from utils.acoustic_inputs import PitchTrack
from utils.errors import UserError
from utils.spectrograms import Spectrograms

# Extras are the model's inputs beside its tokens. Each has a row per token, but for `STYLE`.
STYLE = "style"
ExtrasOf = Callable[[Clip], dict[str, Tensor]]
Per = Literal["clip", "token", "frame"]


class Field(NamedTuple):
    """A tensor that a script adds to each batch. Per token or frame, that is its first axis."""

    per: Per
    compute: Callable[[Clip], Tensor]


class Example(NamedTuple):
    id: str
    seconds: float
    tokens: Tensor  # (tokens,)
    audio: Tensor  # (1, samples)
    spectrogram: Tensor  # (bins, frames)
    speaker_id: int
    extras: dict[str, Tensor] = {}
    fields: dict[tuple[str, Per], Tensor] = {}
    track: PitchTrack | None = None  # without its batch axis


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
    fields: dict[str, Tensor] = {}  # (batch, ...), (batch, tokens, ...) or (batch, frames, ...)
    track: PitchTrack | None = None  # for a source-filter decoder


class SpeechDataset(Dataset[Example]):
    """Nothing here is random, so results do not depend on the number of loader workers.

    `tracks` holds the arrays of each clip's `PitchTrack`.
    """

    def __init__(
        self,
        corpus: Corpus,
        clips: Sequence[Clip],
        min_frames: int,
        extras: ExtrasOf | None = None,
        tracks: Mapping[Row, Entry] | None = None,
    ) -> None:
        self.corpus = corpus
        self.clips = clips
        self.fields: dict[str, Field] = {}
        self._extras = extras
        self._tracks = tracks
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
        for name, extra in extras.items():
            if name != STYLE and extra.shape[:1] != tokens.shape:
                raise UserError(
                    f"Extras have a row per token, and '{name}' is {tuple(extra.shape)} for "
                    f"{len(tokens)} tokens. For a tensor per frame or clip, use setup.add_field."
                )
        fields = self._fields_of(clip, len(tokens))
        track = self._track_of(clip, spectrogram.shape[1])
        return Example(
            clip.row.id, clip.seconds, tokens, audio, spectrogram, speaker_id, extras, fields, track
        )

    def _track_of(self, clip: Clip, frames: int) -> PitchTrack | None:
        """The track of a clip that may have been padded to `frames`."""
        if self._tracks is None:
            return None
        arrays = load_arrays(self._tracks[clip.row])
        samples = frames * self.corpus.config.audio.hop_length

        def extended(name: str, size: int) -> Tensor:
            array = np.pad(arrays[name], (0, size - len(arrays[name])), "edge")
            return torch.from_numpy(array).float()

        return PitchTrack(
            extended("pitch", frames), extended("voiced", frames), extended("phase", samples)
        )

    def _fields_of(self, clip: Clip, tokens: int) -> dict[tuple[str, Per], Tensor]:
        rows = {"token": tokens, "frame": clip.samples // self.corpus.config.audio.hop_length}
        fields = {(name, per): compute(clip) for name, (per, compute) in self.fields.items()}
        for (name, per), tensor in fields.items():
            if per != "clip" and tensor.shape[:1] != (rows[per],):
                raise UserError(
                    f"The field '{name}' of {clip.row.id} is {tuple(tensor.shape)}. Its first axis "
                    f"must have a row for each of the clip's {rows[per]} {per}s."
                )
        return fields


def collate(examples: Sequence[Example], fixed: bool = False) -> SpeechBatch:
    ids, seconds, texts, signals, spectrograms, speaker_ids, *_ = zip(*examples, strict=True)
    tokens, token_lengths = padded(texts, fixed)
    spectrogram, frame_lengths = padded(spectrograms, fixed)
    rows = {"token": tokens.shape[1], "frame": spectrogram.shape[2]}
    extras = {}
    for name in dict.fromkeys(name for example in examples for name in example.extras):
        # A clip may lack one, as it lacks another language's BERT features.
        tensors = [example.extras.get(name) for example in examples]
        extras[name] = _stacked(name, tensors, None if name == STYLE else rows["token"])
    fields = {
        name: _stacked(name, [example.fields[name, per] for example in examples], rows.get(per))
        for name, per in examples[0].fields
    }
    track = None
    if tracks := [example.track for example in examples if example.track]:
        track = PitchTrack._make(padded(field, fixed)[0] for field in zip(*tracks, strict=True))
    return SpeechBatch(
        list(ids),
        sum(seconds),
        padded_seconds(seconds, frame_lengths, rows["frame"]),
        tokens,
        token_lengths,
        padded(signals, fixed)[0],
        spectrogram,
        frame_lengths,
        torch.tensor(speaker_ids),
        extras,
        fields,
        track,
    )


def _stacked(name: str, tensors: Sequence[Tensor | None], rows: int | None) -> Tensor:
    """Zeros stand for an absent tensor, and pad each one's first axis to `rows`, if given."""
    present = [tensor for tensor in tensors if tensor is not None]
    if rows is None:
        if len({tensor.shape for tensor in present}) > 1:
            raise UserError(f"'{name}' differs in shape between clips. Add it per token or frame.")
        zeros = torch.zeros_like(present[0])
        return torch.stack([zeros if tensor is None else tensor for tensor in tensors])
    stacked = present[0].new_zeros(len(tensors), rows, *present[0].shape[1:])
    for target, tensor in zip(stacked, tensors, strict=True):
        if tensor is not None:
            target[: len(tensor)] = tensor
    return stacked
