"""Speech to text, with a Whisper or a CTC model from transformers."""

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
_WINDOW = 30 * _RATE  # the most that Whisper takes


class Recogniser:
    """`name` is a hub id or a folder. The model is loaded when it is first needed."""

    def __init__(self, name: str, language: str) -> None:
        self.name, self.language = name, language_family(language)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"

    @torch.inference_mode()
    def __call__(self, audio: np.ndarray, sample_rate: int, language: str | None = None) -> str:
        """The words in `(samples,)` floats, in this recogniser's language unless one is given."""
        language = language_family(language or self.language)
        audio = resample(audio, sample_rate, _RATE)
        windows = np.array_split(audio, max(1, -(-len(audio) // _WINDOW)))
        return " ".join(" ".join(self._read(window, language) for window in windows).split())

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[tuple[np.ndarray, int]]) -> list[str]:
        """The words in each of a few clips of at most 30 seconds, given with their rates.

        Whisper is several times faster this way than when it is called on each. Its words are
        nearly always the same, but a score that others will compare should come from a call.
        """
        model, _ = self._loaded
        if model.config.model_type != "whisper":
            return [self(audio, rate) for audio, rate in clips]
        seconds = max(len(audio) / rate for audio, rate in clips)
        texts = self._generate({"encoder_outputs": self._encoded(clips)}, self.language, seconds)
        return [" ".join(text.split()) for text in texts]

    @torch.inference_mode()
    def heard_language(self, clips: Sequence[tuple[np.ndarray, int]]) -> str | None:
        """The commonest language of a few clips and their rates, if this model can tell."""
        if not (languages := self._languages):
            return None
        model, _ = self._loaded
        votes = Counter(model.detect_language(encoder_outputs=self._encoded(clips)).tolist())
        ((commonest, _),) = votes.most_common(1)
        return next(code for code, token in languages.items() if token == commonest)

    def _read(self, audio: np.ndarray, language: str) -> str:
        model, processor = self._loaded
        inputs = self._inputs(audio)
        if not model.config.is_encoder_decoder:
            return str(processor.batch_decode(model(**inputs).logits.argmax(2))[0]).lower()
        return self._generate(inputs, language, len(audio) / _RATE)[0]

    def _generate(self, inputs: Mapping[str, Any], language: str, seconds: float) -> list[str]:
        model, processor = self._loaded
        if self._languages and language not in self._languages:
            raise UserError(
                f"{self.name} does not know '{language}'. Give text.language as a two-letter "
                "code, as in --set text.language=de, or choose another recogniser."
            )
        task = {"language": language, "task": "transcribe"} if self._languages else {}
        # The cap ends Whisper's occasional loops; no speech comes near it.
        tokens = model.generate(**inputs, **task, max_new_tokens=20 + int(14 * seconds))
        return list(processor.batch_decode(tokens, skip_special_tokens=True))

    def _encoded(self, clips: Sequence[tuple[np.ndarray, int]]) -> Any:
        """The output of Whisper's encoder for a batch of clips."""
        from transformers.modeling_outputs import BaseModelOutput

        features = [self._inputs(resample(*clip, _RATE)).input_features for clip in clips]
        states = self._clip_encoder(features, [len(audio) / rate for audio, rate in clips])
        return BaseModelOutput(cast(torch.FloatTensor, states))

    @cached_property
    def _clip_encoder(self) -> ClipEncoder:
        model, _ = self._loaded
        return ClipEncoder(model.get_encoder())

    def _inputs(self, audio: np.ndarray) -> Any:
        _, processor = self._loaded
        # torch keeps a compiled kernel for every length that it meets, so lengths are rounded up.
        audio = np.pad(audio, (0, -len(audio) % _RATE))
        return processor(audio=audio, sampling_rate=_RATE, return_tensors="pt").to(self._device)

    @property
    def _languages(self) -> dict[str, int]:
        generation = getattr(self._loaded[0], "generation_config", None)
        tokens = getattr(generation, "lang_to_id", None) or {}
        return {name.strip("<|>"): token for name, token in tokens.items()}

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        logger.info(f"Loading the recogniser {self.name}")
        try:
            config = transformers.AutoConfig.from_pretrained(self.name)
            kind = "AutoModelForSpeechSeq2Seq" if config.is_encoder_decoder else "AutoModelForCTC"
            model = getattr(transformers, kind).from_pretrained(self.name, dtype=torch.float32)
            return model.to(self._device).eval(), transformers.AutoProcessor.from_pretrained(
                self.name
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the recogniser {self.name}: {str(error).splitlines()[0]}\n"
                "--recogniser, or scoring.recogniser in a recipe, takes a Whisper or wav2vec2 "
                "model, from the hub or from a folder."
            ) from None
