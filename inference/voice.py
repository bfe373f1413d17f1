"""Text of any length to audio, with a trained VITS model."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from data.audio import downmix
from data.decoding import read_recording
from data.rows import UnusableClipError
from data.text.front_ends import FrontEnd
from data.text.sentences import Sentence
from data.text.symbols import SymbolTable
from inference.conditioning.style_encoders import style_encoder
from inference.conditioning.text_features import TextExtras, spread
from inference.formats.sources import read_model
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from models.vits.settings import VitsSettings
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard, invalid_card, load_weights
from utils.pretrained import Pretrained

# About 25 s of speech. Longer sentences cost quadratic memory, and no training clip was like them.
MAX_SENTENCE_SYMBOLS = 400
_BREAKS = ((".", "!", "?"), (",", ";", ":"), (" ",))
_MAX_REFERENCE_SECONDS = 600


class Voice:
    def __init__(self, model: Vits, card: ModelCard) -> None:
        self.model, self.card = model, card
        self.sample_rate = card.audio.sample_rate
        self._front_end, self._table = (
            FrontEnd(card.text),
            SymbolTable(card.symbols, card.token_layout),
        )
        self._front_end.warn_unless(card.phonemizer_version)
        self._inputs = VitsSettings.model_validate(card.model).inputs
        device = next(model.parameters()).device
        self._extras = TextExtras(self._inputs, self._table, card.text.languages, device)

    @classmethod
    def load(cls, path: Path | str, device: torch.device | str = "cpu") -> "Voice":
        """From one of our folders, another tool's file, or `hf://owner/repo/path`."""
        return cls.from_stored(read_model(path), device)

    @classmethod
    def from_stored(cls, stored: Pretrained, device: torch.device | str = "cpu") -> "Voice":
        card, source = stored.card, Path(stored.source)
        if card.kind != "vits":
            hint = " It copies audio, and reads no text." if card.kind == "vocoder" else ""
            raise UserError(
                f"{source} holds a model of kind '{card.kind}', not a VITS voice.{hint}"
            )
        try:
            model = build_vits(card)
        except ValidationError as invalid:
            raise invalid_card(source, invalid) from None
        unused = {n: t for n, t in model.state_dict().items() if n.startswith(TRAINING_ONLY)}
        load_weights(model, unused | dict(stored.weights), source)
        return cls(model.to(device).eval(), card)

    def with_dictionary(self, entries: Mapping[str, str]) -> "Voice":
        """The same model, with these pronunciations in addition to its own."""
        text = self.card.text
        text = text.model_copy(update={"dictionary": text.dictionary | dict(entries)})
        return Voice(self.model, self.card.model_copy(update={"text": text}))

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

    def style_vector(self, style: str | Path | None = None, weight: float = 1.0) -> Tensor | None:
        """`(channels,)` for a style's name or a reference clip; `None` in a model without styles.

        `weight` scales its difference from the first style, which is the default.
        """
        names, encoder = self.card.styles, self._inputs.style
        if not (encoder and names):
            if style is not None:
                raise UserError("The model has no styles. Train it with model.inputs.style.")
            return None
        vectors = torch.tensor(self.card.style_vectors)
        if isinstance(style, Path):
            chosen = torch.from_numpy(_style_of(style, encoder)).float()
        elif style is None or style in names:
            chosen = vectors[0 if style is None else names.index(style)]
        else:
            raise UserError(
                f"The model has no style '{style}'.{suggestion(style, names)} "
                f"It has: {some_of(names, 30)}."
            )
        return vectors[0] + weight * (chosen - vectors[0])

    def read(self, text: str, language: str | None = None) -> list[Sentence]:
        """The text's sentences in the model's symbols, with very long sentences divided."""
        front_end, language = self._front_end, self.language(language, text)
        if unreadable := front_end.unreadable(text, language):
            outcome = "leaves it out" if front_end.is_multilingual else "spells it out"
            logger.warning(f"The model's language cannot read {unreadable[:60]!r}, and {outcome}.")
        if front_end.is_multilingual and (signs := front_end.phonemize(text, language).unspoken):
            logger.warning(f"Left out signs that have no pronunciation: {signs[:60]!r}")
        sentences = front_end.sentences(text, language, by_word=bool(self._inputs.bert))
        if unknown := {s for own in sentences for s in own.symbols if s not in self._table}:
            logger.warning(
                f"Left out symbols that the model lacks: {some_of(map(repr, sorted(unknown)))}"
            )
        known = (
            own.only({place for place, symbol in enumerate(own.symbols) if symbol not in unknown})
            for own in sentences
        )
        pieces = [sentence.only(piece) for sentence in known for piece in _pieces(sentence)]
        if not pieces:
            raise UserError(f"There is nothing to pronounce in {text[:60]!r}.")
        return pieces

    def sentences(self, text: str, language: str | None = None) -> list[list[int]]:
        """The token ids of each sentence of `read`."""
        return [self._table.encode(sentence.symbols) for sentence in self.read(text, language)]

    def stream(
        self,
        text: str,
        speaker: str | None = None,
        *,
        speed: float | None = None,
        noise: float | None = None,
        duration_noise: float | None = None,
        pause: float = 0.2,
        sdp_ratio: float | None = None,
        language: str | None = None,
        style: str | Path | Tensor | None = None,
        style_weight: float = 1.0,
        assist_text: str | None = None,
        assist_weight: float = 1.0,
    ) -> Iterator[Tensor]:
        """Yield `(samples,)` for each sentence, and for the `pause` seconds between them.

        A control that is `None` takes the model's own value. `style` is what `style_vector` takes
        or gives. `assist_weight` moves the BERT features towards the mean of `assist_text`'s.
        """
        if sdp_ratio is not None and self.model.steady_durations is None:
            raise UserError("sdp_ratio mixes two duration predictors, and the model has one.")
        given = {
            "speed": speed,
            "noise": noise,
            "duration_noise": duration_noise,
            "sdp_ratio": sdp_ratio,
        }
        controls = self.card.synthesis.model_dump()
        controls |= {name: value for name, value in given.items() if value is not None}
        device = next(self.model.parameters()).device
        speaker_ids = torch.tensor([self.speaker_id(speaker)], device=device)
        vector = style if isinstance(style, Tensor) else self.style_vector(style, style_weight)
        language = self.language(language, text)
        stream, assistance = f"bert_{language}", self._assistance(assist_text, language)
        for number, sentence in enumerate(self.read(text, language)):
            if number:
                yield torch.zeros(round(pause * self.sample_rate))
            extras = spread(self._extras([sentence])) if self._extras.are_used else {}
            if vector is not None:
                extras["style"] = vector
            if assistance is not None:
                extras[stream] = extras[stream].lerp(assistance, assist_weight)
            tokens = self._table.encode(sentence.symbols)
            speech = self.model.synthesize(
                torch.tensor([tokens], device=device),
                torch.tensor([len(tokens)], device=device),
                speaker_ids,
                extras={name: tensor[None].to(device) for name, tensor in extras.items()},
                **controls,
            )
            yield speech.audio[0, 0].cpu()

    def speak(self, text: str, speaker: str | None = None, **controls: Any) -> Tensor:
        """All of `stream` as one `(samples,)` tensor."""
        return torch.cat(list(self.stream(text, speaker, **controls)))

    def _assistance(self, text: str | None, language: str) -> Tensor | None:
        if text is not None and language not in self._extras.berts:
            raise UserError(
                f"Assist text needs BERT features, and the model has none for {language}."
            )
        return None if text is None else torch.from_numpy(self._extras.berts[language].mean(text))


def _style_of(clip: Path, encoder: str) -> np.ndarray:
    try:
        recording = read_recording(clip, _MAX_REFERENCE_SECONDS, None)
    except UnusableClipError as error:
        raise UserError(f"The reference clip {clip} cannot be used: {error}.") from None
    if np.abs(recording.samples).max() < 1e-3:
        raise UserError(f"The reference clip {clip} cannot be used: it is silent.")
    with torch.random.fork_rng([]):  # building the encoder draws random numbers
        return style_encoder(encoder)(downmix(recording.samples), recording.sample_rate)


def _pieces(sentence: Sentence) -> Iterator[range]:
    """Divide a sentence after a clause if possible, and otherwise after a word."""
    symbols, start = sentence.symbols, 0
    word_ends = set(accumulate(len(word.phones) for word in sentence.words))
    while len(symbols) - start > MAX_SENTENCE_SYMBOLS:
        end = start + MAX_SENTENCE_SYMBOLS
        places = range(end, start + MAX_SENTENCE_SYMBOLS // 4, -1)
        breaks = (i for marks in _BREAKS for i in places if symbols[i - 1] in marks)
        end = next(chain(breaks, (i for i in places if i in word_ends)), end)
        yield range(start, end)
        start = end + (symbols[end] == " ")
    if symbols[start:]:
        yield range(start, len(symbols))
