"""The sizes of the vocoders and of their discriminators. The defaults are the published ones."""

import math
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from models.source_filter.decoder import HOP_MULTIPLE
from models.vocoders.pqmf import BANDS
from utils.settings import MAX_SIZE, Amount, Count, CountOrZero, Fraction, Settings, Size


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("a kernel size must be odd")
    return size


Kernel = Annotated[Count, AfterValidator(_odd)]
Rates = Annotated[list[Count], Field(min_length=1)]
FftSize = Annotated[int, Field(ge=16, le=MAX_SIZE)]
Even = Annotated[Size, Field(multiple_of=2)]
Beta = Annotated[float, Field(gt=0, lt=1)]


class DecoderSettings(Settings):
    channels: Size = 256
    upsample_rates: list[Count] = [8, 8, 4]
    upsample_kernels: list[Size] = [16, 16, 8]
    resblock_type: Annotated[int, Field(ge=1, le=2)] = 2
    resblock_kernels: Annotated[list[Kernel], Field(min_length=1)] = [3, 5, 7]
    resblock_dilations: list[list[Size]] = [[1, 2], [2, 6], [3, 12]]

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
    channels: Size = 512
    inner_channels: Size = 1536
    layers: Count = 8
    mel_prior: bool = False


class SourceFilterSettings(Settings):
    channels: Size = 256
    layers: Count = 4
    pitch_channels: Size = 128
    pitch_layers: Count = 3


class MelGanSettings(Settings):
    channels: Size = 512
    upsample_rates: Rates = [8, 8, 2, 2]
    dilations: list[Size] = [1, 3, 9]
    multi_band: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels < 2 ** len(self.upsample_rates):
            raise ValueError("channels is too small to be halved at each of upsample_rates")
        return self


class ParallelWaveGanSettings(Settings):
    channels: Size = 64
    upsample_rates: Rates = [4, 4, 4, 4]
    layers: Count = 30
    layers_per_cycle: Annotated[int, Field(ge=1, le=16)] = 10


class ScheduleSettings(Settings):
    """The noise variance of each diffusion step: linear from `first` to `last`, or `betas`."""

    steps: Size = 1000
    first: Beta = 1e-6
    last: Beta = 1e-2
    betas: Annotated[list[Beta], Field(min_length=1)] | None = None

    def variances(self) -> list[float]:
        rise = (self.last - self.first) / max(1, self.steps - 1)
        return self.betas or [self.first + rise * step for step in range(self.steps)]


class WaveGradSettings(Settings):
    envelope: bool = False
    channels: Size = 768
    upsample_rates: Rates = [4, 4, 4, 2, 2]
    upsample_channels: list[Size] = [512, 512, 256, 128, 128]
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
    envelope: bool = False
    multi_band: bool = False
    channels: Size = 512
    upsample_rates: Rates = [4, 8, 8]
    auxiliary_channels: Annotated[Size, Field(multiple_of=4)] = 128
    auxiliary_layers: CountOrZero = 10
    output: Literal["bits", "logistic_mixture", "gaussian"] = "logistic_mixture"
    bits: Annotated[int, Field(ge=2, le=12)] = 9
    mu_law: bool = True
    mixtures: Count = 10
    preemphasis: Fraction = 0.98
    fold_samples: Amount = 11000
    fold_overlap: Annotated[int, Field(ge=2, le=MAX_SIZE)] = 550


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

    @property
    def has_envelope(self) -> bool:
        """Whether the network draws only the residual of the mel's spectral envelope."""
        return any(sizes and sizes.envelope for sizes in (self.wavegrad, self.wavernn))

    def check_hop(self, hop_length: int) -> None:
        if self.source_filter and hop_length % HOP_MULTIPLE:
            raise ValueError(f"audio.hop_length must be a multiple of {HOP_MULTIPLE}")
        if self.vocos or self.source_filter:
            return
        sizes = getattr(self, self.name)
        bands = BANDS if getattr(sizes, "multi_band", False) else 1
        samples = bands * math.prod(sizes.upsample_rates)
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

    periods: list[Count] = [2, 3, 5, 7, 11]
    scales: Annotated[int, Field(ge=0, le=16)] = 3
    scale_design: Literal["hifigan", "melgan", "vits"] = "hifigan"
    resolutions: list[FftSize] = []
    dilated_layers: CountOrZero = 0
    windows: list[Size] = []
    channels: Annotated[Size, Field(multiple_of=64)] = 1024
    norm: Literal["weight", "spectral"] = "weight"

    @property
    def is_empty(self) -> bool:
        kinds = self.periods, self.scales, self.resolutions, self.dilated_layers, self.windows
        return not any(kinds)
