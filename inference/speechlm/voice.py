"""Text of any length to audio, with a speech language model and its codec."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from data.audio.conversion import resample
from data.audio.decoding import read_reference
from data.speechlm.cues import cues_of, words_in
from data.speechlm.vocabulary import Vocabulary
from inference.base_voice import BaseVoice, NothingToSayError
from inference.speechlm.codecs import Codec, CodecClass, FittedCodec, MelCodec, open_codec
from inference.speechlm.networks import choose_attention, stored_tokenizer, stored_transformer
from inference.speechlm.pieces import pieces_of
from inference.vocoder import VocoderSource
from models.speechlm.model import SpeechLm, context_of
from models.speechlm.sampling import has_loop, sample_interleaved, sample_speech
from models.speechlm.settings import SpeechLmSettings
from utils.errors import UserError
from utils.model_folder import ModelCard, invalid_card
from utils.pretrained import Pretrained
from utils.settings import SamplingSettings

_ATTEMPTS = 3
_LOOP_SECONDS = 2  # of codes that repeat exactly
# Speech has gone astray, as by saying words again, if it takes so much longer than a slow clip.
_SLOWNESS_FACTOR, _SLOWNESS_SECONDS = 1.5, 1.5


class Utterance(NamedTuple):
    audio: Tensor  # (samples,)
    stopped: bool  # whether the model ended it, with no loop and within the length cap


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
        self.is_interleaved = bool(vocabulary.durations)
        self.vocoder = codec.vocoder if isinstance(codec, MelCodec) else None

    @classmethod
    def _build(
        cls, stored: Pretrained, vocoder: VocoderSource = None, device: torch.device | str = "cpu"
    ) -> Self:
        folder = stored.source
        try:
            settings = SpeechLmSettings.model_validate(stored.card.model)
        except ValidationError as invalid:
            raise invalid_card(Path(folder), invalid) from None
        if stored.card.edited_by and stored.edit is None:
            script, class_name = stored.card.editor
            raise UserError(
                f"The codec of {folder} is {class_name} in {script}. If you trust that file, give "
                "it to --edits, or the class to load(..., edit=)."
            )
        user_class = cast(CodecClass | None, stored.edit)
        codec = open_codec(settings.codec, stored.card.audio, vocoder, folder, device, user_class)
        if isinstance(codec, FittedCodec):
            codec.read(Path(folder))
        tokenizer = stored_tokenizer(folder, "MODEL")
        transformer = stored_transformer(folder, "MODEL")
        choose_attention(transformer)
        vocabulary = Vocabulary(tokenizer, codec.codebook_sizes, settings.interleaved)
        return cls(SpeechLm(transformer).to(device).eval(), stored.card, vocabulary, codec)

    def read(
        self, text: str, language: str | None = None, max_characters: int | None = None
    ) -> list[str]:
        """The text's sentences as the model gets them, in pieces of at most `max_characters`."""
        language = self._checked_language(text, language)
        pieces = [
            piece
            for sentence in self._front_end.phonemize(text, language).sentences
            for piece in pieces_of(sentence, max_characters or len(sentence))
            if words_in(piece, language, self._front_end)
        ]
        if not pieces:
            raise NothingToSayError(text)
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
        """Speaks each piece of the text, as `speaker` or in the voice of a `reference` clip.

        A piece that loops or reaches the length cap is drawn up to `attempts` times in all.
        """
        codes, transcript = self._reference(reference, reference_text, language)
        if speaker and reference and self.is_interleaved:
            raise UserError("This model takes its voice from a speaker or a reference, not both.")
        speaker_name = self.name_of(speaker) if speaker or not reference else None
        settings = self._sampling_settings(sampling)
        if settings.temperature == 0:  # every attempt would draw the same tokens
            attempts = 1
        language = self.language(language, text)
        for piece in self.read(text, language, settings.max_characters):
            controls = sampling | {"max_seconds": self._length_cap(piece, sampling)}
            for _ in range(attempts):
                if self.is_interleaved:
                    utterance = self.interleaved(piece, language, speaker_name, codes, **controls)
                else:
                    prompt_text = " ".join([*transcript, piece])
                    utterance = self.continued(prompt_text, speaker_name, codes, **controls)
                if utterance.stopped:
                    break
            yield utterance

    def raw_audio(self, text: str, speaker: str | None = None, **controls: Any) -> Iterator[Tensor]:
        """Yields `(samples,)` for each of `utterances`. One that did not end well is an error."""
        utterances = self.utterances(text, speaker, attempts=_ATTEMPTS, **controls)
        for number, (audio, stopped) in enumerate(utterances, 1):
            if not stopped:
                raise UserError(
                    f"The model looped in part {number} of {text[:60]!r}, or never finished it: "
                    f"its last attempt took {len(audio) / self.sample_rate:.1f} s. Try a higher "
                    "--max-seconds, a lower --max-characters or another --temperature, or "
                    "train it longer."
                )
            yield audio

    def continued(
        self, text: str | None, speaker_name: str | None, codes: np.ndarray | None, **sampling: Any
    ) -> Utterance:
        """The speech that follows `(frames, codebooks)` `codes`, for a `text` that `read` gave."""
        vocabulary = self.vocabulary
        settings = self._sampling_settings(sampling)
        opening = [] if codes is None else vocabulary.speech(codes)
        prompt = vocabulary.prompt(text, speaker_name) + opening
        tokens, stopped = sample_speech(
            self.model.transformer,
            prompt,
            vocabulary.codebooks,
            vocabulary.end,
            self._max_frames(len(prompt), settings),
            settings,
        )
        return self._decoded(opening, tokens, stopped)

    def interleaved(
        self,
        text: str,
        language: str,
        speaker_name: str | None,
        reference: np.ndarray | None = None,
        **sampling: Any,
    ) -> Utterance:
        """An interleaved model's speech for a `text` that `read` gave, phone by phone."""
        vocabulary = self.vocabulary
        settings = self._sampling_settings(sampling)
        prompt = vocabulary.voice_prompt(speaker_name, reference)
        cues = cues_of(words_in(text, language, self._front_end))
        most_frames = self._max_frames(len(prompt), settings)
        given_tokens = len(prompt) + vocabulary.most_tokens_between(cues, most_frames)
        tokens, stopped = sample_interleaved(
            self.model.transformer,
            prompt,
            vocabulary.cue_tokens(cues),
            vocabulary.codebooks,
            vocabulary.durations,
            self._max_frames(given_tokens, settings),
            settings,
        )
        return self._decoded([], tokens, stopped)

    def name_of(self, speaker: str | None) -> str | None:
        """The speaker's name for the prompt, which only a model of several speakers takes."""
        name = self.card.speakers[self.speaker_id(speaker)]
        return name if len(self.card.speakers) > 1 else None

    def _reference(
        self, clip: Path | None, text: str | None, language: str | None
    ) -> tuple[np.ndarray | None, list[str]]:
        """The codes of a reference clip, and the pieces of its transcript if the model needs it."""
        if clip is None and text is None:
            return None, []
        if clip is None or (text is None and not self.is_interleaved):
            raise UserError("To clone a voice, give both a reference clip and its transcript.")
        if self.is_interleaved and len(self.card.speakers) < 2:
            raise UserError(
                "This model was trained on one speaker, so it has not learnt to take a voice "
                "from a reference clip."
            )
        audio = resample(*read_reference(clip), self.sample_rate)
        if self.card.loudness is not None:  # codes depend on the level
            audio = self.levelled(torch.from_numpy(audio), self.card.loudness).numpy()
        codes = self.codec.encode(audio)
        if text is None or self.is_interleaved:
            return self.codec.reference_excerpt(codes), []
        return codes, self.read(text, language)

    def _length_cap(self, piece: str, sampling: dict[str, Any]) -> float | None:
        """In seconds. Unless the caller gives `max_seconds`, a short text gets a short cap."""
        cap = self._sampling_settings(sampling).max_seconds
        pace = self.card.seconds_per_character
        if sampling.get("max_seconds") or pace is None:
            return cap
        return min(cap or 600, _SLOWNESS_SECONDS + _SLOWNESS_FACTOR * pace * len(piece))

    def _max_frames(self, given_tokens: int, settings: SamplingSettings) -> int:
        context = context_of(self.model.transformer.config) or math.inf
        free_frames = (context - given_tokens) / self.codec.codebooks
        if free_frames < 1:
            raise UserError(
                f"The text and any reference take {given_tokens:,} tokens, which leaves none of "
                f"the model's {context:,} for speech. Use a shorter clip."
            )
        return int(min(free_frames, max(1, (settings.max_seconds or 600) * self.codec.frame_rate)))

    def _decoded(self, opening: list[int], tokens: list[int], stopped: bool) -> Utterance:
        """The audio of `tokens`. The `opening` is decoded too, so that they have their context."""
        codec = self.codec
        if not tokens:
            return Utterance(self.silence(1 / codec.frame_rate), False)
        audio = codec.decode(self.vocabulary.codes(opening + tokens))
        loops = has_loop(self.vocabulary.codes(tokens), math.ceil(_LOOP_SECONDS * codec.frame_rate))
        opening_samples = len(opening) // codec.codebooks * codec.hop_length
        return Utterance(audio[opening_samples:], stopped and not loops)

    def _sampling_settings(self, sampling: dict[str, Any]) -> SamplingSettings:
        overrides = {name: value for name, value in sampling.items() if value is not None}
        return SamplingSettings(**dict(self.card.sampling or {}) | overrides)
