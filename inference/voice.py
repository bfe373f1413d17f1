"""Text of any length to audio, with a trained VITS model or a quick voice."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data.text.sentences import Sentence
from inference.base_voice import BaseVoice
from inference.conditioning.style_encoders import reference_embedding
from inference.conditioning.text_features import TextExtras, spread
from inference.formats.sources import read_model
from models.quick.model import QUICK_TRAINING_ONLY, QuickVoice, build_quick_voice
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from models.vits.settings import VitsSettings
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained

# About 25 s of speech. Longer sentences cost quadratic memory, and no training clip was like them.
MAX_SENTENCE_SYMBOLS = 400
_BREAKS = ((".", "!", "?"), (",", ";", ":"), (" ",))
_OF_OTHER_KINDS = {
    "vocoder": " It copies audio, and reads no text.",
    "acoustic": " In Python, AcousticVoice loads it.",
}


class Voice(BaseVoice):
    model: Vits | QuickVoice

    def __init__(self, model: Vits | QuickVoice, card: ModelCard) -> None:
        super().__init__(model, card)
        self._sizes = VitsSettings.model_validate(card.model)
        self._inputs = self._sizes.inputs
        device = next(model.parameters()).device
        self._extras = TextExtras(self._inputs, self._table, card.text.languages, device)

    @classmethod
    def load(cls, path: Path | str, device: torch.device | str = "cpu") -> "Voice":
        """From one of our folders, another tool's file, or `hf://owner/repo/path`."""
        return cls.from_stored(read_model(path), device)

    @classmethod
    def from_stored(cls, stored: Pretrained, device: torch.device | str = "cpu") -> "Voice":
        card, source = stored.card, stored.source
        if card.kind != "vits":
            hint = _OF_OTHER_KINDS.get(card.kind, "")
            raise UserError(
                f"{source} holds a model of kind '{card.kind}', not a VITS voice.{hint}"
            )
        if card.model.get("quick"):
            return cls(stored.built(build_quick_voice, QUICK_TRAINING_ONLY).to(device), card)
        return cls(stored.built(build_vits, TRAINING_ONLY).to(device), card)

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
            chosen = reference_embedding(style, encoder)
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
        language = self._checked_language(text, language)
        sentences = self._front_end.sentences(text, language, by_word=bool(self._inputs.bert))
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
        has_two_predictors = self._sizes.duration_predictor == "both" and not self._sizes.quick
        if sdp_ratio is not None and not has_two_predictors:
            raise UserError("sdp_ratio mixes two duration predictors, and the model has one.")
        given = {
            "speed": speed,
            "noise": noise,
            "duration_noise": duration_noise,
            "sdp_ratio": sdp_ratio,
        }
        controls = self.synthesis_settings(given)
        if not has_two_predictors:
            del controls["sdp_ratio"]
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
            if extras:
                controls["extras"] = {name: row[None].to(device) for name, row in extras.items()}
            speech = self.model.synthesize(
                torch.tensor([tokens], device=device),
                torch.tensor([len(tokens)], device=device),
                speaker_ids,
                **controls,
            )
            yield speech.audio[0, 0].cpu()

    def synthesis_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The model's own speed, noises and `sdp_ratio`, except where `given` has a value."""
        defaults = self.card.synthesis.model_dump()
        return {
            name: default if given.get(name) is None else given[name]
            for name, default in defaults.items()
        }

    @property
    def reads_only_symbols(self) -> bool:
        """Whether the model needs no tones, languages, BERT features or style beside them."""
        return not (self._extras.are_used or self._inputs.style)

    def _assistance(self, text: str | None, language: str) -> Tensor | None:
        if text is not None and language not in self._extras.berts:
            raise UserError(
                f"Assist text needs BERT features, and the model has none for {language}."
            )
        return None if text is None else torch.from_numpy(self._extras.berts[language].mean(text))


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
