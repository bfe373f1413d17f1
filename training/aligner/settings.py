"""The keys of an aligner's recipe, beside those of any run."""

from typing import Self

from pydantic import model_validator

from models.aligners.settings import AlignerSettings
from training.settings import TextRunSettings
from utils.run.settings import OneCycleSettings
from utils.settings import AudioSettings


class AlignerRunSettings(TextRunSettings):
    kind = "aligner"
    can_compile = False  # its search runs on the host
    learns_a_voice = False
    free_keys = ("model.pauses",)

    audio: AudioSettings = AudioSettings(
        sample_rate=16000, n_fft=512, win_length=400, hop_length=160, n_mels=40, f_min=20
    )
    model: AlignerSettings = AlignerSettings()
    optimizer_params: OneCycleSettings = OneCycleSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scores:
            raise ValueError("best_by and scoring are for models that speak")
        if self.model.cepstra > self.audio.n_mels:
            raise ValueError("model.cepstra cannot be more than audio.n_mels")
        return self
