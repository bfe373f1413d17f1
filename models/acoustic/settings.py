"""The sizes of the acoustic model and of its adapters. docs/reference.md describes them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from models.aligners.settings import DistanceSettings
from models.vocoders.settings import Kernel
from utils.settings import MAX_COUNT, MAX_SIZE, Count, CountOrZero, Fraction, Names, Settings, Size

BlockType = Literal[
    "transformer",
    "transformer_fs2",
    "conformer",
    "fastformer",
    "lstransformer",
    "reformer",
    "convnext",
]
Method = Literal[
    "bottleneck", "convolution", "mixture", "lora", "prefix", "tiny_attention", "hypernetwork"
]
Part = Literal["encoder", "predictors", "decoder"]


class StackSettings(Settings):
    layers: Count = 4
    inner_channels: Size = 1024
    kernel: Kernel = 9
    dropout: Fraction = 0.2


class AttentionSettings(Settings):
    heads: Count = 2
    window: Annotated[int, Field(ge=4, le=MAX_SIZE, multiple_of=4)] = 128
    summaries: Count = 32
    hashes: Count = 4


class PredictorSettings(Settings):
    channels: Size = 256
    dropout: Fraction = 0.5
    gradient_scale: Annotated[float, Field(ge=0, le=1)] = 0.1


class ProsodySettings(Settings):
    method: Literal["mixture", "reference"] | None = None
    channels: Annotated[int, Field(ge=8, le=MAX_SIZE, multiple_of=8)] = 256
    components: Count = 20
    style_tokens: Count = 32
    phone_channels: Size = 4
    blur: Fraction = 0.5
    dropout: Fraction = 0.2


class PostnetSettings(Settings):
    layers: CountOrZero = 5
    channels: Size = 512
    dropout: Fraction = 0.5


class AcousticSettings(Settings):
    block_type: BlockType = "transformer"
    channels: Size = 256
    attention: AttentionSettings = AttentionSettings()
    encoder: StackSettings = StackSettings()
    decoder: StackSettings = StackSettings(layers=6)
    learn_alignment: bool = True
    aligner: DistanceSettings = DistanceSettings()
    predictors: PredictorSettings = PredictorSettings()
    pitch: Literal["frame", "phoneme", "cwt"] = "cwt"
    energy: Literal["frame", "phoneme"] = "phoneme"
    harmonics: bool = True
    prosody: ProsodySettings = ProsodySettings()
    postnet: PostnetSettings = PostnetSettings()
    speaker_encoder: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.channels % (2 * self.attention.heads):
            raise ValueError("channels must be a multiple of twice attention.heads")
        return self


class AdapterSettings(Settings):
    method: Method | None = None
    parts: Annotated[list[Part], Field(min_length=1)] = ["encoder", "predictors", "decoder"]
    channels: Size = 16
    experts: Count = 4
    capacity: Annotated[float, Field(gt=0, le=MAX_COUNT)] = 1.0
    train_only: Names = []

    @property
    def is_used(self) -> bool:
        return self.method is not None or bool(self.train_only)
