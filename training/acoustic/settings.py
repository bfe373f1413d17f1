"""The keys of an acoustic model's recipe, beside those of any run."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from models.acoustic.settings import AcousticSettings, AdapterSettings
from training.settings import TextRunSettings
from utils.run.settings import DroppingSettings
from utils.settings import USUAL_MELS, Amount, AudioSettings, ModelSource, UserPath


class AcousticRunSettings(TextRunSettings):
    kind = "acoustic"
    fixed_keys = ("adapter.",)
    free_keys = ("vocoder", "write_teacher_mels")

    audio: AudioSettings = USUAL_MELS
    model: AcousticSettings = AcousticSettings()
    adapter: AdapterSettings = AdapterSettings()
    optimizer_params: DroppingSettings = DroppingSettings()
    textgrids: UserPath | None = None
    aligner_steps: Annotated[Amount, Field(ge=10)] = 600
    hard_alignment_start: NonNegativeInt = 0
    batch_by_speaker: bool = False
    vocoder: ModelSource | None = None
    write_teacher_mels: UserPath | None = None

    @property
    def learns_durations(self) -> bool:
        """A frozen attention would align a new speaker badly, so adapters never use it."""
        return self.model.learn_alignment and not (self.textgrids or self.adapter.is_used)

    @model_validator(mode="after")
    def _check_acoustic(self) -> Self:
        if self.textgrids and self.dataset_params.trim_silence:
            raise ValueError("textgrids time whole recordings, so set trim_silence to false")
        if self.adapter.is_used and not self.load_only_params:
            raise ValueError("an adapter has no use for its base's optimiser: set load_only_params")
        if "" in self.adapter.train_only:
            raise ValueError("adapter.train_only has an empty pattern")
        return self
