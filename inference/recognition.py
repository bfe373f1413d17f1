"""Speech to text, with a Whisper or a CTC model from transformers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from data.audio.conversion import resample
from data.text.front_ends import language_family
from inference.whisper_encoder import ClipEncoder
from utils.console import logger
from utils.errors import UserError

WHISPER = "openai/whisper-small"
# Many times faster than Whisper, and it writes what it hears, not what would make sense.
ENGLISH_CTC = "facebook/wav2vec2-base-960h"

_RATE = 16000
_WINDOW_SAMPLES = 30 * _RATE  # the longest audio that Whisper takes


class Recogniser:
    """`name` is a hub id or a folder. The model is loaded when it is first needed."""

    def __init__(self, name: str, language: str) -> None:
        self.name = name
        self.language = language_family(language)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"

    @torch.inference_mode()
    def __call__(self, audio: np.ndarray, sample_rate: int, language: str | None = None) -> str:
        """The words in `(samples,)` floats, in this recogniser's language unless one is given."""
        language = language_family(language or self.language)
        audio = resample(audio, sample_rate, _RATE)
        windows = np.array_split(audio, max(1, math.ceil(len(audio) / _WINDOW_SAMPLES)))
        text = " ".join(self._recognise_window(window, language) for window in windows)
        return " ".join(text.split())

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[tuple[np.ndarray, int]]) -> list[str]:
        """The words in each of a few clips of at most 30 seconds, given with their sample rates.

        Whisper is several times faster on a batch than on each clip alone. Its words are nearly
        always the same, but scores that others will compare should come from `__call__`.
        """
        if self._model.config.model_type != "whisper":
            return [self(audio, rate) for audio, rate in clips]
        seconds = max(len(audio) / rate for audio, rate in clips)
        texts = self._generate({"encoder_outputs": self._encode(clips)}, self.language, seconds)
        return [" ".join(text.split()) for text in texts]

    @torch.inference_mode()
    def heard_language(self, clips: Sequence[tuple[np.ndarray, int]]) -> str | None:
        """The commonest language in a few clips, or `None` if this model cannot tell."""
        if not self._language_tokens:
            return None
        votes = Counter(self._model.detect_language(encoder_outputs=self._encode(clips)).tolist())
        ((commonest, _),) = votes.most_common(1)
        return next(code for code, token in self._language_tokens.items() if token == commonest)

    def _recognise_window(self, audio: np.ndarray, language: str) -> str:
        is_generative = self._model.config.is_encoder_decoder
        inputs = self._model_inputs(audio)
        if is_generative:
            return self._generate(inputs, language, len(audio) / _RATE)[0]
        tokens = self._model(**inputs).logits.argmax(2)
        return str(self._processor.batch_decode(tokens)[0]).lower()

    def _generate(self, inputs: Mapping[str, Any], language: str, seconds: float) -> list[str]:
        if self._language_tokens and language not in self._language_tokens:
            raise UserError(
                f"{self.name} does not know '{language}'. Give text.language as a two-letter "
                "code, as in --set text.language=de, or choose another recogniser."
            )
        task = {"language": language, "task": "transcribe"} if self._language_tokens else {}
        # The cap ends Whisper's occasional loops; no speech comes near it.
        tokens = self._model.generate(**inputs, **task, max_new_tokens=20 + int(14 * seconds))
        return list(self._processor.batch_decode(tokens, skip_special_tokens=True))

    def _encode(self, clips: Sequence[tuple[np.ndarray, int]]) -> Any:
        """The output of Whisper's encoder for a batch of clips."""
        from transformers.modeling_outputs import BaseModelOutput

        features = [self._model_inputs(resample(*clip, _RATE)).input_features for clip in clips]
        states = self._clip_encoder(features, [len(audio) / rate for audio, rate in clips])
        return BaseModelOutput(cast(torch.FloatTensor, states))

    @cached_property
    def _clip_encoder(self) -> ClipEncoder:
        return ClipEncoder(self._model.get_encoder())

    def _model_inputs(self, audio: np.ndarray) -> Any:
        # torch keeps a compiled kernel for every length that it meets, so lengths are rounded up.
        audio = np.pad(audio, (0, -len(audio) % _RATE))
        inputs = self._processor(audio=audio, sampling_rate=_RATE, return_tensors="pt")
        return inputs.to(self._device)

    @property
    def _language_tokens(self) -> dict[str, int]:
        generation = getattr(self._model, "generation_config", None)
        tokens = getattr(generation, "lang_to_id", None) or {}
        return {name.strip("<|>"): token for name, token in tokens.items()}

    @cached_property
    def _model(self) -> Any:
        logger.info(f"Loading the recogniser {self.name}")
        config = self._load("AutoConfig")
        loader = "AutoModelForSpeechSeq2Seq" if config.is_encoder_decoder else "AutoModelForCTC"
        return self._load(loader, dtype=torch.float32).to(self._device).eval()

    @cached_property
    def _processor(self) -> Any:
        return self._load("AutoProcessor")

    def _load(self, auto_class: str, **options: Any) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            return getattr(transformers, auto_class).from_pretrained(self.name, **options)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the recogniser {self.name}: {str(error).splitlines()[0]}\n"
                "--recogniser, or scoring.recogniser in a recipe, takes a Whisper or wav2vec2 "
                "model, from the hub or from a folder."
            ) from None
