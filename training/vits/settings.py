"""The keys of a VITS recipe or a quick voice's, beside those of any run."""

import math
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from models.quick.frames import CEPSTRA
from models.source_filter.decoder import HOP_MULTIPLE
from models.vits.settings import (
    DiscriminatorSettings,
    DurationDiscriminatorSettings,
    VitsSettings,
    WavLmSettings,
)
from training.settings import TextRunSettings
from training.vits.rebuilding import RebuildSettings
from utils.run.settings import OptimizerSettings
from utils.settings import Amount, Count, Settings, UserPath

_DISCRIMINATORS = ("discriminator", "duration_discriminator", "wavlm_discriminator")


class LessonSettings(Settings):
    """How much of a base voice's speech a quick voice learns from."""

    sentences: Amount = 427
    batch_size: Count = 4


class VitsRunSettings(TextRunSettings):
    kind = "vits"
    size_sections = ("audio", "model", *_DISCRIMINATORS)
    free_keys = (
        *("model.quick.flow_steps", "model.quick.text_guidance", "model.quick.max_contrast"),
        *("rebuild.", "style_vectors"),
    )
    validation_keys = ("segment_frames", "segments_per_batch")

    segment_frames: Annotated[int, Field(ge=1, le=4096)] = 32
    segments_per_batch: Count = 10
    average_steps: PositiveInt | None = None
    lesson: LessonSettings = LessonSettings()
    model: VitsSettings = VitsSettings()
    style_vectors: UserPath | None = None
    styles_within_speakers: bool = False
    rebuild: RebuildSettings = RebuildSettings()
    discriminator: DiscriminatorSettings | None = DiscriminatorSettings()
    duration_discriminator: DurationDiscriminatorSettings = DurationDiscriminatorSettings()
    wavlm_discriminator: WavLmSettings = WavLmSettings()
    optimizer_params: OptimizerSettings = OptimizerSettings()
    discriminator_optimizer_params: OptimizerSettings = OptimizerSettings()
    duration_discriminator_optimizer_params: OptimizerSettings = OptimizerSettings()
    wavlm_discriminator_optimizer_params: OptimizerSettings = OptimizerSettings()

    @property
    def cpu_kernels(self) -> int | None:
        """Full-size discriminators use hundreds of kernels, on segments of one shape.

        A narrow VITS with a source-filter decoder would spend a third of its time compiling them.
        """
        if self.model.source_filter:
            return None
        is_full_size = self.discriminator is not None and self.discriminator.channels >= 1024
        return 512 if is_full_size else super().cpu_kernels

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        hop = self.audio.hop_length
        upsampling = math.prod(self.model.decoder.upsample_rates)
        has_source_filter = self.model.quick or self.model.source_filter
        if has_source_filter and hop % HOP_MULTIPLE:
            raise ValueError(f"audio.hop_length must be a multiple of {HOP_MULTIPLE}")
        if self.model.quick:
            self._check_quick()
        if not has_source_filter and upsampling != hop:
            raise ValueError(
                f"model.decoder.upsample_rates multiply to {upsampling}, "
                f"but must give audio.hop_length, {hop}"
            )
        if self.segment_frames * hop < self.audio.n_fft:
            raise ValueError("segment_frames times audio.hop_length must reach audio.n_fft")
        return self

    def _check_quick(self) -> None:
        if self.audio.n_mels < CEPSTRA:
            raise ValueError(f"audio.n_mels must be {CEPSTRA} or more")
        if self.duration_discriminator.kind or self.style_vectors:
            raise ValueError("a quick voice has no duration_discriminator and no style_vectors")
