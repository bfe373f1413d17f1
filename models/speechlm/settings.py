"""The `model` and `lora` sections of a speech language model's recipe."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from utils.settings import Fraction, Names, Settings

MEL_CODEC = "mel"


def _without_nulls(sizes: dict[str, Any]) -> dict[str, Any]:
    """Null removes a size that the recipe sets, so that `--set` can choose another architecture."""
    return {
        key: _without_nulls(size) if isinstance(size, dict) else size
        for key, size in sizes.items()
        if size is not None
    }


class CodecSettings(Settings):
    name: str = MEL_CODEC
    codebooks: PositiveInt = 3
    # These two apply only to the mel codec. A pretrained codec has its own.
    codebook_size: Annotated[int, Field(ge=2, le=65536)] = 512
    stacked_frames: Annotated[int, Field(ge=1, le=16)] = 2


class SpeechLmSettings(Settings):
    architecture: str | None = None
    sizes: Annotated[dict[str, Any], AfterValidator(_without_nulls)] = {}
    codec: CodecSettings = CodecSettings()


class LoraSettings(Settings):
    rank: PositiveInt | None = None  # None trains the whole model
    alpha: PositiveFloat = 32.0
    dropout: Fraction = 0.0
    targets: Names = []  # empty means every linear layer but the head
