"""The config keys that mean the same in every recipe. docs/configuration.md describes them."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)


def _user_path(path: Path) -> Path:
    if any(ord(character) < 32 for character in str(path)):
        raise ValueError("a backslash inside double quotes is an escape; use single quotes")
    return path.expanduser()


def _known_encoding(name: str) -> str:
    try:
        b" ".decode(name, "ignore")
    except LookupError:
        raise ValueError("not an encoding that Python knows, such as cp1252 or gbk") from None
    return codecs.lookup(name).name


def _usable_columns(columns: list[str]) -> list[str]:
    fields = [column for column in columns if column != "skip"]
    if len(set(fields)) < len(fields) or not {"audio", "text"} <= set(fields):
        raise ValueError("name audio and text, and no field twice")
    return columns


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


UserPath = Annotated[Path, AfterValidator(_user_path)]
Corpora = Annotated[list[UserPath], BeforeValidator(_as_list), Field(min_length=1)]
Column = Literal["audio", "text", "normalised", "speaker", "language", "style", "skip"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """A section of a config. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class AudioSettings(Settings):
    sample_rate: Annotated[int, Field(ge=4000, le=192000)] = 22050
    n_fft: PositiveInt = 1024
    win_length: PositiveInt = 1024
    hop_length: PositiveInt = 256
    n_mels: PositiveInt = 80
    f_min: NonNegativeFloat = 0.0
    f_max: PositiveFloat | None = None

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.hop_length <= self.win_length <= self.n_fft:
            raise ValueError("hop_length, win_length and n_fft must rise in that order")
        if not self.f_min < (self.f_max or self.sample_rate / 2) <= self.sample_rate / 2:
            raise ValueError("f_max must lie above f_min, and at most at half of sample_rate")
        return self


class TextSettings(Settings):
    phonemizer: Literal["espeak", "characters", "none"] = "espeak"
    language: str = "en-us"


class DatasetSettings(Settings):
    columns: Annotated[list[Column], AfterValidator(_usable_columns)] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    max_seconds: Annotated[float, Field(gt=0, le=600)] = 30.0
    trim_silence: bool = False
    loudness: Annotated[float, Field(ge=-60, le=-5)] | None = None
    val_fraction: Fraction = 0.02
    val_max_clips: PositiveInt = 64
    group_by_length: bool = True
    loader_workers: NonNegativeInt | None = None
    cache_dir: UserPath | None = None


class OptimizerSettings(Settings):
    lr: PositiveFloat = 2e-4
    betas: tuple[Fraction, Fraction] = (0.8, 0.99)
    eps: PositiveFloat = 1e-9
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat | None = None
    warmup_steps: NonNegativeInt = 0
    epoch_decay: Annotated[float, Field(gt=0, le=1)] = 0.999875


class CorpusSettings(Settings):
    """The sections that decide what a corpus becomes."""

    audio: AudioSettings = AudioSettings()
    text: TextSettings = TextSettings()
    dataset_params: DatasetSettings = DatasetSettings()


class RunSettings(CorpusSettings):
    """The base of every recipe."""

    train_data: Corpora
    val_data: Corpora | None = None
    log_dir: UserPath | None = None
    resume_from: UserPath | None = None
    pretrained_model: UserPath | None = None
    load_only_params: bool = True

    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None

    batch_size: PositiveInt | None = None
    batch_seconds: PositiveFloat | None = None
    gradient_accumulation_steps: PositiveInt = 1
    max_bad_steps: PositiveInt = 5

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1234
    log_every: PositiveInt = 5
    validate_every: PositiveInt = 500
    save_every: PositiveInt = 500
    keep_checkpoints: PositiveInt = 3
    validation_samples: NonNegativeInt = 2

    @model_validator(mode="after")
    def _check_batches(self) -> Self:
        if self.batch_size is None and self.batch_seconds is None:
            raise ValueError("set batch_size or batch_seconds")
        return self
