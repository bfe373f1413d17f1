"""The sizes of the VITS networks. The defaults are those of Piper's "medium" voices."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from models.vocoders.settings import DecoderSettings, FftSize, Kernel, SourceFilterSettings
from utils.settings import Count, Fraction, Settings, Size


class TextEncoderSettings(Settings):
    layers: Count = 6
    heads: Count = 2
    inner_channels: Size = 768
    kernel_size: Kernel = 3
    dropout: Fraction = 0.1
    speaker_layer: NonNegativeInt | None = None


def _without_nulls(bert_models: object) -> object:
    """Null switches off one language's BERT model, or all of them."""
    if not isinstance(bert_models, dict):
        return {} if bert_models is None else bert_models
    return {language: model for language, model in bert_models.items() if model is not None}


class InputSettings(Settings):
    """What the text encoder reads beside the symbols."""

    tones: bool = False
    languages: bool = False
    bert: Annotated[dict[str, str], BeforeValidator(_without_nulls)] = {}  # by language
    style: str | None = None  # the name of the style encoder


class QuickSettings(Settings):
    """The sizes of the quick voice. models/quick/ has its networks."""

    channels: Size = 192
    text_layers: Count = 2
    flow_layers: Count = 4
    decoder_channels: Size = 256
    decoder_layers: Count = 4
    dropout: Fraction = 0.2
    input_dropout: Fraction = 0.15
    flow_steps: Annotated[int, Field(ge=1, le=64)] = 8
    text_guidance: Annotated[float, Field(ge=0, le=4)] = 0.4
    max_contrast: Annotated[float, Field(ge=1, le=4)] = 1.6
    # How many symbols the base voice knows; 0 without a base.
    base_symbols: Annotated[int, Field(ge=0, le=1_000_000)] = 0


class VitsSettings(Settings):
    """With `quick`, the model is a quick voice, and the other sizes are its base voice's."""

    quick: QuickSettings | None = None
    hidden_channels: Size = 192
    latent_channels: Annotated[Size, Field(multiple_of=2)] = 192
    speaker_channels: Size = 512
    lone_speaker_vector: bool = False
    posterior_layers: Count = 16
    posterior_input: Literal["linear", "mel"] = "linear"
    flow_type: Literal["wavenet", "transformer"] = "wavenet"
    flow_couplings: Count = 4
    flow_layers: Count = 4
    duration_predictor: Literal["stochastic", "deterministic", "both"] = "stochastic"
    duration_dropout: Fraction = 0.5
    inputs: InputSettings = InputSettings()
    text_encoder: TextEncoderSettings = TextEncoderSettings()
    decoder: DecoderSettings = DecoderSettings()
    source_filter: SourceFilterSettings | None = None  # a decoder that takes HiFi-GAN's place

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.quick and self.inputs != InputSettings():
            raise ValueError("a quick voice reads only symbols, so leave inputs out")
        if self.quick and self.source_filter:
            raise ValueError("a quick voice has its own decoder, so leave source_filter out")
        if self.hidden_channels % self.text_encoder.heads:
            raise ValueError("hidden_channels must be a multiple of text_encoder.heads")
        if (self.text_encoder.speaker_layer or 0) >= self.text_encoder.layers:
            raise ValueError("text_encoder.speaker_layer must be less than text_encoder.layers")
        return self


class DiscriminatorSettings(Settings):
    periods: list[Count] = [2, 3, 5, 7, 11]
    channels: Annotated[Size, Field(multiple_of=64)] = 1024
    norm: Literal["weight", "spectral"] = "weight"
    resolutions: list[FftSize] = []


class DurationDiscriminatorSettings(Settings):
    kind: Literal["conv", "lstm"] | None = None  # null trains without one
    dropout: Fraction = 0.1


class WavLmSettings(Settings):
    model: str | None = None  # null trains without one
    channels: Count = 64
