"""The loaded voices, under the names by which requests choose them. A name is never a path."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inference.base_voice import BaseVoice
from inference.serving.errors import ApiError
from inference.speaking.narration import Engine
from utils.errors import some_of, suggestion
from utils.settings import HUB

# What OpenAI's clients send unless they are told otherwise.
_OPENAI_MODELS = re.compile(r"tts-1(-hd)?(-\d+)?|gpt-4o-mini-tts(-[\d-]+)?")
_OPENAI_VOICES = (
    "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()
)
_PART_OF_A_RUN = re.compile(r"model|best|models|checkpoints|step_\d+|config")


class ServedVoice(NamedTuple):
    model_name: str
    speaker: str
    voice: BaseVoice
    engine: Engine

    @property
    def name(self) -> str:
        is_alone = len(self.voice.card.speakers) == 1
        return self.model_name if is_alone else f"{self.model_name}:{self.speaker}"


def model_names(sources: Sequence[str]) -> list[str]:
    """A short name for each MODEL: `mine` for `runs/mine`, and `mine-best` for `runs/mine/best`."""
    names: list[str] = []
    for source in sources:
        path = Path(source if source.startswith(HUB) else os.path.abspath(source))
        parts = [re.sub(r"\.(onnx|ckpt|pth|safetensors|json)\b", "", part) for part in path.parts]
        within_run = []
        while len(parts) > 2 and _PART_OF_A_RUN.fullmatch(parts[-1]):
            within_run.append(parts.pop())
        saves = [part for part in within_run if part.startswith(("best", "step_"))]
        name = stem = "-".join([parts[-1], *saves])
        copies = 1
        while name in names:
            copies += 1
            name = f"{stem}-{copies}"
        names.append(name)
    return names


class Catalogue:
    def __init__(self) -> None:
        self.voices: list[ServedVoice] = []
        self._created = int(time.time())

    def add(self, model_name: str, voice: BaseVoice, engine: Engine) -> None:
        """The model's default speaker becomes its first voice."""
        default = voice.card.speakers[voice.speaker_id(None)]
        for speaker in dict.fromkeys([default, *voice.card.speakers]):
            self.voices.append(ServedVoice(model_name, speaker, voice, engine))

    def find(self, model_name: str, voice_name: str) -> ServedVoice:
        candidates = self.voices_of(model_name)
        for field in ("name", "model_name", "speaker"):
            for served in candidates:
                if getattr(served, field) == voice_name:
                    return served
        if voice_name.lower() in _OPENAI_VOICES:
            return candidates[0]
        names = [served.name for served in candidates]
        message = (
            f"There is no voice {voice_name[:60]!r}.{suggestion(voice_name[:60], names)} "
            f"The voices are: {some_of(names, 30)}."
        )
        raise ApiError(400, message, "voice", "voice_not_found")

    def model_entry(self, model_name: str) -> dict[str, Any]:
        name = self.voices_of(model_name)[0].model_name
        return {"id": name, "object": "model", "created": self._created, "owned_by": "voxloop"}

    def model_entries(self) -> list[dict[str, Any]]:
        return [self.model_entry(name) for name in self._model_names()]

    def voice_entries(self) -> list[dict[str, Any]]:
        return [
            {
                "id": served.name,
                "object": "voice",
                "model": served.model_name,
                "speaker": served.speaker,
                "languages": served.voice.card.text.languages,
                "styles": served.voice.card.styles,
                "sample_rate": served.voice.sample_rate,
            }
            for served in self.voices
        ]

    def _model_names(self) -> list[str]:
        return list(dict.fromkeys(served.model_name for served in self.voices))

    def voices_of(self, model_name: str) -> list[ServedVoice]:
        """One of OpenAI's models stands for all that are loaded."""
        if voices := [served for served in self.voices if served.model_name == model_name]:
            return voices
        if not self.voices:
            message = "No model is loaded. Start serve.py with a MODEL."
            raise ApiError(404, message, "model", "model_not_found")
        if _OPENAI_MODELS.fullmatch(model_name):
            return self.voices
        names = some_of(self._model_names(), 30)
        message = f"There is no model {model_name[:60]!r}. The models are: {names}."
        raise ApiError(404, message, "model", "model_not_found")
