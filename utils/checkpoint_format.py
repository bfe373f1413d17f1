"""A checkpoint on disk: a model folder, plus what training needs in order to continue."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import Tensor

from utils.errors import UserError
from utils.files import read_versioned_json
from utils.model_folder import WEIGHTS, ModelCard, read_card, read_notes
from utils.settings import Settings

FORMAT_VERSION = 1
STATE = "training.json"
# Holds `network/<name>/*` for networks beside the model, `optimizer/*` and `random/<rank>/*`; and
# where there are any, `unpackaged/*` (see `Packaging.unpackaged`), `total/*` and `tracked/*`.
TENSORS = "training.safetensors"


class TrainingState(Settings):
    """The content of `training.json`."""

    format_version: int = FORMAT_VERSION
    position: dict[str, int]
    processes: int
    scaler: dict[str, Any] | None
    plan: str  # a digest of all that decides the order of the batches
    config: dict[str, Any]
    clips: list[str]  # a digest of each clip of train_data


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    card: ModelCard
    state: TrainingState


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read the small files, and check that the large ones are whole."""
    if not (folder / STATE).is_file():
        raise UserError(f"{folder} has no {STATE}, so it is not one of a run's checkpoints/step_N.")
    try:
        state = TrainingState.model_validate(read_versioned_json(folder / STATE, FORMAT_VERSION))
    except ValidationError as invalid:
        raise UserError(f"{folder / STATE} is damaged: {invalid.errors()[0]['msg']}.") from None
    for name in (WEIGHTS, TENSORS):
        read_notes(folder / name)
    return Checkpoint(folder, read_card(folder), state)


def checkpoint_folders(run_folder: Path, kind: str = "checkpoints") -> list[Path]:
    """A run's checkpoints, or its kept `models`, oldest first."""
    folders = run_folder.glob(f"{kind}/step_*")
    return sorted((path for path in folders if re.fullmatch(r"step_\d+", path.name)), key=step_of)


def step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step_"))


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names begin with `prefix`, under the rest of their names."""
    names = (name for name in tensors if name.startswith(prefix))
    return {name.removeprefix(prefix): tensors[name] for name in names}
