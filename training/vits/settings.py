"""The networks that a VITS run asks for, and the pretrained voice that they start from."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from accelerate import Accelerator
from pydantic import PositiveInt, ValidationError, model_validator
from torch import nn

from data.cache import cache_root
from inference.frozen_models import frozen_model
from models.quick.frames import CEPSTRA
from models.source_filter.decoder import HOP_MULTIPLE
from models.vits.duration_discriminator import DurationDiscriminator
from models.vits.settings import (
    DiscriminatorSettings,
    DurationDiscriminatorSettings,
    VitsSettings,
    WavLmSettings,
)
from models.vocoders.discriminators import Discriminators
from models.vocoders.wavlm_discriminator import WavLmDiscriminator
from training.vits.additions import with_additions
from training.vits.rebuilding import RebuildSettings, trainable
from utils.errors import UserError
from utils.model_folder import invalid_card
from utils.pretrained import Pretrained
from utils.run.settings import OptimizerSettings, RunSettings
from utils.settings import Settings, UserPath


class LessonSettings(Settings):
    """How much of a base voice's speech a quick voice learns from."""

    sentences: PositiveInt = 427
    batch_size: PositiveInt = 4


class VitsRunSettings(RunSettings):
    segment_frames: PositiveInt = 32
    segments_per_batch: PositiveInt = 10
    average_steps: PositiveInt | None = None
    lesson: LessonSettings = LessonSettings()
    model: VitsSettings = VitsSettings()
    style_vectors: UserPath | None = None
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
        """Full-size discriminators use hundreds of kernels, on segments of one shape."""
        is_full_size = self.discriminator is not None and self.discriminator.channels >= 1024
        return 512 if is_full_size else super().cpu_kernels

    def optimizer_of(self, judge: str) -> OptimizerSettings:
        settings: OptimizerSettings = getattr(self, f"{judge}_optimizer_params")
        return settings

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        hop, upsampling = self.audio.hop_length, math.prod(self.model.decoder.upsample_rates)
        if self.model.quick:
            self._check_quick()
        elif upsampling != hop:
            raise ValueError(
                f"model.decoder.upsample_rates multiply to {upsampling}, "
                f"but must give audio.hop_length, {hop}"
            )
        if self.segment_frames * hop < self.audio.n_fft:
            raise ValueError("segment_frames times audio.hop_length must reach audio.n_fft")
        return self

    def _check_quick(self) -> None:
        if self.audio.hop_length % HOP_MULTIPLE:
            raise ValueError(f"audio.hop_length must be a multiple of {HOP_MULTIPLE}")
        if self.audio.n_mels < CEPSTRA:
            raise ValueError(f"audio.n_mels must be {CEPSTRA} or more")
        if self.duration_discriminator.kind or self.style_vectors:
            raise ValueError("a quick voice has no duration_discriminator and no style_vectors")


def build_judges(config: VitsRunSettings) -> dict[str, nn.Module]:
    """The discriminators that are switched on, each under the name of its config section."""
    model, durations, wavlm = (
        config.model,
        config.duration_discriminator,
        config.wavlm_discriminator,
    )
    judges: dict[str, nn.Module] = {}
    if config.discriminator:
        judges["discriminator"] = Discriminators(**config.discriminator.model_dump())
    if durations.kind:
        judges["duration_discriminator"] = DurationDiscriminator(
            model.hidden_channels, model.speaker_channels, durations.kind, durations.dropout
        )
    if wavlm.model:
        listener = frozen_model(wavlm.model, "wavlm_discriminator.model")
        if listener.main_input_name != "input_values":
            raise UserError(f"wavlm_discriminator.model: {wavlm.model} does not read waveforms.")
        judges["wavlm_discriminator"] = WavLmDiscriminator(
            listener, config.audio.sample_rate, wavlm.channels
        )
    return judges


def starting_vits(
    voice: Pretrained, config: VitsRunSettings, accelerator: Accelerator
) -> Pretrained:
    """A VITS voice from any format, ready to train."""
    cache = cache_root(config.dataset_params.cache_dir)
    try:
        voice = trainable(voice, config.rebuild, cache, accelerator.device)
    except ValidationError as invalid:
        raise invalid_card(Path(voice.source), invalid) from None
    return replace(with_additions(voice, config.model), sections=_wanted_sections(voice, config))


def _wanted_sections(voice: Pretrained, config: VitsRunSettings) -> dict[str, Any]:
    """The recipe says which discriminators train, and where WavLM is; the file, their sizes."""
    sections = dict(voice.sections)
    if not config.duration_discriminator.kind:
        sections.pop("duration_discriminator", None)
    if wavlm := sections.pop("wavlm_discriminator", None):
        sections["wavlm_discriminator"] = {**wavlm, "model": config.wavlm_discriminator.model}
    return sections
