"""Text of any length to audio, with a trained VITS model."""

from collections.abc import Iterator
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import Tensor

from data.text.front_ends import FrontEnd
from data.text.symbols import SymbolTable
from inference.formats.sources import read_model
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard, invalid_card, load_weights
from utils.pretrained import Pretrained

# About 25 s of speech. Longer sentences cost quadratic memory, and no training clip was like them.
MAX_SENTENCE_SYMBOLS = 400


class Voice:
    def __init__(self, model: Vits, card: ModelCard) -> None:
        self.model, self.card = model, card
        self.sample_rate = card.audio.sample_rate
        self._front_end, self._table = (
            FrontEnd(card.text),
            SymbolTable(card.symbols, card.token_layout),
        )
        self._front_end.warn_unless(card.phonemizer_version)

    @classmethod
    def load(cls, path: Path | str, device: torch.device | str = "cpu") -> "Voice":
        """From one of our folders, another tool's file, or `hf://owner/repo/path`."""
        return cls.from_stored(read_model(path), device)

    @classmethod
    def from_stored(cls, stored: Pretrained, device: torch.device | str = "cpu") -> "Voice":
        card, source = stored.card, Path(stored.source)
        if card.kind != "vits":
            raise UserError(f"{source} holds a model of kind '{card.kind}', not a VITS voice.")
        try:
            model = build_vits(card)
        except ValidationError as invalid:
            raise invalid_card(source, invalid) from None
        unused = {n: t for n, t in model.state_dict().items() if n.startswith(TRAINING_ONLY)}
        load_weights(model, unused | dict(stored.weights), source)
        return cls(model.to(device).eval(), card)

    def speaker_id(self, name: str | None) -> int:
        """The id of a speaker given by name; the model's default for `None`."""
        speakers = self.card.speakers
        if name is not None and name not in speakers:
            raise UserError(
                f"The model has no speaker '{name}'.{suggestion(name, speakers)} "
                f"It has: {some_of(speakers, 30)}."
            )
        return self.card.default_speaker_id if name is None else speakers.index(name)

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
        speed: float | None = None,
        noise: float | None = None,
        duration_noise: float | None = None,
        pause: float = 0.2,
    ) -> Iterator[Tensor]:
        """Yield `(samples,)` for each sentence, and for the `pause` seconds between them.

        A control that is `None` takes the model's own value.
        """
        given = {"speed": speed, "noise": noise, "duration_noise": duration_noise}
        controls = self.card.synthesis.model_dump()
        controls |= {name: value for name, value in given.items() if value is not None}
        device = next(self.model.parameters()).device
        speaker_ids = torch.tensor([self.speaker_id(speaker)], device=device)
        for number, tokens in enumerate(self.sentences(text)):
            if number:
                yield torch.zeros(round(pause * self.sample_rate))
            speech = self.model.synthesize(
                torch.tensor([tokens], device=device),
                torch.tensor([len(tokens)], device=device),
                speaker_ids,
                **controls,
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
