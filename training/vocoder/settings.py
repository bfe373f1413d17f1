"""The keys of a vocoder's recipe, beside those of any run."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from models.vocoders import random_windows
from models.vocoders.losses import Criterion
from models.vocoders.settings import FftSize, VocoderDiscriminatorSettings, VocoderSettings
from training.settings import ModelRunSettings
from utils.run.settings import OptimizerSettings
from utils.settings import TEXT_SCORES, Count, UserPath


class VocoderRunSettings(ModelRunSettings):
    kind = "vocoder"
    size_sections = ("audio", "model", "discriminator")
    learns_a_voice = False
    free_keys = (
        *("model.wavegrad.inference_schedule", "model.wavernn.fold_"),
        *("validation_segments", "sample_seconds", "log_parameters"),
    )
    validation_keys = ("segment_frames", "validation_segments", "teacher_mels")

    model: VocoderSettings
    segment_frames: Annotated[int, Field(ge=1, le=4096)] = 32
    validation_segments: Count = 4
    sample_seconds: Annotated[float, Field(ge=0.1, le=1e9)] = 4.0
    log_parameters: bool = False
    teacher_mels: UserPath | None = None
    discriminator: VocoderDiscriminatorSettings = VocoderDiscriminatorSettings()
    separate_discriminator_batch: bool = False
    stft_sizes: Annotated[list[FftSize], Field(min_length=1)] = [256, 1024, 2048]
    adversarial_criterion: Criterion = "least_squares"
    adversarial_start: NonNegativeInt = 0
    optimizer_params: OptimizerSettings = OptimizerSettings()
    discriminator_optimizer_params: OptimizerSettings = OptimizerSettings()

    @property
    def cpu_kernels(self) -> int | None:
        return None  # its segments are all of one shape

    @property
    def absent_losses(self) -> list[str]:
        """The stock losses that this recipe's GAN generator does not have at step 0."""
        absent = ["loss"]
        if not self.model.source_filter:
            absent += ["pitch", "waveform", "pulse_shape"]
        starts_late = self.adversarial_start or self.discriminator_optimizer_params.start_step
        if starts_late or self.discriminator.is_empty:
            absent += ["adversarial", "features"]
        return absent

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        hop = self.audio.hop_length
        samples = self.segment_frames * hop
        self.model.check_hop(hop)
        if wanted := [score for score in self.scores if score in TEXT_SCORES]:
            raise ValueError(f"{wanted[0]} needs a text, and a vocoder reads none. Try stoi")
        if not self.model.is_adversarial:
            return self
        if self.model.source_filter and self.separate_discriminator_batch:
            raise ValueError("model.source_filter takes no separate_discriminator_batch")
        if samples < self.audio.n_fft or self.segment_frames < 4:
            raise ValueError("segment_frames must be 4 or more, and cover audio.n_fft samples")
        for size in self.discriminator.windows:
            if size > samples or not random_windows.fits(size, hop):
                raise ValueError(
                    f"discriminator.windows: {size} must be {2 * hop} times a divisor of {hop}, "
                    f"and within the {samples} samples of segment_frames"
                )
        return self
