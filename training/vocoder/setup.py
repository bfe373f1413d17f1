"""What a vocoder's run asks for: its settings, its loaders, and the model that it starts from."""

from functools import partial
from typing import Annotated, Self

from accelerate import Accelerator
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from data.audio.mel_files import TeacherMels
from data.audio.pitch import cached_pitch
from data.batches.loaders import Loaders
from data.batches.segments import SegmentBatch, SegmentDataset, collate_segments
from data.corpus import Recordings, load_clips
from inference.formats.sources import read_model
from inference.vocoder import check_mel_folder
from models.vocoders import random_windows
from models.vocoders.discriminators import Discriminators
from models.vocoders.losses import Criterion
from models.vocoders.settings import FftSize, VocoderDiscriminatorSettings, VocoderSettings
from models.vocoders.wavernn import CONTEXT_FRAMES
from training.pulses import pitch_and_pulses
from utils.console import logger
from utils.errors import some_of
from utils.pretrained import Pretrained
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.settings import OptimizerSettings, RunSettings
from utils.settings import TEXT_SCORES, Settings, UserPath


class VocoderRunSettings(RunSettings):
    is_vocoder = True

    model: VocoderSettings
    segment_frames: Annotated[int, Field(ge=1, le=4096)] = 32
    validation_segments: PositiveInt = 4
    sample_seconds: Annotated[float, Field(ge=0.1)] = 4.0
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

    def weights_at(self, step: int, weights: Settings) -> dict[str, float]:
        """Of the losses that count at `step`. A discriminator must learn before it can teach."""
        start = max(self.adversarial_start, self.discriminator_optimizer_params.start_step)
        waiting = ("adversarial", "features") if step < start or self.discriminator.is_empty else ()
        of_source_filter = "pitch", "waveform", "pulse_shape"
        unused = waiting if self.model.source_filter else (*waiting, *of_source_filter)
        return {name: weight for name, weight in weights if weight and name not in unused}

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        hop, samples = self.audio.hop_length, self.segment_frames * self.audio.hop_length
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


def starting_vocoder(config: VocoderRunSettings, _: Accelerator) -> Pretrained:
    stored = read_model(str(config.pretrained_model), for_training=True)
    if stored.card.kind == "vocoder" and not stored.card.model.get(config.model.name):
        logger.warning(
            f"pretrained_model is a {', '.join(stored.card.model)}, and this recipe's rates and "
            f"losses are for a {config.model.name}. Its own recipe in Configs/ will suit it better."
        )
    return stored


def build_discriminator(config: VocoderRunSettings) -> Discriminators | None:
    if not config.model.is_adversarial or config.discriminator.is_empty:
        return None
    audio = config.audio
    return Discriminators(
        **dict(config.discriminator), mels=audio.n_mels, hop_length=audio.hop_length
    )


def load_segments(
    run: Run[VocoderRunSettings],
) -> tuple[Recordings, Loaders[SegmentDataset, SegmentBatch]]:
    config, teacher = run.config, None
    if config.teacher_mels:
        check_mel_folder(config.teacher_mels, "this run", config.audio)
        teacher = TeacherMels(config.teacher_mels, config.audio)
    recordings = Recordings(config, *load_clips(run, None, teacher.checked if teacher else None))
    seconds = config.segment_frames / config.audio.frame_rate
    if short := [clip.row.id for clip in recordings.train if clip.seconds < seconds]:
        logger.info(f"Padded with silence to a segment's {seconds:.2f} s: {some_of(short)}")
    tracks = None
    if config.model.source_filter:
        with in_turn(run.accelerator.is_local_main_process):
            clips = recordings.train + recordings.val
            tracks = cached_pitch(clips, config, pitch_and_pulses, "pitch and pulses")
    dataset = partial(
        SegmentDataset,
        audio=config.audio,
        frames=config.segment_frames,
        seed=config.seed,
        context=CONTEXT_FRAMES if config.model.wavernn else 0,
        with_others=config.separate_discriminator_batch and config.model.is_adversarial,
        teacher=teacher,
        tracks=tracks,
    )
    return recordings, Loaders(
        recordings, run.accelerator, dataset, collate_segments, seconds, config.validation_segments
    )
