"""Text of any length to audio, with a speech language model and its codec."""

import math
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from data.audio.conversion import resample
from data.audio.decoding import read_reference
from data.speechlm.vocabulary import Vocabulary
from inference.base_voice import BaseVoice, NothingToSayError
from inference.speechlm.codecs import Codec, MelCodec, open_codec
from inference.speechlm.networks import choose_attention, stored_tokenizer, stored_transformer
from inference.vocoder import VocoderSource
from models.speechlm.model import SpeechLm, context_of
from models.speechlm.sampling import sample_speech
from models.speechlm.settings import SpeechLmSettings
from utils.errors import UserError
from utils.model_folder import ModelCard, invalid_card
from utils.pretrained import Pretrained
from utils.settings import SamplingSettings

_ATTEMPTS = 3


class Utterance(NamedTuple):
    audio: Tensor  # (samples,)
    stopped: bool  # whether the model ended it, and not the length cap


class SpeechLmVoice(BaseVoice):
    """`**sampling` takes the keys of `SamplingSettings`; `None` keeps the model's own value."""

    kind = "speechlm"
    controls = frozenset(
        {"language", "reference", "reference_text", *SamplingSettings.model_fields}
    )
    model: SpeechLm

    def __init__(
        self, model: SpeechLm, card: ModelCard, vocabulary: Vocabulary, codec: Codec
    ) -> None:
        super().__init__(model, card)
        self.vocabulary = vocabulary
        self.codec = codec
        self.vocoder = codec.vocoder if isinstance(codec, MelCodec) else None

    @classmethod
    def _build(
        cls, stored: Pretrained, vocoder: VocoderSource = None, device: torch.device | str = "cpu"
    ) -> Self:
        folder = stored.source
        try:
            codec_settings = SpeechLmSettings.model_validate(stored.card.model).codec
        except ValidationError as invalid:
            raise invalid_card(Path(folder), invalid) from None
        codec = open_codec(codec_settings, stored.card.audio, vocoder, folder, device)
        if isinstance(codec, MelCodec):
            codec.read(Path(folder))
        tokenizer = stored_tokenizer(folder, "MODEL")
        transformer = stored_transformer(folder, "MODEL")
        choose_attention(transformer)
        vocabulary = Vocabulary(tokenizer, codec.codebooks, codec.codebook_size)
        return cls(SpeechLm(transformer).to(device).eval(), stored.card, vocabulary, codec)

    def read(
        self, text: str, language: str | None = None, max_characters: int | None = None
    ) -> list[str]:
        """The text as the model gets it, in pieces of at most `max_characters`.

        Short sentences share a piece, and a long one is divided between words.
        """
        language = self._checked_language(text, language)
        sentences = self._front_end.phonemize(text, language).sentences
        if not any(sign.isalnum() for sentence in sentences for sign in sentence):
            raise NothingToSayError(text)
        pieces: list[str] = []
        for sentence in sentences:
            if pieces and len(pieces[-1]) + 1 + len(sentence) <= (max_characters or math.inf):
                pieces[-1] += f" {sentence}"
            else:
                pieces += textwrap.wrap(sentence, max_characters) if max_characters else [sentence]
        return pieces

    def utterances(
        self,
        text: str,
        speaker: str | None = None,
        *,
        language: str | None = None,
        reference: Path | None = None,
        reference_text: str | None = None,
        attempts: int = 1,
        **sampling: Any,
    ) -> Iterator[Utterance]:
        """Speaks each piece of the text. A `reference` clip is continued, to clone its voice.

        A piece that reaches the length cap is drawn up to `attempts` times in all.
        """
        if (reference is None) != (reference_text is None):
            raise UserError("To clone a voice, give both a reference clip and its transcript.")
        speaker_name = self.name_of(speaker) if speaker or not reference else None
        transcript = []
        codes = None
        if reference and reference_text is not None:
            transcript = self.read(reference_text, language)
            codes = self.codec.encode(resample(*read_reference(reference), self.sample_rate))
        settings = self._sampling_settings(sampling)
        if settings.temperature == 0:  # every attempt would draw the same tokens
            attempts = 1
        for piece in self.read(text, language, settings.max_characters):
            prompt_text = " ".join([*transcript, piece])
            for _ in range(attempts):
                utterance = self.continued(prompt_text, speaker_name, codes, **sampling)
                if utterance.stopped:
                    break
            yield utterance

    def raw_audio(self, text: str, speaker: str | None = None, **controls: Any) -> Iterator[Tensor]:
        """Yields `(samples,)` for each of `utterances`. One that the cap cut off is an error."""
        utterances = self.utterances(text, speaker, attempts=_ATTEMPTS, **controls)
        for number, (audio, stopped) in enumerate(utterances, 1):
            if not stopped:
                raise UserError(
                    f"The model never finished part {number} of {text[:60]!r} within the "
                    f"length cap of {len(audio) / self.sample_rate:.1f} s. Try a higher "
                    "--max-seconds, a lower --max-characters or another --temperature, or "
                    "train it longer."
                )
            yield audio

    def continued(
        self, text: str | None, speaker_name: str | None, codes: np.ndarray | None, **sampling: Any
    ) -> Utterance:
        """The speech that follows `(frames, codebooks)` `codes`, for a `text` that `read` gave."""
        vocabulary, codec = self.vocabulary, self.codec
        settings = self._sampling_settings(sampling)
        opening = [] if codes is None else vocabulary.speech(codes)
        prompt = vocabulary.prompt(text, speaker_name) + opening
        transformer = self.model.transformer
        context = context_of(transformer.config) or math.inf
        free_frames = (context - len(prompt)) / codec.codebooks
        if free_frames < 1:
            raise UserError(
                f"The text and any reference take {len(prompt):,} tokens, which leaves none of "
                f"the model's {context:,} for speech. Use a shorter clip."
            )
        max_frames = int(min(free_frames, max(1, (settings.max_seconds or 600) * codec.frame_rate)))
        tokens, stopped = sample_speech(
            transformer, prompt, vocabulary.codebooks, vocabulary.end, max_frames, settings
        )
        # The opening is decoded too, so that the new speech has its context.
        audio = codec.decode(vocabulary.codes(opening + tokens))
        return Utterance(audio[len(opening) // codec.codebooks * codec.hop_length :], stopped)

    def name_of(self, speaker: str | None) -> str | None:
        """The speaker's name for the prompt, which only a model of several speakers takes."""
        name = self.card.speakers[self.speaker_id(speaker)]
        return name if len(self.card.speakers) > 1 else None

    def _sampling_settings(self, sampling: dict[str, Any]) -> SamplingSettings:
        overrides = {name: value for name, value in sampling.items() if value is not None}
        return SamplingSettings(**dict(self.card.sampling or {}) | overrides)
