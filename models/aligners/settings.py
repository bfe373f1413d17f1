"""The aligners' sizes, and how readily they find a pause."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from utils.settings import Settings


class PauseSettings(Settings):
    """Cost and bonus are in the units of the scores, which are natural logarithms."""

    min_frames: PositiveInt = 5
    sure_frames: PositiveInt = 25
    cost: NonNegativeFloat = 4.0
    bonus: NonNegativeFloat = 1.5


class AlignerSettings(Settings):
    method: Literal["gaussian", "attention"] = "gaussian"
    pauses: PauseSettings = PauseSettings()
    cepstra: PositiveInt = 13
    text_channels: PositiveInt = 512
    attention_channels: PositiveInt = 128
    temperature: PositiveFloat = 0.0005
