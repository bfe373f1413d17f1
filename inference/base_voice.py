"""What every model that reads text shares: its front end, its speakers and its languages."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from data.text.front_ends import FrontEnd
from data.text.nearest_sounds import stands_for_speech
from data.text.symbols import SymbolTable
from inference.loadable import Loadable
from inference.vocoder import Vocoder
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard


class BaseVoice(Loadable):
    vocoder: Vocoder | None = None  # only models that make mels have one

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        self.model = model
        self.card = card
        self.sample_rate = card.audio.sample_rate
        self._front_end = FrontEnd(card.text)
        self._symbol_table = SymbolTable(card.symbols, card.token_layout)
        self._front_end.warn_if_version_differs(card.phonemizer_version)

    @abstractmethod
    def stream(self, text: str, speaker: str | None = None) -> Iterator[Tensor]:
        """Yields `(samples,)` for each sentence and pause. Each kind of model adds its controls."""

    def speak(self, text: str, speaker: str | None = None, **controls: Any) -> Tensor:
        """Returns the whole text's audio as `(samples,)`. The controls are those of `stream`."""
        return torch.cat(list(self.stream(text, speaker, **controls)))

    def with_dictionary(self, entries: Mapping[str, str]) -> Self:
        """A voice that shares this one's network, and knows these pronunciations too."""
        dictionary = self.card.text.dictionary | dict(entries)
        text_settings = self.card.text.model_copy(update={"dictionary": dictionary})
        voice = copy.copy(self)
        voice.card = self.card.model_copy(update={"text": text_settings})
        voice._front_end = FrontEnd(text_settings)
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

    def with_pauses(self, sentences: Iterable[Tensor], seconds: float) -> Iterator[Tensor]:
        """Yields each sentence's `(samples,)`, with silence between one and the next."""
        for index, audio in enumerate(sentences):
            if index > 0:
                yield torch.zeros(round(seconds * self.sample_rate))
            yield audio

    def _checked_language(self, text: str, name: str | None) -> str:
        """Like `language`, but refuses a `text` with words that cannot be read in it."""
        front_end = self._front_end
        language = self.language(name, text)
        signs = front_end.phonemize(text, language).unspoken if front_end.is_multilingual else ""
        unreadable = front_end.unreadable(text, language)
        if lost := unreadable or "".join(filter(stands_for_speech, signs)):
            raise UserError(
                f"The model's language, {language}, cannot read {lost[:60]!r}. Respell that in the "
                "text or with --dictionary."
            )
        if signs:
            logger.warning(f"Left out signs that have no pronunciation: {signs[:60]!r}")
        return language
