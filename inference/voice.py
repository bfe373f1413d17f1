"""Text of any length to audio, with a trained VITS model or a quick voice."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from data.text.nearest_sounds import substitutions
from data.text.sentences import Sentence, Word
from inference.base_voice import BaseVoice, NothingToSayError
from inference.conditioning.style_encoders import reference_embedding
from inference.conditioning.text_features import TextExtras, per_token_tensors
from models.quick.model import QUICK_TRAINING_ONLY, QuickVoice, build_quick_voice
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from models.vits.settings import VitsSettings
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained
from utils.run.hardware.randomness import separate_random_stream

# About 25 s of speech. Longer sentences cost quadratic memory, and no training clip was like them.
MAX_SENTENCE_SYMBOLS = 400
_BREAKS = ((".", "!", "?"), (",", ";", ":"), (" ",))  # where to divide one, best first
_MAX_STYLE_DECIBELS = 12


class Voice(BaseVoice):
    kind = "vits"
    controls = frozenset(
        {"language", "speed", "noise", "duration_noise", "sdp_ratio"}
        | {"style", "style_weight", "assist_text", "assist_weight"}
    )
    model: Vits | QuickVoice

    def __init__(self, model: Vits | QuickVoice, card: ModelCard) -> None:
        super().__init__(model, card)
        self._settings = VitsSettings.model_validate(card.model)
        self._inputs = self._settings.inputs
        device = next(model.parameters()).device
        self._extras = TextExtras(self._inputs, self._symbol_table, card.text.languages, device)

    @classmethod
    def _build(cls, stored: Pretrained, device: torch.device | str = "cpu") -> Self:
        card = stored.card
        if card.model.get("quick"):
            return cls(stored.built(build_quick_voice, QUICK_TRAINING_ONLY).to(device), card)
        return cls(stored.built(build_vits, TRAINING_ONLY).to(device), card)

    def style_vector(self, style: str | Path | None = None, weight: float = 1.0) -> Tensor | None:
        """`(channels,)` for a style's name or a reference clip; `None` in a model without styles.

        `weight` scales its difference from the first style, which is the default.
        """
        names = self.card.styles
        encoder = self._inputs.style
        if not (encoder and names):
            if style is not None:
                raise UserError("The model has no styles. Train it with model.inputs.style.")
            return None
        vectors = torch.tensor(self.card.style_vectors)
        if isinstance(style, Path):
            chosen = reference_embedding(style, encoder)
            if self.card.speaker_style_means:  # as in training, the nearest one is taken out
                means = torch.tensor(self.card.speaker_style_means)
                chosen = chosen - means[(means - chosen).norm(dim=1).argmin()] + vectors[0]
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
        symbols = (symbol for sentence in sentences for symbol in sentence.symbols)
        substitutes = substitutions(symbols, self._symbol_table, self.card.text.phonemizer)
        pieces: list[Sentence] = []
        for sentence in sentences:
            pieces += _pieces(_with_substitutes(sentence, substitutes))
        if not pieces:
            raise NothingToSayError(text)
        return pieces

    def sentences(self, text: str, language: str | None = None) -> list[list[int]]:
        """The token ids of each sentence that `read` finds."""
        sentences = self.read(text, language)
        return [self._symbol_table.encode(sentence.symbols) for sentence in sentences]

    def raw_audio(
        self,
        text: str,
        speaker: str | None = None,
        *,
        speed: float | None = None,
        noise: float | None = None,
        duration_noise: float | None = None,
        sdp_ratio: float | None = None,
        language: str | None = None,
        style: str | Path | Tensor | None = None,
        style_weight: float = 1.0,
        assist_text: str | None = None,
        assist_weight: float = 1.0,
    ) -> Iterator[Tensor]:
        """Yields each sentence's `(samples,)`.

        A control that is `None` takes the model's own value. `style` is a name, a reference clip or
        a `style_vector`. `assist_weight` moves the BERT features towards those of `assist_text`.
        """
        controls = self.synthesis_settings(
            speed=speed, noise=noise, duration_noise=duration_noise, sdp_ratio=sdp_ratio
        )
        if self._settings.duration_predictor != "both" or self._settings.quick:
            if sdp_ratio is not None:
                raise UserError("sdp_ratio mixes two duration predictors, and the model has one.")
            del controls["sdp_ratio"]
        device = next(self.model.parameters()).device
        speaker_ids = torch.tensor([self.speaker_id(speaker)], device=device)
        if not isinstance(style, Tensor):
            style = self.style_vector(style, style_weight)
        language = self.language(language, text)
        assist_features = self._assist_features(assist_text, language)

        def speak_sentence(sentence: Sentence) -> Tensor:
            extras = per_token_tensors(self._extras([sentence])) if self._extras.are_used else {}
            if isinstance(style, Tensor):
                extras["style"] = style
            if assist_features is not None:
                bert_key = f"bert_{language}"
                extras[bert_key] = extras[bert_key].lerp(assist_features, assist_weight)
            if extras:
                controls["extras"] = {name: row[None].to(device) for name, row in extras.items()}
            tokens = torch.tensor([self._symbol_table.encode(sentence.symbols)], device=device)
            lengths = torch.tensor([tokens.shape[1]], device=device)
            return self.model.synthesize(tokens, lengths, speaker_ids, **controls).audio[0, 0].cpu()

        yield from map(speak_sentence, self.read(text, language))

    def deliberate_gain(self, text: str, speaker: str | None = None, **controls: Any) -> float:
        """A style keeps its difference from the first style, as the first sentence shows it."""
        style = controls.get("style")
        if not isinstance(style, Tensor):
            style = self.style_vector(style, controls.get("style_weight", 1.0))
        neutral = self.style_vector()
        if style is None or neutral is None or torch.equal(style, neutral):
            return 0.0
        loudnesses = []
        for vector in (style, neutral):
            with separate_random_stream(next(self.model.parameters()).device, 0):
                controls["style"] = vector
                audio = next(self.raw_audio(text, speaker, **controls))
            loudnesses.append(self._leveller.loudness(audio))
        return max(-_MAX_STYLE_DECIBELS, min(_MAX_STYLE_DECIBELS, loudnesses[0] - loudnesses[1]))

    def synthesis_settings(self, **overrides: Any) -> dict[str, Any]:
        """The model's own speed, noises and `sdp_ratio`, except where `overrides` has a value."""
        defaults = self.card.synthesis.model_dump()
        given = {name: overrides[name] for name in defaults if overrides.get(name) is not None}
        return defaults | given

    @property
    def reads_only_symbols(self) -> bool:
        """Whether the model needs no tones, languages, BERT features or style beside them."""
        return not (self._extras.are_used or self._inputs.style)

    def _assist_features(self, text: str | None, language: str) -> Tensor | None:
        """`(channels,)`: the mean BERT features of an assist text."""
        if text is None:
            return None
        if language not in self._extras.berts:
            raise UserError(f"Assist text needs BERT features. The model has none for {language}.")
        return torch.from_numpy(self._extras.berts[language].mean(text))


def _with_substitutes(sentence: Sentence, substitutes: Mapping[str, list[str]]) -> Sentence:
    words = []
    for text, phones in sentence.words:
        spoken = [
            phone._replace(symbol=symbol)
            for phone in phones
            for symbol in substitutes.get(phone.symbol, [phone.symbol])
        ]
        if spoken:
            words.append(Word(text, spoken))
    return Sentence(words, sentence.edge)


def _pieces(sentence: Sentence) -> Iterator[Sentence]:
    """The sentence in pieces of at most `MAX_SENTENCE_SYMBOLS`."""
    word_starts = [0, *accumulate(len(word.phones) for word in sentence.words)]
    for span in _piece_spans(sentence):
        first_word = bisect_right(word_starts, span.start) - 1
        words = []
        for index in range(first_word, bisect_right(word_starts, span.stop - 1)):
            text, phones = sentence.words[index]
            start = word_starts[index]
            words.append(Word(text, phones[max(0, span.start - start) : span.stop - start]))
        yield Sentence(words, sentence.edge)


def _piece_spans(sentence: Sentence) -> Iterator[range]:
    """Divides a long sentence after a clause if possible, and otherwise after a word."""
    symbols = sentence.symbols
    word_ends = set(accumulate(len(word.phones) for word in sentence.words))
    start = 0
    while len(symbols) - start > MAX_SENTENCE_SYMBOLS:
        limit = start + MAX_SENTENCE_SYMBOLS
        places = range(limit, start + MAX_SENTENCE_SYMBOLS // 4, -1)
        after_marks = (
            place for marks in _BREAKS for place in places if symbols[place - 1] in marks
        )
        after_words = (place for place in places if place in word_ends)
        end = next(chain(after_marks, after_words), limit)
        yield range(start, end)
        start = end + 1 if symbols[end] == " " else end
    if symbols[start:]:
        yield range(start, len(symbols))
