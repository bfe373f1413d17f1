"""Text of any length to audio, with a speech language model and its codec."""

import math
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from data.audio.conversion import resample
from data.audio.decoding import read_reference
from data.speechlm.vocabulary import Vocabulary
from inference.base_voice import BaseVoice
from inference.formats.sources import read_model
from inference.speechlm.codecs import Codec, MelCodec, open_codec
from inference.speechlm.networks import (
    choose_attention,
    stored_tokenizer,
    stored_transformer,
)
from models.speechlm.model import SpeechLm, context_of
from models.speechlm.sampling import sample_speech
from models.speechlm.settings import SpeechLmSettings
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import ModelCard, invalid_card
from utils.pretrained import Pretrained
from utils.settings import SamplingSettings


class Utterance(NamedTuple):
    audio: Tensor  # (samples,)
    stopped: bool  # by itself, and not at the length cap


class SpeechLmVoice(BaseVoice):
    """Where a method takes `sampling`, those are keys of that section; `None` is the model's."""

    model: SpeechLm

    def __init__(
        self, model: SpeechLm, card: ModelCard, vocabulary: Vocabulary, codec: Codec
    ) -> None:
        super().__init__(model, card)
        self.vocabulary, self.codec = vocabulary, codec
        self.vocoder = codec.vocoder if isinstance(codec, MelCodec) else None

    @classmethod
    def load(
        cls, path: Path | str, vocoder: Path | str | None = None, device: torch.device | str = "cpu"
    ) -> "SpeechLmVoice":
        """From one of our folders. The mel codec takes a `vocoder`, or else Griffin-Lim."""
        return cls.from_stored(read_model(path), vocoder, device)

    @classmethod
    def from_stored(
        cls,
        stored: Pretrained,
        vocoder: Path | str | None = None,
        device: torch.device | str = "cpu",
    ) -> "SpeechLmVoice":
        card, source = stored.card, stored.source
        if card.kind != "speechlm":
            raise UserError(f"{source} holds a model of kind '{card.kind}', not a speech LM.")
        try:
            settings = SpeechLmSettings.model_validate(card.model).codec
        except ValidationError as invalid:
            raise invalid_card(Path(source), invalid) from None
        codec = open_codec(settings, card.audio, vocoder, source, device)
        if isinstance(codec, MelCodec):
            codec.read(Path(source))
        tokenizer = stored_tokenizer(source, "MODEL")
        transformer = stored_transformer(source, "MODEL")
        choose_attention(transformer)
        vocabulary = Vocabulary(tokenizer, codec.codebooks, codec.codebook_size)
        return cls(SpeechLm(transformer).to(device).eval(), card, vocabulary, codec)

    def read(self, text: str, language: str | None = None, most: int | None = None) -> list[str]:
        """The text as the model gets it, in pieces of at `most` so many characters.

        Short sentences share a piece, and a long one is divided between words.
        """
        language, limit = self._checked_language(text, language), most or math.inf
        sentences = self._front_end.phonemize(text, language).sentences
        if not any(sign.isalnum() for sentence in sentences for sign in sentence):
            raise UserError(f"There is nothing to pronounce in {text[:60]!r}.")
        pieces: list[str] = []
        for sentence in sentences:
            if pieces and len(pieces[-1]) + 1 + len(sentence) <= limit:
                pieces[-1] += f" {sentence}"
            else:
                pieces += textwrap.wrap(sentence, most) if most else [sentence]
        return pieces

    def utterances(
        self,
        text: str,
        speaker: str | None = None,
        *,
        language: str | None = None,
        reference: Path | None = None,
        reference_text: str | None = None,
        **sampling: Any,
    ) -> Iterator[Utterance]:
        """One for each piece of the text. With a `reference` clip, each goes on from that."""
        if (reference is None) != (reference_text is None):
            raise UserError("To clone a voice, give both a reference clip and its transcript.")
        name = self.name_of(speaker) if speaker or not reference else None
        said, codes = [], None
        if reference and reference_text is not None:
            said = self.read(reference_text, language)
            codes = self.codec.encode(resample(*read_reference(reference), self.sample_rate))
        for piece in self.read(text, language, self._settings(sampling).max_characters):
            yield self.continued(" ".join([*said, piece]), name, codes, **sampling)

    def stream(
        self, text: str, speaker: str | None = None, *, pause: float = 0.2, **controls: Any
    ) -> Iterator[Tensor]:
        """Yield `(samples,)` for each of `utterances`, and for the `pause` seconds between."""
        for number, (audio, stopped) in enumerate(self.utterances(text, speaker, **controls)):
            if not stopped:
                logger.warning(
                    f"Cut off at the length cap, {len(audio) / self.sample_rate:.1f} s: the model "
                    f"did not stop in part {number + 1} of {text[:60]!r}. Try another --seed, a "
                    "lower --temperature or a higher --max-seconds."
                )
            if number:
                yield torch.zeros(round(pause * self.sample_rate))
            yield audio

    def continued(
        self, read: str | None, name: str | None, codes: np.ndarray | None, **sampling: Any
    ) -> Utterance:
        """What follows the first `(frames, codebooks)` of `codes` for a text that was `read`."""
        vocabulary, codec, settings = self.vocabulary, self.codec, self._settings(sampling)
        before = [] if codes is None else vocabulary.speech(codes)
        prompt = vocabulary.prompt(read, name) + before
        context = context_of(self.model.transformer.config) or math.inf
        if (room := (context - len(prompt)) / codec.codebooks) < 1:
            raise UserError(
                f"The text and any reference take {len(prompt):,} tokens, which leaves none of "
                f"the model's {context:,} for speech. Use a shorter clip."
            )
        cap = min(room, max(1, (settings.max_seconds or 600) * codec.frame_rate))
        tokens, stopped = sample_speech(
            self.model.transformer, prompt, vocabulary.codebooks, vocabulary.end, int(cap), settings
        )
        # The two are decoded together, so that the new speech has its context.
        audio = codec.decode(vocabulary.codes(before + tokens))
        return Utterance(audio[len(before) // codec.codebooks * codec.hop_length :], stopped)

    def name_of(self, speaker: str | None) -> str | None:
        """What stands before the text: only a model of several speakers names them."""
        name = self.card.speakers[self.speaker_id(speaker)]
        return name if len(self.card.speakers) > 1 else None

    def _settings(self, sampling: dict[str, Any]) -> SamplingSettings:
        given = {name: value for name, value in sampling.items() if value is not None}
        return SamplingSettings(**dict(self.card.sampling or {}) | given)
