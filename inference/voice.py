"""Text of any length to audio, with a trained VITS model."""

from collections.abc import Iterator
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor

from data.text.front_ends import FrontEnd
from data.text.symbols import SymbolTable
from models.vits.model import Vits
from models.vits.settings import VitsSettings
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import (
    WEIGHTS,
    ModelCard,
    find_model_folder,
    invalid_card,
    load_weights,
    read_card,
    read_tensors,
)

# About 25 s of speech. Longer sentences cost quadratic memory, and no training clip was like them.
MAX_SENTENCE_SYMBOLS = 400


def build_vits(card: ModelCard) -> Vits:
    """The untrained network that a card describes."""
    sizes = VitsSettings.model_validate(card.model)
    return Vits(sizes, len(card.symbols), len(card.speakers), card.audio.bins)


class Voice:
    def __init__(self, model: Vits, card: ModelCard) -> None:
        self.model, self.card = model, card
        self.sample_rate = card.audio.sample_rate
        self._front_end, self._table = FrontEnd(card.text), SymbolTable(card.symbols)
        self._front_end.warn_unless(card.phonemizer_version)

    @classmethod
    def load(cls, path: Path | str, device: torch.device | str = "cpu") -> "Voice":
        """From a run folder, a model folder or a checkpoint."""
        folder = find_model_folder(Path(path))
        card = read_card(folder)
        if card.kind != "vits":
            raise UserError(f"{folder} holds a model of kind '{card.kind}', not a VITS voice.")
        try:
            model = build_vits(card)
        except ValidationError as invalid:
            raise invalid_card(folder, invalid) from None
        load_weights(model, read_tensors(folder / WEIGHTS), folder)
        return cls(model.to(device).eval(), card)

    def speaker_id(self, name: str | None) -> int:
        """The id of a speaker given by name; the first speaker's for `None`."""
        speakers = self.card.speakers
        if name is not None and name not in speakers:
            raise UserError(
                f"The model has no speaker '{name}'.{suggestion(name, speakers)} "
                f"It has: {some_of(speakers, 30)}."
            )
        return 0 if name is None else speakers.index(name)

    def sentences(self, text: str) -> list[list[int]]:
        """The token ids of each sentence, with very long sentences divided."""
        if unreadable := self._front_end.unreadable(text):
            logger.warning(
                f"The model's language cannot read {unreadable[:60]!r}, and spells it out."
            )
        sentences = [self._front_end.symbols(s) for s in self._front_end.phonemize(text).sentences]
        if unknown := {s for sentence in sentences for s in sentence if s not in self._table}:
            logger.warning(
                f"Left out symbols that the model lacks: {some_of(map(repr, sorted(unknown)))}"
            )
        known = ([s for s in sentence if s not in unknown] for sentence in sentences)
        tokens = [self._table.encode(piece) for sentence in known for piece in _pieces(sentence)]
        if not tokens:
            raise UserError(f"There is nothing to pronounce in {text[:60]!r}.")
        return tokens

    def stream(
        self,
        text: str,
        speaker: str | None = None,
        *,
        speed: float = 1.0,
        noise: float = 0.667,
        duration_noise: float = 0.8,
        pause: float = 0.2,
    ) -> Iterator[Tensor]:
        """Yield `(samples,)` for each sentence, and for the `pause` seconds between them."""
        device = next(self.model.parameters()).device
        speaker_ids = torch.tensor([self.speaker_id(speaker)], device=device)
        for number, tokens in enumerate(self.sentences(text)):
            if number:
                yield torch.zeros(round(pause * self.sample_rate))
            speech = self.model.synthesize(
                torch.tensor([tokens], device=device),
                torch.tensor([len(tokens)], device=device),
                speaker_ids,
                speed=speed,
                noise=noise,
                duration_noise=duration_noise,
            )
            yield speech.audio[0, 0].cpu()

    def speak(self, text: str, speaker: str | None = None, **controls: float) -> Tensor:
        """All of `stream` as one `(samples,)` tensor."""
        return torch.cat(list(self.stream(text, speaker, **controls)))


def _pieces(symbols: list[str]) -> Iterator[list[str]]:
    """Divide a sentence after a clause if possible, and otherwise after a word."""
    start = 0
    while len(symbols) - start > MAX_SENTENCE_SYMBOLS:
        end = start + MAX_SENTENCE_SYMBOLS
        places = range(end, start + MAX_SENTENCE_SYMBOLS // 4, -1)
        breaks = (
            i for marks in ((",", ";", ":"), (" ",)) for i in places if symbols[i - 1] in marks
        )
        end = next(breaks, end)
        yield symbols[start:end]
        start = end + (symbols[end] == " ")
    if symbols[start:]:
        yield symbols[start:]
