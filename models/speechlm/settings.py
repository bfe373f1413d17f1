"""The `model` and `lora` sections of a speech language model's recipe."""

from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from utils.settings import Fraction, Names, Settings

MEL_CODEC = "mel"


def _typed(value: Any) -> Any:
    """Parses text as numbers and booleans, `1e-5` included, since no schema types these values."""
    if isinstance(value, dict):
        return {key: _typed(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, str):
        return value
    for parse in (int, float):
        try:
            return parse(value)
        except ValueError:
            continue
    return yaml.constructor.SafeConstructor.bool_values.get(value.lower(), value)


class CodecSettings(Settings):
    name: str = MEL_CODEC
    codebooks: PositiveInt = 3
    # These two apply only to the mel codec. A pretrained codec has its own.
    codebook_size: Annotated[int, Field(ge=2, le=65536)] = 512
    stacked_frames: Annotated[int, Field(ge=1, le=16)] = 2


class SpeechLmSettings(Settings):
    architecture: str | None = None
    sizes: Annotated[dict[str, Any], AfterValidator(_typed)] = {}
    codec: CodecSettings = CodecSettings()


class LoraSettings(Settings):
    rank: PositiveInt | None = None  # None trains the whole model
    alpha: PositiveFloat = 32.0
    dropout: Fraction = 0.0
    targets: Names = []  # empty means every linear layer but the head
