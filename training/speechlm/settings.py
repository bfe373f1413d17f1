"""The keys of a speech language model's recipe, beside those of any run."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from models.speechlm.settings import SOURCE_FILTER_CODEC, LoraSettings, SpeechLmSettings
from training.settings import TextRunSettings
from utils.errors import some_of, suggestion
from utils.names import corpus_name
from utils.run.settings import CosineSettings
from utils.settings import (
    USUAL_MELS,
    Amount,
    AudioSettings,
    ModelSource,
    Names,
    SamplingSettings,
    Settings,
)


class SourceSettings(Settings):
    kind: Literal["transcribed", "untranscribed", "text"] = "transcribed"
    weight: Annotated[PositiveFloat, Field(le=1000)] = 1.0


class SpeechLmRunSettings(TextRunSettings):
    kind = "speechlm"
    can_shard = True
    fixed_keys = ("lora.",)
    free_keys = (
        *("sampling.", "vocoder", "phrases"),
        "model.codec.script",  # a free key is never inherited, so no model can name code to run
        *("attention", "gradient_checkpointing", "health_figures"),
    )

    audio: AudioSettings = USUAL_MELS
    model: SpeechLmSettings = SpeechLmSettings()
    lora: LoraSettings = LoraSettings()
    optimizer_params: CosineSettings = CosineSettings()
    sampling: SamplingSettings = SamplingSettings()
    sources: dict[str, SourceSettings] = {}
    adapt_codec: bool = False
    clip_variants: Annotated[int, Field(ge=0, le=100)] = 0
    aligner_steps: Annotated[Amount, Field(ge=10)] = 600
    max_row_tokens: Annotated[int, Field(ge=64, le=2**24)] = 4096
    pack: bool = True
    attention: Literal["rows", "sdpa", "eager"] | None = None
    gradient_checkpointing: bool = False
    vocoder: ModelSource | None = None
    phrases: Names = []

    def source(self, corpus: Path) -> SourceSettings:
        return self.sources.get(corpus_name(corpus), SourceSettings())

    @model_validator(mode="after")
    def _check_speechlm(self) -> Self:
        trained = [corpus_name(corpus) for corpus in self.train_data]
        held_out = [corpus_name(corpus) for corpus in self.val_data or []]
        for names in (trained, held_out):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"two sources are named '{twice[0]}'; rename a file or a folder")
        known = dict.fromkeys(trained + held_out)
        for name in self.sources:
            if name not in known:
                raise ValueError(
                    f"sources has '{name}', but the corpora are named {some_of(known)}."
                    f"{suggestion(name, known)}"
                )
        if self.backup.corpus and (self.sources or max(len(trained), len(held_out)) > 1):
            raise ValueError("backup.corpus keeps one transcribed corpus, and no other sources")
        if self.model.codec.name != SOURCE_FILTER_CODEC and (
            self.clip_variants or self.adapt_codec
        ):
            raise ValueError(
                f"only the codec {SOURCE_FILTER_CODEC} has these: set clip_variants to 0, and "
                "adapt_codec to false"
            )
        if self.lora.rank and not self.load_only_params:
            raise ValueError("lora has no use for its base's optimiser: set load_only_params")
        return self
