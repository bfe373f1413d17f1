"""Text of any length to audio, with an acoustic model and a vocoder."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from data.text.marked_phones import Token, as_text, marked_phones
from data.text.nearest_sounds import substitutions
from data.text.pronunciations import pronunciations
from inference.base_voice import BaseVoice, NothingToSayError
from inference.conditioning.style_encoders import reference_embedding
from inference.vocoder import Vocoder, VocoderSource
from models.acoustic.model import AcousticModel, Prediction, build_acoustic
from utils.acoustic_inputs import BLANK, END, GAPS, START, Text
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained

MAX_SENTENCE_TOKENS = 250  # about 18 s of speech


class AcousticVoice(BaseVoice):
    kind = "acoustic"
    controls = frozenset({"language", "speed", "noise", "pitch", "energy", "reference"})
    model: AcousticModel
    vocoder: Vocoder

    def __init__(self, model: AcousticModel, card: ModelCard, vocoder: Vocoder) -> None:
        super().__init__(model, card)
        self.vocoder = vocoder

    @classmethod
    def _build(
        cls, stored: Pretrained, vocoder: VocoderSource = None, device: torch.device | str = "cpu"
    ) -> Self:
        model = stored.built(build_acoustic).to(device)
        paired_vocoder = Vocoder.paired(vocoder, stored.card.audio, stored.source, device)
        return cls(model, stored.card, paired_vocoder)

    def read(self, text: str, language: str | None = None) -> list[list[Token]]:
        """The text's sentences, with very long ones divided."""
        language = self._checked_language(text, language)
        words = pronunciations(text, language, self._front_end)
        if not words:
            raise NothingToSayError(text)
        tokens = marked_phones(text, language, self._front_end, words)
        phones = (token.symbol for token in tokens)
        substitutes = substitutions(phones, self._symbol_table, self.card.text.phonemizer)
        spoken = [
            Token(symbol, token.mark)
            for token in tokens
            for symbol in substitutes.get(token.symbol, [token.symbol])
        ]
        return list(_split_sentences(spoken))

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
        """Yields each sentence's mel. The controls are factors; `None` takes the model's own.

        A model with a speaker encoder can speak like a `reference` recording.
        """
        speed = speed or self.card.synthesis.speed
        noise = self.card.synthesis.noise if noise is None else noise
        device = next(self.model.parameters()).device
        speaker_id = self.speaker_id(speaker)
        embeddings = None
        if reference is not None:
            encoder = self.card.model.get("speaker_encoder")
            if not encoder:
                raise UserError("A reference clip needs a model with model.speaker_encoder.")
            embedding = reference_embedding(reference, encoder, "model.speaker_encoder")
            embeddings = (embedding / embedding.norm())[None].to(device)
        for sentence in self.read(text, language):
            tensors = as_text(sentence, self._symbol_table, speaker_id)
            inputs = Text._make(tensor.to(device) for tensor in tensors)
            yield self.model.synthesize(inputs, speed, pitch, energy, noise, embeddings)

    def raw_audio(self, text: str, speaker: str | None = None, **controls: Any) -> Iterator[Tensor]:
        """Yields `(samples,)` for each of `predictions`."""
        for prediction in self.predictions(text, speaker, **controls):
            yield self.vocoder.vocode(prediction.mel[0])

    def deliberate_gain(self, text: str, speaker: str | None = None, **controls: Any) -> float:
        return 20 * math.log10(controls.get("energy", 1.0))


def _split_sentences(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Divides after each sentence; a long one after a clause if possible, or else after a word."""
    start = 1
    while start < len(tokens):
        places = range(start + 1, min(len(tokens), start + MAX_SENTENCE_TOKENS))
        gaps = [place for place in places if tokens[place].symbol in GAPS]
        clause_ends = [gap for gap in gaps if tokens[gap].mark]
        sentence_ends = [
            gap for gap in gaps if tokens[gap].mark in (".", "?", "!") or tokens[gap].symbol == END
        ]
        end = sentence_ends[0] if sentence_ends else (clause_ends or gaps or places)[-1]
        mark = tokens[end].mark if gaps else BLANK
        yield [Token(START, BLANK), *tokens[start:end], Token(END, mark)]
        start = end + 1 if gaps else end
        if start < len(tokens) and tokens[start].symbol in GAPS:
            start += 1
