"""Speaker embeddings from Resemblyzer, whose weights come in its wheel."""

import importlib.metadata
import sys
import types
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from data.audio.conversion import resample

_RATE = 16000
# Resemblyzer reads a power spectrum, not its logarithm, so it takes a louder voice for another.
_LEVEL = 10 ** (-30 / 20)


class SpeakerEncoder:
    def __call__(self, audio: np.ndarray, sample_rate: int) -> np.ndarray:
        """Embeds `(samples,)` floats as a `(256,)` vector of length 1."""
        resemblyzer, encoder = self._loaded
        audio = resample(audio, sample_rate, _RATE)
        audio = audio * _LEVEL / max(float(np.sqrt(np.square(audio).mean())), 1e-8)
        speech = resemblyzer.trim_long_silences(np.pad(audio.clip(-1, 1), (0, _RATE // 4)))
        return np.asarray(encoder.embed_utterance(speech if len(speech) else audio))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        # webrtcvad looks up its own version through pkg_resources, which setuptools has dropped.
        stand_in = types.ModuleType("pkg_resources")
        vars(stand_in)["get_distribution"] = importlib.metadata.distribution
        sys.modules.setdefault("pkg_resources", stand_in)
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                import resemblyzer
        finally:
            if sys.modules["pkg_resources"] is stand_in:
                del sys.modules["pkg_resources"]
        return resemblyzer, resemblyzer.VoiceEncoder("cpu", verbose=False)


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second)))
