"""The aligners' sizes, and how readily they find a pause."""

from typing import Annotated, Literal

from pydantic import Field

from models.vocoders.settings import Kernel
from utils.settings import Count, Factor, Settings, Size


class PauseSettings(Settings):
    """Cost and bonus are in the units of the scores, which are natural logarithms."""

    min_frames: Count = 5
    sure_frames: Size = 25
    cost: Factor = 4.0
    bonus: Factor = 1.5


class DistanceSettings(Settings):
    """The distance attention. The defaults are the published ones, which learn slowly."""

    attention_channels: Size = 128
    temperature: Annotated[float, Field(gt=0, le=1000)] = 0.0005
    # A key that sees its neighbours can match their frames, and the boundaries then drift.
    text_kernel: Kernel = 3
    standardise: bool = False


class AlignerSettings(DistanceSettings):
    method: Literal["gaussian", "attention"] = "gaussian"
    pauses: PauseSettings = PauseSettings()
    cepstra: Count = 13
    text_channels: Size = 512
    states: Annotated[int, Field(ge=1, le=3)] = 1
