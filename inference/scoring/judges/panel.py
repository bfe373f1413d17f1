"""All judges behind one object, which names their versions and remembers what they have said."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from data.cache import Features, digest, file_stamp
from data.code_digest import code_digest
from inference.recognition import Recogniser
from inference.scoring.judges.copies import mel_distance, pesq, stoi
from inference.scoring.judges.distances import Contours, contours, distances
from inference.scoring.judges.naturalness import (
    AUDIOBOX,
    Ratings,
    Sound,
    predicted_enjoyment,
    predicted_mos,
)
from inference.scoring.judges.similarity import SpeakerEncoder
from inference.scoring.memo import Memo, audio_digest
from utils.settings import Score
from utils.versions import installed_version

_ERROR_PACKAGES = ("num2words", "transformers")
PACKAGES: dict[Score, tuple[str, ...]] = {
    "word_error": _ERROR_PACKAGES,
    "character_error": _ERROR_PACKAGES,
    "similarity": ("resemblyzer",),
    "mel_cepstral_distortion": ("librosa", "praat-parselmouth"),
    "pitch_error": ("librosa", "praat-parselmouth"),
    "stoi": ("pystoi",),
    "pesq": ("pesq",),
    "mel_distance": (),
    "mos": ("distillmos",),
    "enjoyment": ("audiobox-aesthetics",),
    "real_time_factor": (),
}
COPY_MEASURES = {"stoi": stoi, "pesq": pesq, "mel_distance": mel_distance}
RATING_MODELS = {"mos": predicted_mos, "enjoyment": predicted_enjoyment}

_code_digest = cache(code_digest)


class Panel:
    """A judge is loaded when it is first asked something that the memo does not hold."""

    def __init__(self, recogniser: Recogniser, memo: Memo) -> None:
        self.recogniser = recogniser
        self._encoder = SpeakerEncoder()
        self._memo = memo
        self._recorded_contours: dict[str, Contours] = {}

    def judge_of(self, score: Score) -> dict[str, str | None]:
        """The version of each package behind a score, and the name and commit of its model."""
        judge = {package: installed_version(package) for package in PACKAGES[score]}
        models = {
            "word_error": self.recogniser.name,
            "character_error": self.recogniser.name,
            "enjoyment": AUDIOBOX,
        }
        if model := models.get(score):
            judge |= {"model": model, "revision": _revision_of(model)}
        return judge

    def heard(self, sound: Sound, language: str) -> str:
        def recognise() -> Features:
            return Features({"text": self.recogniser(*sound, language)})

        judgement = self._recall("word_error", Recogniser, [sound], recognise, language)
        return str(judgement.facts["text"])

    def embedding(self, sound: Sound) -> np.ndarray:
        """The speaker's `(256,)` vector."""

        def embed() -> Features:
            return Features({}, {"embedding": self._encoder(*sound)})

        return self._recall("similarity", SpeakerEncoder, [sound], embed).arrays["embedding"]

    def distances(self, sound: Sound, recording: Sound) -> dict[str, float]:
        def measure() -> Features:
            distortion, cents = distances(contours(*sound), self._contours_of(recording))
            return Features({"mel_cepstral_distortion": distortion, "pitch_error": cents})

        code = contours, distances
        return self._recall("pitch_error", code, [sound, recording], measure).facts

    def copy_score(self, score: Score, copy: Sound, recording: Sound) -> float:
        """The two have one length and one sample rate."""

        def measure() -> Features:
            return Features({"value": COPY_MEASURES[score](recording[0], *copy)})

        judgement = self._recall(score, COPY_MEASURES[score], [copy, recording], measure)
        return float(judgement.facts["value"])

    def ratings(self, score: Score, sounds: Sequence[Sound]) -> Ratings:
        def rate() -> Features:
            return Features(RATING_MODELS[score](sounds)._asdict())

        return Ratings(**self._recall(score, RATING_MODELS[score], sounds, rate).facts)

    def _contours_of(self, recording: Sound) -> Contours:
        """They are kept, since each system and each validation meets the same recordings."""
        name = audio_digest(*recording)
        if name not in self._recorded_contours:
            self._recorded_contours[name] = contours(*recording)
        return self._recorded_contours[name]

    def _recall(
        self,
        score: Score,
        code: Any,
        sounds: Sequence[Sound],
        compute: Callable[[], Features],
        language: str = "",
    ) -> Features:
        def key() -> object:
            audio = [audio_digest(*sound) for sound in sounds]
            return score, self.judge_of(score), _code_digest(code), audio, language

        return self._memo.recall(key, compute)


def _revision_of(model: str) -> str | None:
    """The commit of a model of the hub's, once it is downloaded. A folder gets a digest."""
    if os.path.isdir(model):
        return digest([file_stamp(file) for file in sorted(Path(model).iterdir())])
    try:
        config = try_to_load_from_cache(model, "config.json")
    except HFValidationError:  # loading the model will say what is wrong with its name
        return None
    return Path(config).parent.name if isinstance(config, str) else None
