"""The config keys for audio, text and corpora, and their types. See docs/reference.md."""

import codecs
import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from utils.dictionaries import read_dictionary
from utils.errors import UserError
from utils.private_paths import with_home

HUB = "hf://"
AUTO = "auto"  # stands for a pretrained model that the script chooses
DEMO = "demo"  # stands for the built-in corpus
NEWEST_READING = 1
_MAX_FILE_NAME = 255


def _user_path(path: Path) -> Path:
    if any(ord(character) < 32 for character in str(path)):
        raise ValueError("a backslash inside double quotes is an escape; use single quotes")
    if any(len(name) > _MAX_FILE_NAME for name in path.parts):
        raise ValueError(f"a file's name may have at most {_MAX_FILE_NAME} characters")
    if with_home(str(path)).startswith("~") and not os.path.exists(path):
        raise ValueError("there is no such user; your own home folder is ~/")
    return Path(with_home(str(path)))


def _model_source(source: str | Path) -> str | Path:
    """A hub address stays text, since a path would lose one of its two slashes."""
    return source if str(source).startswith(HUB) else _user_path(Path(source))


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


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


UserPath = Annotated[Path, AfterValidator(_user_path)]
ModelSource = Annotated[str | Path, AfterValidator(_model_source)]
Corpora = Annotated[list[UserPath], BeforeValidator(as_list), Field(min_length=1)]
Column = Literal[
    "audio",
    "text",
    "normalised",
    "speaker",
    "language",
    "style",
    "start",
    "end",
    "duration",
    "skip",
]
LeftOut = Literal["other_voices", "cut_off"]
Names = Annotated[list[str], BeforeValidator(as_list)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
# Every number that sets a cost has a bound far above any in use, so a slip is refused at once.
MAX_COUNT, MAX_SIZE, MAX_FACTOR = 1024, 2**16, 1e12
Count = Annotated[int, Field(gt=0, le=MAX_COUNT)]  # of layers, heads and the like
CountOrZero = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Size = Annotated[int, Field(gt=0, le=MAX_SIZE)]  # of a layer, a window or a batch
Amount = Annotated[int, Field(gt=0, le=1_000_000)]  # of sentences, samples or preparatory steps
Factor = Annotated[float, Field(ge=0, le=MAX_FACTOR)]  # on a loss or a score
# `^ _ a _ b _ $`, `_ a _ b _`, `_ _ _ a _ b _ _ _` and `a b`, where `_` is id 0.
TokenLayout = Literal["piper", "blanks", "framed", "plain"]
Phonemizer = Literal["espeak", "characters", "letters", "written", "none", "multilingual"]
MelConvention = Literal["vits", "hifigan", "speecht5"]  # see utils/spectrograms.py
# The multilingual front end's languages in the order of their ids, each with its first tone's id.
FIRST_TONES = {"zh": 0, "ja": 6, "en": 8}
TONES = 12
Score = Literal[
    "word_error",
    "character_error",
    "similarity",
    "mel_cepstral_distortion",
    "pitch_error",
    "stoi",
    "pesq",
    "mel_distance",
    "mos",
    "enjoyment",
    "real_time_factor",
]
HIGHER_IS_BETTER = ("similarity", "stoi", "pesq", "mos", "enjoyment")
TEXT_SCORES = ("word_error", "character_error")  # which need a transcript
COPY_SCORES = ("stoi", "pesq", "mel_distance")  # which need audio that keeps the recording's timing


class Settings(BaseModel):
    """A section of a config. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _fit_a_machine_word(cls, value: object) -> object:
        """For keys without a bound of their own, such as steps, where a huge value means never."""
        if isinstance(value, int) and abs(value) >= 2**63:
            raise ValueError("this is too large to count to")
        return value


class AudioSettings(Settings):
    sample_rate: Annotated[int, Field(ge=4000, le=192000)] = 22050
    n_fft: Size = 1024
    win_length: Size = 1024
    hop_length: Size = 256
    n_mels: Count = 80
    f_min: NonNegativeFloat = 0.0
    f_max: PositiveFloat | None = None
    mel_convention: MelConvention = "vits"

    @property
    def bins(self) -> int:
        return self.n_fft // 2 + 1

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.hop_length

    @property
    def top_frequency(self) -> float:
        return self.f_max or self.sample_rate / 2

    def full_band(self) -> Self:
        """Mels for comparing two signals. A vocoder must also get right what its input omits."""
        return self.model_copy(update={"f_min": 0.0, "f_max": None, "mel_convention": "vits"})

    def differences(self, other: Self) -> list[str]:
        """Each key in which two mel definitions differ, with this one's value first."""
        first = self.model_dump() | {"f_max": self.top_frequency}
        second = other.model_dump() | {"f_max": other.top_frequency}
        differing = (key for key in first if first[key] != second[key])
        return [f"audio.{key} ({first[key]} and {second[key]})" for key in differing]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.hop_length <= self.win_length <= self.n_fft:
            raise ValueError("hop_length, win_length and n_fft must rise in that order")
        if not self.f_min < self.top_frequency <= self.sample_rate / 2:
            raise ValueError("f_max must lie above f_min, and at most at half of sample_rate")
        return self


USUAL_MELS = AudioSettings(f_max=8000, mel_convention="hifigan")  # of vocoders and acoustic models


class InheritedSettings(Settings):
    """A section whose null keys take the pretrained model's values, or else the defaults."""

    @model_validator(mode="before")
    @classmethod
    def _leave_nulls_unset(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        nulls = {key for key in cls.model_fields if values.get(key) is None}
        return {key: value for key, value in values.items() if key not in nulls}

    def over(self, inherited: Self) -> Self:
        """`inherited`, with the keys that are set here in its place. Only those count as set."""
        values = dict(inherited) | self.model_dump(exclude_unset=True)
        return self.model_construct(set(self.model_fields_set), **values)


class TextSettings(InheritedSettings):
    phonemizer: Phonemizer = "espeak"
    language: str = "en-us"
    # The country of `language`, which decides how dates are read and how an export is listed.
    region: Annotated[str, Field(pattern="^[A-Z]{2}$")] | None = None
    other_languages: Names = []
    dictionary: dict[str, str] = {}
    merge_n: bool = False
    piper_spelling: bool = True
    raw_tones: Names = []
    # The version of the rules in data/text/reading. At 0, the phonemiser gets the text as written.
    reading: Annotated[int, Field(ge=0, le=NEWEST_READING)] = NEWEST_READING

    @property
    def languages(self) -> list[str]:
        """The languages that a row may choose, in the order of their ids."""
        if self.phonemizer == "multilingual":
            return list(FIRST_TONES)
        return list(dict.fromkeys([self.language, *self.other_languages]))

    def region_of(self, language: str) -> str | None:
        return self.region if language == self.language else None


def _with_dictionary_read(text: object) -> object:
    """A config may name a file of entries. The model then stores the entries themselves."""
    if isinstance(text, dict) and isinstance(text.get("dictionary"), str):
        path = _user_path(Path(text["dictionary"]))
        if not path.exists():
            raise UserError(
                f"text.dictionary: {path} does not exist. Null keeps the entries that a run or a "
                "pretrained model has stored."
            )
        return text | {"dictionary": read_dictionary(path)}
    return text


class SynthesisSettings(InheritedSettings):
    """How a model speaks unless it is told otherwise."""

    speed: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    noise: Annotated[float, Field(ge=0, le=10)] = 0.667
    duration_noise: Annotated[float, Field(ge=0, le=10)] = 0.8
    sdp_ratio: Annotated[float, Field(ge=0, le=1)] = 0.2


class SamplingSettings(Settings):
    """How a speech language model draws its tokens unless it is told otherwise."""

    temperature: Annotated[float, Field(ge=0, le=10)] = 0.8
    top_k: PositiveInt | None = 50
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    repetition_penalty: Annotated[float, Field(ge=1, le=10)] = 1.0
    max_seconds: Annotated[float, Field(gt=0, le=600)] | None = None
    max_characters: Annotated[int, Field(ge=10)] | None = None


class DatasetSettings(Settings):
    columns: Annotated[list[Column], AfterValidator(_usable_columns)] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    sub_folders: Literal["speakers", "styles"] = "speakers"
    max_seconds: Annotated[float, Field(gt=0, le=600)] = 30.0
    trim_silence: bool = False
    loudness: Annotated[float, Field(ge=-60, le=-5)] | None = None
    leave_out: Annotated[list[LeftOut], BeforeValidator(as_list)] = ["other_voices", "cut_off"]
    val_fraction: Fraction = 0.02
    val_max_clips: PositiveInt = 64
    group_by_length: bool = True
    fixed_shapes: bool | None = None
    loader_workers: Annotated[int, Field(ge=0, le=256)] | None = None
    cache_dir: UserPath | None = None


class CorpusSettings(Settings):
    """The sections that decide what a corpus becomes."""

    audio: AudioSettings = AudioSettings()
    text: Annotated[TextSettings, BeforeValidator(_with_dictionary_read)] = TextSettings()
    dataset_params: DatasetSettings = DatasetSettings()
