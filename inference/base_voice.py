"""What every model that reads text shares: its front end, its speakers and its languages."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from data.text.front_ends import FrontEnd
from data.text.symbols import SymbolTable
from inference.vocoder import Vocoder
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard


class BaseVoice(ABC):
    vocoder: Vocoder | None = None  # of a model that makes mels

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        self.model, self.card = model, card
        self.sample_rate = card.audio.sample_rate
        self._front_end = FrontEnd(card.text)
        self._table = SymbolTable(card.symbols, card.token_layout)
        self._front_end.warn_unless(card.phonemizer_version)

    @abstractmethod
    def stream(self, text: str, speaker: str | None = None) -> Iterator[Tensor]:
        """Yield `(samples,)` for each sentence. Each kind of model adds its own controls."""

    def speak(self, text: str, speaker: str | None = None, **controls: Any) -> Tensor:
        """All of `stream` as one `(samples,)` tensor."""
        return torch.cat(list(self.stream(text, speaker, **controls)))

    def with_dictionary(self, entries: Mapping[str, str]) -> Self:
        """The same model, with these pronunciations in addition to its own."""
        text, voice = self.card.text, copy.copy(self)
        text = text.model_copy(update={"dictionary": text.dictionary | dict(entries)})
        voice.card, voice._front_end = self.card.model_copy(update={"text": text}), FrontEnd(text)
        return voice

    def speaker_id(self, name: str | None) -> int:
        """The id of a speaker given by name; the model's default for `None`."""
        speakers = self.card.speakers
        if name is not None and name not in speakers:
            raise UserError(
                f"The model has no speaker '{name}'.{suggestion(name, speakers)} "
                f"It has: {some_of(speakers, 30)}."
            )
        return self.card.default_speaker_id if name is None else speakers.index(name)

    def language(self, name: str | None, text: str = "") -> str:
        """The model's name for a language; for `None`, the one that it would read `text` in."""
        if name is not None and self._front_end.language_of(name) is None:
            known = some_of(self.card.text.languages)
            raise UserError(f"The model has no language '{name}'. It has: {known}.")
        return self._front_end.language_for(text, name, self.card.default_language)

    def _checked_language(self, text: str, name: str | None) -> str:
        """`language`, with a warning of what it cannot read."""
        front_end, language = self._front_end, self.language(name, text)
        if unreadable := front_end.unreadable(text, language):
            outcome = "leaves it out" if front_end.is_multilingual else "spells it out"
            logger.warning(f"The model's language cannot read {unreadable[:60]!r}, and {outcome}.")
        if front_end.is_multilingual and (signs := front_end.phonemize(text, language).unspoken):
            logger.warning(f"Left out signs that have no pronunciation: {signs[:60]!r}")
        return language
