"""A checkpoint on disk: a model folder, plus what training needs in order to continue."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError, model_validator
from torch import Tensor

from utils.errors import NewerFormatError, UserError
from utils.files import read_versioned_json
from utils.model_folder import CODEC, WEIGHTS, ModelCard, read_card, read_notes
from utils.settings import Settings

FORMAT_VERSION = 2
STATE = "training.json"
# Holds `network/<name>/*` for networks beside the model, `optimizer/*` and `random/<rank>/*`; and
# where there are any, `unpackaged/*` (see `Packaging.unpackaged`), `total/*` and `tracked/*`.
TENSORS = "training.safetensors"


# "gone" has trained, and has left the corpus since.
Role = Literal["train", "held_out", "val_data", "gone"]


class ClipDigest(NamedTuple):
    """What a checkpoint keeps of a clip, in order to know it again."""

    name: str  # a digest of its id
    fingerprint: str  # of its sound; empty where that is not known
    content: str  # a digest of its pronunciation, speaker, length and loudness
    speaker: str
    role: Role

    @property
    def has_trained(self) -> bool:
        return self.role in ("train", "gone")


class TrainingState(Settings):
    """The content of `training.json`."""

    format_version: int = FORMAT_VERSION
    position: dict[str, int]
    processes: int
    scaler: dict[str, Any] | None
    plan: str  # a digest of all that decides the order of the batches
    config: dict[str, Any]
    clips: list[ClipDigest]
    old_digests: list[str] = []  # version 1 has these instead: of each clip's file name and length
    first_version: int  # of the format in which the run began
    folder: str | None = None  # the run folder, as config.yml names it
    validation_since: int = 0  # the step after which validations compare with the present ones
    checksums: dict[str, int] = {}  # CRC-32, by the name of each tensor file

    @model_validator(mode="before")
    @classmethod
    def _read_version_1(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("format_version") != 1:
            return values
        return values | {"clips": [], "old_digests": values.get("clips"), "first_version": 1}


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    card: ModelCard
    state: TrainingState


def read_state(folder: Path) -> TrainingState:
    if not (folder / STATE).is_file():
        raise UserError(f"{folder} has no {STATE}, so it is not one of a run's checkpoints/step_N.")
    try:
        return TrainingState.model_validate(read_versioned_json(folder / STATE, FORMAT_VERSION))
    except ValidationError as invalid:
        raise UserError(f"{folder / STATE} is damaged: {invalid.errors()[0]['msg']}.") from None


def newest_state(run_folder: Path) -> TrainingState | None:
    """The state of the run's newest checkpoint that has a readable one."""
    for folder in reversed(checkpoint_folders(run_folder)):
        try:
            return read_state(folder)
        except NewerFormatError:
            raise
        except UserError:
            continue
    return None


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read the small files, and check that the large ones are as they were written."""
    state = read_state(folder)
    for name in (WEIGHTS, TENSORS):
        read_notes(folder / name)
    found = checksums_of(folder) if state.checksums else {}
    for name, checksum in state.checksums.items():
        if found.get(name) != checksum:
            raise UserError(f"{folder / name} is damaged: its content is not what was saved.")
    return Checkpoint(folder, read_card(folder), state)


def checksums_of(folder: Path) -> dict[str, int]:
    """Of the tensor files that continuing reads. A bad disk or copy can leave zeros inside them."""
    checksums = {}
    for name in (WEIGHTS, TENSORS, CODEC):
        if (folder / name).is_file():
            checksums[name] = 0
            with (folder / name).open("rb") as file:
                while block := file.read(1 << 20):
                    checksums[name] = zlib.crc32(block, checksums[name])
    return checksums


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
