"""The `model` and `lora` sections of a speech language model's recipe."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from utils.config import flatten
from utils.settings import Count, Factor, Fraction, Names, Settings, Size, UserPath
from utils.sizes import check_transformers_sizes

MEL_CODEC, SOURCE_FILTER_CODEC = "mel", "source_filter"


def _without_nulls(sizes: dict[str, Any]) -> dict[str, Any]:
    """Null removes a size that the recipe sets, so that `--set` can choose another architecture."""
    return {
        key: _without_nulls(size) if isinstance(size, dict) else size
        for key, size in sizes.items()
        if size is not None
    }


def _checked(sizes: dict[str, Any]) -> dict[str, Any]:
    for key, size in flatten(sizes).items():
        if isinstance(size, float) and not math.isfinite(size):
            raise ValueError(f"{key} is {size}, and must be finite")
    check_transformers_sizes(sizes)
    return sizes


class CodecSettings(Settings):
    name: str = MEL_CODEC
    script: UserPath | None = None  # a file in which `name` is a subclass of `Codec`
    codebooks: Count = 3
    # These two apply only to the codecs that are fitted. A pretrained codec has its own.
    codebook_size: Annotated[int, Field(ge=2, le=65536)] = 512
    stacked_frames: Annotated[int, Field(ge=1, le=16)] = 2
    # And these two only to the source-filter codec.
    decoder_channels: Annotated[int, Field(ge=1, le=2048)] = 192
    decoder_steps: Annotated[int, Field(ge=1, le=1_000_000)] = 2000

    @model_validator(mode="after")
    def _check_codebooks(self) -> Self:
        if self.name == SOURCE_FILTER_CODEC and self.codebooks < 2:
            raise ValueError(f"{self.name} needs 2 codebooks or more, since one holds the pitch")
        return self


class SpeechLmSettings(Settings):
    architecture: str | None = None
    sizes: Annotated[dict[str, Any], AfterValidator(_without_nulls), AfterValidator(_checked)] = {}
    codec: CodecSettings = CodecSettings()
    interleaved: bool = False  # whether each phone's cue and duration stand before its frames


class LoraSettings(Settings):
    rank: Size | None = None  # None trains the whole model
    alpha: Annotated[Factor, Field(gt=0)] = 32.0
    dropout: Fraction = 0.0
    targets: Names = []  # empty means every linear layer but the head
