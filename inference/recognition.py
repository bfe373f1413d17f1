"""Speech to text, with a Whisper or a CTC model from transformers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from data.audio.conversion import resample
from data.audio.cutting import cut_in_pauses
from inference.frozen_models import from_pretrained, loading_transformers
from inference.language_codes import code_among, standard_code
from inference.whisper_encoder import ClipEncoder
from utils.console import logger
from utils.errors import UserError

WHISPER = "openai/whisper-small"
# Many times faster than Whisper, and it writes what it hears, not what would make sense.
ENGLISH_CTC = "facebook/wav2vec2-base-960h"

_SETTING = "--recogniser (scoring.recogniser in a recipe)"
_RATE = 16000
_WINDOW_SECONDS = 30  # the longest audio that Whisper takes
_CONTEXT_TOKENS = 448  # what Whisper's decoder holds, with its prompt
_PROMPT_TOKENS = 4
# More text than this is one of Whisper's occasional loops. It is counted in characters, since a
# Georgian letter takes about ten times as many tokens as an English one.
_SPARE_CHARACTERS = 60
_MAX_CHARACTERS_PER_SECOND = 40
_MIN_SECONDS_TO_DIVIDE = 4  # the speech in a shorter clip always fits the decoder


class _Heard(NamedTuple):
    text: str
    is_whole: bool = True  # the recogniser came to an end by itself


class Recogniser:
    """`name` is a hub id or a folder. The model is loaded when it is first needed."""

    def __init__(self, name: str, language: str) -> None:
        self.name = name
        self.language = language
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._adapter_language: str | None = None

    @torch.inference_mode()
    def __call__(self, audio: np.ndarray, sample_rate: int, language: str | None = None) -> str:
        """The words in `(samples,)` floats, in this recogniser's language unless one is given."""
        audio = resample(audio, sample_rate, _RATE)
        return self._recognise_in_pieces(audio, _WINDOW_SECONDS, language or self.language).text

    @torch.inference_mode()
    def transcribe(self, clips: Sequence[tuple[np.ndarray, int]]) -> list[str | None]:
        """The words in each of a few clips, given with their sample rates.

        A clip gets `None` if the recogniser never comes to an end in it.

        Whisper is several times faster on a batch than on each clip alone. Its words are nearly
        always the same, but scores that others will compare should come from `__call__`.
        """
        audios = [resample(audio, rate, _RATE) for audio, rate in clips]
        seconds = max(map(len, audios)) / _RATE
        language = self.language
        if self._model.config.model_type == "whisper" and seconds <= _WINDOW_SECONDS:
            lengths = [len(audio) / _RATE for audio in audios]
            attempts = self._generate({"encoder_outputs": self._encode(audios)}, language, lengths)
            heard = [
                self._completed(attempt, audio, language)
                for attempt, audio in zip(attempts, audios, strict=True)
            ]
        else:
            heard = [
                self._recognise_in_pieces(audio, _WINDOW_SECONDS, language) for audio in audios
            ]
        return [text if is_whole else None for text, is_whole in heard]

    @torch.inference_mode()
    def other_language(self, clips: Sequence[tuple[np.ndarray, int]]) -> str | None:
        """The commonest language in a few clips, if this model can tell that it is unexpected."""
        if not self._language_tokens:
            return None
        states = self._encode([resample(audio, rate, _RATE) for audio, rate in clips])
        votes = Counter(self._model.detect_language(encoder_outputs=states).tolist())
        ((commonest, _),) = votes.most_common(1)
        heard = next(code for code, token in self._language_tokens.items() if token == commonest)
        is_expected = heard == self._code_for(self.language, self._language_tokens)
        return None if is_expected else standard_code(heard)

    def knows_its_language(self) -> bool:
        """False only for a multilingual Whisper, since other models say so as they are used."""
        tokens = self._language_tokens
        return not tokens or code_among(tokens, self.language) is not None

    def _recognise_in_pieces(self, audio: np.ndarray, max_seconds: float, language: str) -> _Heard:
        pieces = cut_in_pauses(audio, _RATE, max_seconds)
        heard = [self._recognise(piece, language) for piece in pieces]
        text = " ".join(piece.text for piece in heard)
        return _Heard(_tidied(text), all(piece.is_whole for piece in heard))

    def _recognise(self, audio: np.ndarray, language: str) -> _Heard:
        if self._model.config.is_encoder_decoder:
            (attempt,) = self._generate(self._model_inputs(audio), language, [len(audio) / _RATE])
            return self._completed(attempt, audio, language)
        self._load_adapter(language)
        tokens = self._model(**self._model_inputs(audio)).logits.argmax(2)
        return _Heard(self._tokenizer.batch_decode(tokens)[0].lower())

    def _completed(self, attempt: _Heard, audio: np.ndarray, language: str) -> _Heard:
        """Hears a clip again in smaller pieces, if the `attempt` looped or filled the decoder."""
        seconds = len(audio) / _RATE
        if attempt.is_whole or seconds < _MIN_SECONDS_TO_DIVIDE:
            return attempt
        return self._recognise_in_pieces(audio, 2 / 3 * seconds, language)

    def _generate(
        self, inputs: Mapping[str, Any], language: str, seconds: Sequence[float]
    ) -> list[_Heard]:
        """Decodes a batch of clips, which last these `seconds`."""
        from transformers import StoppingCriteriaList

        context = getattr(self._model.config, "max_target_positions", _CONTEXT_TOKENS)
        max_tokens = context - _PROMPT_TOKENS
        max_characters = _SPARE_CHARACTERS + _MAX_CHARACTERS_PER_SECOND * max(seconds)

        def are_looping(tokens: Tensor, *_: object, **__: object) -> Tensor:
            texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
            return torch.tensor([len(text) > max_characters for text in texts], device=self._device)

        tokens = self._model.generate(
            **inputs,
            **self._task(language),
            max_new_tokens=max_tokens,
            stopping_criteria=StoppingCriteriaList([are_looping]),
        )
        texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
        token_counts = (tokens != self._model.generation_config.pad_token_id).sum(1).tolist()
        return [
            _Heard(_tidied(text), is_whole=count < max_tokens and len(text) <= max_characters)
            for text, count in zip(texts, token_counts, strict=True)
        ]

    def _task(self, language: str) -> dict[str, str]:
        """The options that tell a multilingual Whisper what to write."""
        if getattr(self._model.generation_config, "is_multilingual", None) is False:
            self._code_for(language, ["en"])
            return {}
        if not self._language_tokens:
            return {}
        code = self._code_for(language, self._language_tokens)
        return {"language": f"<|{code}|>", "task": "transcribe"}

    def _load_adapter(self, language: str) -> None:
        """MMS has an adapter and a vocabulary for each language, and starts with the English."""
        if not getattr(self._tokenizer, "target_lang", None) or language == self._adapter_language:
            return
        code = self._code_for(language, self._tokenizer.vocab)
        if code != self._tokenizer.target_lang:
            with loading_transformers(self.name, _SETTING):
                self._model.load_adapter(code)
            self._tokenizer.set_target_lang(code)
        self._adapter_language = language

    def _code_for(self, language: str, known: Collection[str]) -> str:
        code = code_among(known, language)
        if code is None:
            raise UserError(
                f"{self.name} does not know the language '{language}'. Choose another recogniser, "
                "or correct text.language, as in --set text.language=de."
            )
        return code

    def _encode(self, audios: Sequence[np.ndarray]) -> Any:
        """The output of Whisper's encoder for a batch of clips."""
        from transformers.modeling_outputs import BaseModelOutput

        features = [self._model_inputs(audio).input_features for audio in audios]
        states = self._clip_encoder(features, [len(audio) / _RATE for audio in audios])
        return BaseModelOutput(cast(torch.FloatTensor, states))

    @cached_property
    def _clip_encoder(self) -> ClipEncoder:
        return ClipEncoder(self._model.get_encoder())

    def _model_inputs(self, audio: np.ndarray) -> Any:
        # torch keeps a compiled kernel for every length that it meets, so lengths are rounded up.
        audio = np.pad(audio, (0, -len(audio) % _RATE))
        inputs = self._feature_extractor(audio, sampling_rate=_RATE, return_tensors="pt")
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

    # These two are loaded apart, since their processor would ask for a wav2vec2's language model.
    @cached_property
    def _feature_extractor(self) -> Any:
        return self._load("AutoFeatureExtractor")

    @cached_property
    def _tokenizer(self) -> Any:
        return self._load("AutoTokenizer")

    def _load(self, auto_class: str, **options: Any) -> Any:
        return from_pretrained(auto_class, self.name, _SETTING, **options)


def _tidied(text: str) -> str:
    return " ".join(text.split())
