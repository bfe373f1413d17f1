"""The sizes of the vocoders and of their discriminators. The defaults are the published ones."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from models.source_filter.decoder import HOP_MULTIPLE
from utils.settings import Fraction, Settings


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a kernel size must be odd")
    return size


Kernel = Annotated[PositiveInt, AfterValidator(_odd)]
Rates = Annotated[list[PositiveInt], Field(min_length=1)]
FftSize = Annotated[int, Field(ge=16)]
Even = Annotated[PositiveInt, Field(multiple_of=2)]
Beta = Annotated[float, Field(gt=0, lt=1)]


class DecoderSettings(Settings):
    channels: PositiveInt = 256
    upsample_rates: list[PositiveInt] = [8, 8, 4]
    upsample_kernels: list[PositiveInt] = [16, 16, 8]
    resblock_type: Annotated[int, Field(ge=1, le=2)] = 2
    resblock_kernels: Annotated[list[Kernel], Field(min_length=1)] = [3, 5, 7]
    resblock_dilations: list[list[PositiveInt]] = [[1, 2], [2, 6], [3, 12]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        rates, kernels = self.upsample_rates, self.upsample_kernels
        if len(rates) != len(kernels):
            raise ValueError("upsample_kernels needs one entry for each of upsample_rates")
        pairs = zip(rates, kernels, strict=True)
        if any(kernel < rate or (kernel - rate) % 2 for rate, kernel in pairs):
            raise ValueError("each of upsample_kernels must be its rate plus an even number")
        if self.channels < 2 ** len(rates):
            raise ValueError("channels is too small to be halved at each of upsample_rates")
        if len(self.resblock_kernels) != len(self.resblock_dilations):
            raise ValueError("resblock_dilations needs one list for each of resblock_kernels")
        return self


class VocosSettings(Settings):
    channels: PositiveInt = 512
    inner_channels: PositiveInt = 1536
    layers: PositiveInt = 8
    mel_prior: bool = False


class SourceFilterSettings(Settings):
    channels: PositiveInt = 256
    layers: PositiveInt = 4
    pitch_channels: PositiveInt = 128
    pitch_layers: PositiveInt = 3


class MelGanSettings(Settings):
    channels: PositiveInt = 512
    upsample_rates: Rates = [8, 8, 2, 2]
    dilations: list[PositiveInt] = [1, 3, 9]
    multi_band: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels < 2 ** len(self.upsample_rates):
            raise ValueError("channels is too small to be halved at each of upsample_rates")
        return self


class ParallelWaveGanSettings(Settings):
    channels: PositiveInt = 64
    upsample_rates: Rates = [4, 4, 4, 4]
    layers: PositiveInt = 30
    layers_per_cycle: Annotated[int, Field(ge=1, le=16)] = 10


class ScheduleSettings(Settings):
    """The noise variance of each diffusion step: linear from `first` to `last`, or `betas`."""

    steps: PositiveInt = 1000
    first: Beta = 1e-6
    last: Beta = 1e-2
    betas: Annotated[list[Beta], Field(min_length=1)] | None = None

    def variances(self) -> list[float]:
        rise = (self.last - self.first) / max(1, self.steps - 1)
        return self.betas or [self.first + rise * step for step in range(self.steps)]


class WaveGradSettings(Settings):
    channels: PositiveInt = 768
    upsample_rates: Rates = [4, 4, 4, 2, 2]
    upsample_channels: list[PositiveInt] = [512, 512, 256, 128, 128]
    downsample_channels: list[Even] = [32, 128, 128, 256, 512]
    training_schedule: ScheduleSettings = ScheduleSettings()
    inference_schedule: ScheduleSettings = ScheduleSettings(steps=50, first=1e-4, last=0.05)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("upsample_channels", "downsample_channels"):
            if len(getattr(self, key)) != len(self.upsample_rates):
                raise ValueError(f"{key} needs one entry for each of upsample_rates")
        return self


class WaveRnnSettings(Settings):
    channels: PositiveInt = 512
    upsample_rates: Rates = [4, 8, 8]
    auxiliary_channels: Annotated[PositiveInt, Field(multiple_of=4)] = 128
    auxiliary_layers: NonNegativeInt = 10
    output: Literal["bits", "logistic_mixture", "gaussian"] = "logistic_mixture"
    bits: Annotated[int, Field(ge=2, le=12)] = 9
    mu_law: bool = True
    mixtures: PositiveInt = 10
    preemphasis: Fraction = 0.98
    fold_samples: PositiveInt = 11000
    fold_overlap: Annotated[int, Field(ge=2)] = 550


class VocoderSettings(Settings):
    """One section names the network, and holds its sizes."""

    source_filter: SourceFilterSettings | None = None
    vocos: VocosSettings | None = None
    hifigan: DecoderSettings | None = None
    melgan: MelGanSettings | None = None
    parallel_wavegan: ParallelWaveGanSettings | None = None
    wavegrad: WaveGradSettings | None = None
    wavernn: WaveRnnSettings | None = None

    @property
    def name(self) -> str:
        return next(name for name, sizes in self if sizes)

    @property
    def is_adversarial(self) -> bool:
        return not (self.wavegrad or self.wavernn)

    def check_hop(self, hop_length: int) -> None:
        if self.source_filter and hop_length % HOP_MULTIPLE:
            raise ValueError(f"audio.hop_length must be a multiple of {HOP_MULTIPLE}")
        if self.vocos or self.source_filter:
            return
        bands = 4 if self.melgan and self.melgan.multi_band else 1
        samples = bands * math.prod(getattr(self, self.name).upsample_rates)
        if samples != hop_length:
            raise ValueError(
                f"model.{self.name}.upsample_rates give {samples} samples a frame"
                f"{' in four bands' if bands > 1 else ''}, but audio.hop_length is {hop_length}"
            )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(sizes is not None for _, sizes in self) != 1:
            raise ValueError(f"give exactly one of the sections {', '.join(dict(self))}")
        return self


class VocoderDiscriminatorSettings(Settings):
    """Any kinds may be combined. An empty list or 0 leaves a kind out."""

    periods: list[PositiveInt] = [2, 3, 5, 7, 11]
    scales: NonNegativeInt = 3
    scale_design: Literal["hifigan", "melgan", "vits"] = "hifigan"
    resolutions: list[FftSize] = []
    dilated_layers: NonNegativeInt = 0
    windows: list[PositiveInt] = []
    channels: Annotated[PositiveInt, Field(multiple_of=64)] = 1024
    norm: Literal["weight", "spectral"] = "weight"

    @property
    def is_empty(self) -> bool:
        kinds = self.periods, self.scales, self.resolutions, self.dilated_layers, self.windows
        return not any(kinds)
