"""The config keys that every training recipe has. docs/reference.md describes them."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from utils.errors import UserError
from utils.settings import (
    DEMO,
    Corpora,
    CorpusSettings,
    Fraction,
    ModelSource,
    Names,
    Score,
    Settings,
    Size,
    SynthesisSettings,
    UserPath,
    as_list,
)


def _repo_id(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise ValueError("write it as owner/name")
    return name


def _seconds_or_auto(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:  # which would hold one complaint for each of the two
        raise ValueError("write a number above 0 and up to 100,000, or auto") from None


Seconds = Annotated[float, Field(gt=0, le=100_000)]
BatchSeconds = Annotated[Seconds | Literal["auto"], WrapValidator(_seconds_or_auto)]
Tracker = Literal["wandb", "aim", "clearml", "comet_ml", "dvclive", "mlflow", "swanlab", "trackio"]


class PartSettings(Settings):
    """How one part of a network trains, where that differs from the rest."""

    start_step: NonNegativeInt | None = 0  # None is never
    lr_scale: Annotated[float, Field(gt=0, le=1_000_000)] = 1.0


class OptimizerSettings(Settings):
    method: Literal["adamw", "muon"] = "adamw"
    lr: Annotated[float, Field(gt=0, le=1000)] = 2e-4
    betas: tuple[Fraction, Fraction] = (0.8, 0.99)
    eps: Annotated[float, Field(gt=0, le=1000)] = 1e-9
    weight_decay: Annotated[float, Field(ge=0, le=1000)] = 0.01
    max_grad_norm: PositiveFloat | None = None
    warmup_steps: NonNegativeInt = 0
    epoch_decay: Annotated[float, Field(gt=0, le=1)] = 0.999875
    decay_start: NonNegativeInt = 0
    decay_steps: NonNegativeInt = 0
    decay_to: Annotated[float, Field(gt=0, le=1)] = 1.0
    start_step: NonNegativeInt = 0
    parts: dict[str, PartSettings] = {}
    freeze: Names = []

    @property
    def starts_late(self) -> bool:
        return bool(self.start_step) or any(part.start_step for part in self.parts.values())

    @property
    def freezes(self) -> bool:
        return bool(self.freeze) or any(part.start_step != 0 for part in self.parts.values())


class OneCycleSettings(OptimizerSettings):
    """A one-cycle schedule, which rises to `lr` over the share `pct_start` of its steps."""

    cycle_steps: PositiveInt = 600
    pct_start: Fraction = 0.05


class DroppingSettings(OptimizerSettings):
    """The Transformer's inverse square root schedule, and drops of the rate at given steps."""

    inverse_sqrt: bool = False
    drop_steps: Annotated[list[PositiveInt], BeforeValidator(as_list)] = []
    drop_to: Annotated[float, Field(gt=0, le=1)] = 0.3


class CosineSettings(OptimizerSettings):
    """The learning rate decays along half a cosine, and not along a line."""


class ScoringSettings(Settings):
    scores: Annotated[list[Score], BeforeValidator(as_list)] = []
    clips: PositiveInt = 16
    recogniser: str | None = None


class BackupSettings(Settings):
    private: bool = True
    corpus: bool = False


class RunSettings(CorpusSettings):
    """The base of every recipe. Its class variables say what is particular to a model family."""

    kind: ClassVar[str]  # of the model, as its card names it
    can_shard: ClassVar[bool] = False  # whether the script is written for FSDP and DeepSpeed too
    can_compile: ClassVar[bool] = True
    learns_a_voice: ClassVar[bool] = True  # so that `dataset_params.leave_out` applies
    # The sections that give the networks their sizes. A pretrained model brings its own.
    size_sections: ClassVar[tuple[str, ...]] = ("audio", "model")
    # Further keys that must not change during a run, since its weights depend on them.
    fixed_keys: ClassVar[tuple[str, ...]] = ()
    # Keys that may change freely during a run, since no weight depends on them.
    free_keys: ClassVar[tuple[str, ...]] = ()
    # Keys whose change gives the same weights another validation loss.
    validation_keys: ClassVar[tuple[str, ...]] = ()

    train_data: Corpora
    val_data: Corpora | None = None
    log_dir: UserPath | None = None
    resume_from: UserPath | None = None
    pretrained_model: ModelSource | None = None
    load_only_params: bool = True

    epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None

    batch_size: Size | None = None
    batch_seconds: BatchSeconds | None = None
    gradient_accumulation_steps: Annotated[int, Field(gt=0, le=4096)] = 1
    max_bad_steps: PositiveInt = 5

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1234
    log_every: PositiveInt = 5
    validate_every: PositiveInt | None = 500
    save_every: PositiveInt = 500
    keep_checkpoints: PositiveInt = 3
    keep_models: bool = False
    validation_samples: NonNegativeInt = 2
    progress_bar: bool = True
    trackers: Annotated[list[Tracker], BeforeValidator(as_list)] = []
    repo_id: Annotated[str, AfterValidator(_repo_id)] | None = None
    backup: BackupSettings = BackupSettings()

    scoring: ScoringSettings = ScoringSettings()
    best_by: Literal["loss", Score] = "loss"
    patience: PositiveInt | None = None
    synthesis: SynthesisSettings = SynthesisSettings()

    @property
    def scores(self) -> list[Score]:
        """The scores that validation computes."""
        if self.best_by == "loss":
            return self.scoring.scores
        return [*self.scoring.scores, self.best_by]

    @property
    def cpu_kernels(self) -> int | None:
        """How many compiled kernels a CPU should keep, if not all. Batches have ever new shapes."""
        return 32

    def optimizer_of(self, network: str) -> OptimizerSettings:
        """The section `<network>_optimizer_params`; the generator's is `optimizer_params`."""
        key = "optimizer_params" if network == "generator" else f"{network}_optimizer_params"
        settings: OptimizerSettings | None = getattr(self, key, None)
        if settings is None:
            raise UserError(
                f"The network '{network}' has no optimiser settings. Add this to the script's "
                f"Recipe:\n  {key}: OptimizerSettings = OptimizerSettings()"
            )
        return settings

    @model_validator(mode="before")
    @classmethod
    def _limit_only_the_demo(cls, values: object) -> object:
        """`max_minutes: {demo: 2}` is two minutes on the demo corpus, and no limit on any other."""
        if not isinstance(values, dict):
            return values
        limit = values.get("max_minutes")
        if not isinstance(limit, dict) or limit.keys() != {DEMO}:
            return values
        is_demo = values.get("train_data") in (DEMO, [DEMO])
        return values | {"max_minutes": limit[DEMO] if is_demo else None}

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        if self.batch_size is None and self.batch_seconds is None:
            raise ValueError("set batch_size or batch_seconds")
        if self.validate_every is None and (self.patience or self.scores):
            raise ValueError("patience, best_by and scoring need validation: set validate_every")
        return self
