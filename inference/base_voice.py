"""What every model that reads text shares: its front end, its speakers and its languages."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from data.text.dictionary import INLINE_PHONEMES
from data.text.front_ends import FrontEnd
from data.text.nearest_sounds import stands_for_speech
from data.text.symbols import SymbolTable
from inference.loadable import Loadable
from inference.loudness import USUAL_LOUDNESS, Leveller
from inference.vocoder import Vocoder
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard

USUAL_PAUSE = 0.2  # seconds between sentences


class NothingToSayError(UserError):
    def __init__(self, text: str) -> None:
        super().__init__(f"There is nothing to pronounce in {text[:60]!r}.")


class BaseVoice(Loadable):
    controls: ClassVar[frozenset[str]]  # the keyword arguments that its `raw_audio` takes
    vocoder: Vocoder | None = None  # only models that make mels have one

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        self.model = model
        self.card = card
        self.sample_rate = card.audio.sample_rate
        self._front_end = FrontEnd(card.text)
        self._symbol_table = SymbolTable(card.symbols, card.token_layout)
        self._leveller = Leveller(self.sample_rate)
        self._front_end.warn_if_version_differs(card.phonemizer_version)

    @abstractmethod
    def read(self, text: str, language: str | None = None) -> Sequence[object]:
        """The text's sentences as the network takes them. Refuses what it could not speak."""

    @abstractmethod
    def raw_audio(self, text: str, speaker: str | None = None) -> Iterator[Tensor]:
        """Yields each sentence's `(samples,)` as the network makes it. Subclasses add controls."""

    def deliberate_gain(self, text: str, speaker: str | None = None, **controls: Any) -> float:
        """The decibels by which these controls mean to change the loudness, as a whisper does."""
        return 0.0

    def stream(
        self,
        text: str,
        speaker: str | None = None,
        *,
        pause: float = USUAL_PAUSE,
        loudness: float | None = USUAL_LOUDNESS,
        **controls: Any,
    ) -> Iterator[Tensor]:
        """Yields `(samples,)` for each sentence, and for the `pause` seconds between them.

        `loudness` is in LUFS; `None` leaves the network's own. The controls are `raw_audio`'s.
        """
        sentences = self.raw_audio(text, speaker, **controls)
        if loudness is not None:
            wanted = loudness + self.deliberate_gain(text, speaker, **controls)
            sentences = (self.levelled(audio, wanted) for audio in sentences)
        return self.with_pauses(sentences, pause)

    def speak(self, text: str, speaker: str | None = None, **controls: Any) -> Tensor:
        """Returns the whole text's audio as `(samples,)`. The controls are those of `stream`."""
        return torch.cat(list(self.stream(text, speaker, **controls)))

    def with_dictionary(self, entries: Mapping[str, str]) -> Self:
        """A voice that shares this one's network, and knows these pronunciations too."""
        return self._with_text_settings(dictionary=self.card.text.dictionary | dict(entries))

    def with_reading(self, reading: int) -> Self:
        """A voice that shares this one's network, and has another `text.reading`."""
        return self._with_text_settings(reading=reading)

    def written_sentences(self, text: str, language: str | None = None) -> list[str]:
        if self.card.text.phonemizer == "none":  # its marks are symbols like any other
            return text.splitlines()
        return list(self._front_end.wording(self.language(language, text)).sentences(text))

    def words(self, text: str, language: str | None = None) -> str:
        """The text as it will be said, after the dictionary and the reading of numbers."""
        passages = self._front_end.wording(self.language(language, text)).spoken_passages(text)
        return " ".join("".join(passages).split())

    def phonemes(self, text: str, language: str | None = None) -> str:
        return " ".join(self._front_end.phonemize(text, self.language(language, text)).sentences)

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
                yield self.silence(seconds)
            yield audio

    def silence(self, seconds: float) -> Tensor:
        return torch.zeros(round(seconds * self.sample_rate))

    def levelled(self, audio: Tensor, loudness: float) -> Tensor:
        """A sentence's `(samples,)` at this loudness, in LUFS."""
        return self._leveller(audio.float()[None], loudness)[0] if len(audio) else audio

    def _with_text_settings(self, **changes: object) -> Self:
        text_settings = self.card.text.model_copy(update=changes)
        voice = copy.copy(self)
        voice.card = self.card.model_copy(update={"text": text_settings})
        voice._front_end = FrontEnd(text_settings)
        return voice

    def _checked_language(self, text: str, name: str | None) -> str:
        """Like `language`, but refuses a `text` with words that cannot be read in it."""
        front_end = self._front_end
        language = self.language(name, text)
        if not front_end.reads_inline_phonemes and (inline := INLINE_PHONEMES.search(text)):
            raise UserError(
                f"{inline[0][:60]!r} gives phonemes, which need a model whose text.phonemizer is "
                f"espeak. This one's is {self.card.text.phonemizer}, so respell the word."
            )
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
