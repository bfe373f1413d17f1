"""What the page can make speak: the loaded voices, and each save of the runs among them."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from inference.base_voice import BaseVoice
from inference.listening.runs import WatchedRun
from inference.serving.catalogue import Catalogue, ServedVoice
from inference.serving.errors import ApiError
from inference.speaking.engines import TorchEngine
from utils.errors import UserError
from utils.model_folder import CARD, ModelCard, read_card

_SAVES_IN_MEMORY = 2  # enough for a blind comparison


class VoiceName(BaseModel):
    model: str
    step: int | None = None  # None is the model as it was loaded at the start
    speaker: str | None = None


class Voices:
    def __init__(
        self,
        catalogue: Catalogue,
        runs: Mapping[str, WatchedRun],
        load_save: Callable[[Path], BaseVoice],
    ) -> None:
        """`load_save` makes a voice of a model folder, with the command's options."""
        self.runs = runs
        self.catalogue = catalogue
        self._load_save = load_save
        self._voice_of_save = lru_cache(_SAVES_IN_MEMORY)(self._load)

    def entries(self) -> list[dict[str, Any]]:
        """A description of each voice. A run's saves follow its loaded model, newest first."""
        loaded = {served.model_name: served.voice.card for served in self.catalogue.voices}
        entries = []
        for model in dict.fromkeys([*loaded, *self.runs]):
            if model in loaded:
                entries.append(_entry(model, None, loaded[model]))
            for save in reversed(self.runs[model].saves() if model in self.runs else []):
                try:
                    entries.append(_entry(model, save.step, read_card(save.folders[0])))
                except UserError:  # the run has pruned it just now
                    continue
        return entries

    def run(self, name: str) -> WatchedRun:
        if name not in self.runs:
            raise ApiError(404, f"There is no run {name[:60]!r}. Reload the page.")
        return self.runs[name]

    def find(self, name: VoiceName) -> ServedVoice:
        """Loads a save if need be, so call it on the worker."""
        if name.step is None:
            loaded = self.catalogue.voices_of(name.model)[0]
            voice, engine = loaded.voice, loaded.engine
        else:
            voice = self._voice_of_save(
                name.model, name.step, self._stamp_of(name.model, name.step)
            )
            engine = TorchEngine(voice)
        speaker = voice.card.speakers[voice.speaker_id(name.speaker)]
        return ServedVoice(name.model, speaker, voice, engine)

    def _folders_of(self, run_name: str, step: int) -> list[Path]:
        saves = (save for save in self.run(run_name).saves() if save.step == step)
        if folders := [folder for save in saves for folder in save.remaining()]:
            return folders
        raise UserError(
            f"{run_name} no longer has step {step:,}. Choose a later one. To keep every save of a "
            "run, train with --set keep_models=true."
        )

    def _stamp_of(self, run_name: str, step: int) -> int:
        """Tells a step from the same step of a run that has gone back, or begun anew."""
        return (self._folders_of(run_name, step)[0] / CARD).stat().st_mtime_ns

    def _load(self, run_name: str, step: int, _stamp: int) -> BaseVoice:
        return self._load_save(self._folders_of(run_name, step)[0])


def _entry(model: str, step: int | None, card: ModelCard) -> dict[str, Any]:
    return {
        "model": model,
        "step": step,
        "speakers": card.speakers,
        "default_speaker": card.speakers[card.default_speaker_id],
        "styles": card.styles,
        "languages": card.text.languages,
        "has_speed": card.kind != "speechlm",
        "takes_ipa": card.text.phonemizer == "espeak",
    }
