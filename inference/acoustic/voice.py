"""Text of any length to audio, with an acoustic model and a vocoder."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data.text.marked_phones import Token, as_text, marked_phones, stand_in
from data.text.pronunciations import pronunciations
from data.text.symbols import SymbolTable
from inference.base_voice import BaseVoice
from inference.conditioning.style_encoders import reference_embedding
from inference.formats.sources import read_model
from inference.vocoder import Vocoder
from models.acoustic.model import AcousticModel, Prediction, build_acoustic
from utils.acoustic_inputs import BLANK, END, GAPS, START, Text
from utils.console import logger
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained

MAX_SENTENCE_TOKENS = 250  # about 18 s of speech


class AcousticVoice(BaseVoice):
    model: AcousticModel
    vocoder: Vocoder

    def __init__(self, model: AcousticModel, card: ModelCard, vocoder: Vocoder) -> None:
        super().__init__(model, card)
        self.vocoder = vocoder

    @classmethod
    def load(
        cls, path: Path | str, vocoder: Path | str | None = None, device: torch.device | str = "cpu"
    ) -> "AcousticVoice":
        """From one of our folders or an adapter's file. Without a `vocoder`, Griffin-Lim."""
        return cls.from_stored(read_model(path), vocoder, device)

    @classmethod
    def from_stored(
        cls,
        stored: Pretrained,
        vocoder: Path | str | None = None,
        device: torch.device | str = "cpu",
    ) -> "AcousticVoice":
        card, source = stored.card, stored.source
        if card.kind != "acoustic":
            raise UserError(f"{source} holds a model of kind '{card.kind}', not an acoustic model.")
        model = stored.built(build_acoustic).to(device)
        return cls(model, card, Vocoder.paired(vocoder, card.audio, source, device))

    def read(self, text: str, language: str | None = None) -> list[list[Token]]:
        """The text's sentences, with very long ones divided."""
        language = self._checked_language(text, language)
        words = pronunciations(text, language, self._front_end)
        if not words:
            raise UserError(f"There is nothing to pronounce in {text[:60]!r}.")
        tokens = marked_phones(text, language, self._front_end, words)
        warn_of_stand_ins((symbol for token in tokens for symbol in token), self._table)
        return list(_sentences(tokens))

    def predictions(
        self,
        text: str,
        speaker: str | None = None,
        *,
        speed: float | None = None,
        pitch: float = 1.0,
        energy: float = 1.0,
        noise: float | None = None,
        language: str | None = None,
        reference: Path | None = None,
    ) -> Iterator[Prediction]:
        """Each sentence's mel. The controls are factors, and `None` takes the model's own value.

        A model with a speaker encoder can speak like a `reference` recording.
        """
        own, device = self.card.synthesis, next(self.model.parameters()).device
        controls = speed or own.speed, pitch, energy, own.noise if noise is None else noise
        speaker_id, embeddings = self.speaker_id(speaker), None
        if reference is not None:
            if not (encoder := self.card.model.get("speaker_encoder")):
                raise UserError("A reference clip needs a model with model.speaker_encoder.")
            embedding = reference_embedding(reference, encoder, "model.speaker_encoder")
            embeddings = (embedding / embedding.norm())[None].to(device)
        for sentence in self.read(text, language):
            tensors = (tensor.to(device) for tensor in as_text(sentence, self._table, speaker_id))
            yield self.model.synthesize(Text._make(tensors), *controls, embeddings)

    def stream(
        self, text: str, speaker: str | None = None, *, pause: float = 0.2, **controls: Any
    ) -> Iterator[Tensor]:
        """Yield `(samples,)` for each of `predictions`, and for the `pause` seconds between."""
        for number, prediction in enumerate(self.predictions(text, speaker, **controls)):
            if number:
                yield torch.zeros(round(pause * self.sample_rate))
            yield self.vocoder.vocode(prediction.mel[0])


def warn_of_stand_ins(symbols: Iterable[str], table: SymbolTable) -> None:
    if unknown := sorted({symbol for symbol in symbols if symbol not in table}):
        pairs = (f"{own!r} as {stand_in(own, table) or 'a blank'}" for own in unknown)
        logger.warning(f"The model lacks some symbols, and reads {some_of(pairs, 20)}.")


def _sentences(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Divide after a sentence; a long one after a clause if possible, and else after a word."""
    start = 1
    while start < len(tokens):
        reach = range(start + 1, min(len(tokens), start + MAX_SENTENCE_TOKENS))
        gaps = [place for place in reach if tokens[place].symbol in GAPS]
        ends = [n for n in gaps if tokens[n].mark in (".", "?", "!") or tokens[n].symbol == END]
        clauses = [place for place in gaps if tokens[place].mark]
        end = ends[0] if ends else (clauses or gaps or reach)[-1]
        mark = tokens[end].mark if gaps else BLANK
        yield [Token(START, BLANK), *tokens[start:end], Token(END, mark)]
        start = end + bool(gaps)
        start += start < len(tokens) and tokens[start].symbol in GAPS
