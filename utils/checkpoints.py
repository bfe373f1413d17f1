"""Saves a run, and puts it back exactly as it was."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

from utils.checkpoint_format import (
    STATE,
    TENSORS,
    Checkpoint,
    TrainingState,
    checkpoint_folders,
    read_checkpoint,
    step_of,
)
from utils.console import logger
from utils.errors import UserError
from utils.files import PARTIAL, remove, write_text, written_aside
from utils.model_folder import (
    WEIGHTS,
    ModelCard,
    find_model_folder,
    load_weights,
    read_notes,
    read_tensors,
    write_model,
    write_model_files,
    write_tensors,
)
from utils.optimizers import Optimizers
from utils.processes import from_all
from utils.run_folder import Run
from utils.steps import Position, Steps


class Checkpoints:
    """The first of the optimisers' networks is the model; the others exist only to train it.

    `clips` identifies the corpus, with one digest for each clip.
    """

    def __init__(
        self,
        run: Run,
        card: ModelCard,
        optimizers: Optimizers,
        steps: Steps[Any],
        clips: Sequence[str],
    ) -> None:
        self._run, self._card, self._optimizers, self._steps = run, card, optimizers, steps
        self._clips = list(clips)
        (_, self._model), *others = optimizers.networks.items()
        self._others = dict(others)
        self._accelerator = run.accelerator

    def restore(self) -> None:
        """Continue from the run's checkpoint, or start from `pretrained_model`, or do neither."""
        run = self._run
        if run.checkpoint:
            self._resume(run.checkpoint)
        elif run.config.pretrained_model:
            self._start_from(find_model_folder(run.config.pretrained_model))
        # This also waits until every process has read what it needs, before anything moves.
        views = from_all((self._steps.position, self._steps.plan.digest()))
        if any(view != views[0] for view in views):
            raise UserError(
                f"The machines see different checkpoints in {run.folder}, or different clips. "
                "Put log_dir and train_data on a disk that they share."
            )
        if self._accelerator.is_main_process:
            self._set_aside_later_work()
            resolved = run.config.model_dump(mode="json") | {"log_dir": str(run.folder)}
            text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True)
            write_text(run.folder / "config.yml", text)

    def save(self) -> None:
        """Write `model/` and this step's checkpoint, and only then prune. Call on every process."""
        random_states = from_all(_random_state(self._accelerator.device))
        if not self._accelerator.is_main_process:
            return
        run, step = self._run, self._steps.number
        # This comes first, so that a run with its last checkpoint always has its last model.
        write_model(run.folder / "model", self._card, self._model, step=step)
        target = run.folder / "checkpoints" / f"step_{step}"
        if target.exists():  # every update since it was written was skipped
            return
        tensors = _prefixed("optimizer/", self._optimizers.state())
        for name, network in self._others.items():
            tensors |= _prefixed(f"network/{name}/", network.state_dict())
        for rank, state in enumerate(random_states):
            tensors |= _prefixed(f"random/{rank}/", state)
        with written_aside(target) as aside:
            write_model_files(aside, self._card, self._model, step=step)
            write_tensors(aside / TENSORS, tensors)
            (aside / STATE).write_text(self._state().model_dump_json(), encoding="utf-8")
        logger.debug(f"Saved {target}")
        for old in checkpoint_folders(run.folder)[: -run.config.keep_checkpoints]:
            # Renamed first, so that a kill cannot leave half a checkpoint under its name.
            remove(old.rename(old.with_name(f".{old.name}{PARTIAL}")))

    def keep_if_best(self, loss: float) -> None:
        """Write `best/` if `loss` is below the one recorded with its weights."""
        if not self._accelerator.is_main_process or self._steps.number == 0:
            return
        folder = self._run.folder / "best"
        if loss < _notes(folder).get("loss", float("inf")):
            write_model(folder, self._card, self._model, step=self._steps.number, loss=loss)

    def _state(self) -> TrainingState:
        scaler = self._accelerator.scaler
        return TrainingState(
            position=asdict(self._steps.position),
            processes=self._accelerator.num_processes,
            scaler=None if scaler is None else scaler.state_dict(),
            plan=self._steps.plan.digest(),
            config=self._run.config.model_dump(mode="json"),
            clips=self._clips,
        )

    def _resume(self, checkpoint: Checkpoint) -> None:
        state, accelerator = checkpoint.state, self._accelerator
        tensors = self._load(checkpoint.folder, with_optimizers=True)
        position = self._steps.position = Position(**state.position)
        logger.info(f"Resuming from {checkpoint.folder}")
        if state.plan != self._steps.plan.digest() and position.in_epoch:
            logger.info("The clips or their batching changed, so the current epoch starts again.")
            position.in_epoch = 0
        if state.scaler and accelerator.scaler is not None:
            accelerator.scaler.load_state_dict(state.scaler)
        if state.processes == accelerator.num_processes:
            own = _section(f"random/{accelerator.process_index}/", tensors)
            _set_random_state(own, accelerator.device)
        else:
            logger.info(f"The checkpoint had {state.processes} processes; the noise is reseeded.")
            torch.manual_seed(
                hash((self._run.config.seed, position.step, accelerator.process_index))
            )

    def _start_from(self, folder: Path) -> None:
        with_optimizers = not self._run.config.load_only_params
        if folder.name == "model" and (checkpoints := checkpoint_folders(folder.parent)):
            folder = checkpoints[-1]  # the same run's, with the other networks too
        if with_optimizers or (folder / STATE).exists():
            self._load(read_checkpoint(folder).folder, with_optimizers)
            loaded = "all networks" + (" and their optimisers" if with_optimizers else "")
        else:
            load_weights(self._model, read_tensors(folder / WEIGHTS), folder)
            loaded = "the model" + "".join(f"; the {name} is new" for name in self._others)
        logger.info(f"Starting from {folder}: loaded {loaded}.")

    def _load(self, folder: Path, with_optimizers: bool) -> dict[str, Tensor]:
        tensors = read_tensors(folder / TENSORS)
        load_weights(self._model, read_tensors(folder / WEIGHTS), folder)
        for name, network in self._others.items():
            load_weights(network, _section(f"network/{name}/", tensors), folder)
        if with_optimizers:
            self._optimizers.load_state(_section("optimizer/", tensors))
        return tensors

    def _set_aside_later_work(self) -> None:
        """Move away what lies past the current step, so that the run cannot overwrite it."""
        folder, step = self._run.folder, self._steps.number
        later = [path for path in checkpoint_folders(folder) if step_of(path) > step]
        models = [folder / name for name in ("model", "best")]
        # Models that are ahead only because of a kill are rewritten when training passes them.
        if not later and self._run.checkpoint and not self._run.config.resume_from:
            return
        later += [path for path in models if _notes(path).get("step", 0) > step]
        if not later:
            return
        shelf = folder / "set_aside" / time.strftime("%Y%m%d-%H%M%S")
        shelf.mkdir(parents=True, exist_ok=True)
        for path in later:
            path.rename(shelf / path.name)
        if (folder / "metrics.jsonl").exists():
            shutil.copy(folder / "metrics.jsonl", shelf)
        if self._run.checkpoint:
            write_model(folder / "model", self._card, self._model, step=step)
        logger.warning(f"Moved {', '.join(path.name for path in later)} to {shelf}.")


def _notes(model_folder: Path) -> dict[str, float]:
    try:
        return read_notes(model_folder / WEIGHTS)
    except UserError:  # absent or damaged: either way, it is to be written anew
        return {}


def _prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _random_state(device: torch.device) -> dict[str, Tensor]:
    state = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def _set_random_state(state: Mapping[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"].clone())
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type].clone(), device)
