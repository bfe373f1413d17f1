"""Saves a run, and puts it back exactly as it was."""

import math
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain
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
    prefixed,
    section,
    step_of,
)
from utils.console import logger
from utils.errors import UserError
from utils.files import PARTIAL, remove, write_text, written_aside
from utils.model_folder import (
    WEIGHTS,
    ModelCard,
    load_weights,
    read_notes,
    read_tensors,
    write_tensors,
)
from utils.pretrained import Pretrained
from utils.run.folder import Run
from utils.run.hardware.processes import from_all, on_any
from utils.run.hardware.randomness import random_state, set_random_state
from utils.run.optimizers import Optimizers
from utils.run.packaging import Packaging
from utils.run.settings import RunSettings
from utils.run.steps import Position, Steps
from utils.settings import HIGHER_IS_BETTER


class Checkpoints:
    """The first of the optimisers' networks is the model; the others exist only to train it.

    `clips` identifies the corpus, with one digest for each clip. `training_only` begins the names
    of the model's tensors that `keep_models` leaves out. `packaging` is for a model that is stored
    in another form than it trains in.
    """

    def __init__(
        self,
        run: Run[RunSettings],
        card: ModelCard,
        optimizers: Optimizers,
        steps: Steps[Any],
        clips: Sequence[str],
        training_only: tuple[str, ...] = (),
        packaging: Packaging | None = None,
    ) -> None:
        self._run, self._optimizers, self._steps = run, optimizers, steps
        self._clips, self._training_only = list(clips), training_only
        (_, model), *others = optimizers.networks.items()
        self._packaging, self._others = packaging or Packaging(card, model), dict(others)
        self._accelerator = run.accelerator

    def restore(self) -> None:
        """Continue from the run's checkpoint, or start from `pretrained_model`, or do neither."""
        run = self._run
        if run.checkpoint:
            self._resume(run.checkpoint)
        elif run.pretrained:
            self._start_from(run.pretrained)
        self._optimizers.thaw(self._steps.number)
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
            if run.backup and run.checkpoint:  # the last launch may have ended before it was sent
                run.backup.offer()
        self._check_patience()

    def save(self) -> None:
        """Write `model/` and this step's checkpoint, and only then prune. Call on every process."""
        self._optimizers.gather()
        random_states = from_all(random_state(self._accelerator.device))
        if self._accelerator.is_main_process:
            self._write(random_states)

    @contextmanager
    def rescuing(self) -> Iterator[None]:
        """Save the last whole step before a runtime error ends the run, if the state is sound.

        The main process does so alone, since the others may be gone.
        """
        try:
            yield
        except UserError:
            raise
        except Exception:
            if self._accelerator.is_main_process:
                try:
                    self._rescue()
                except Exception as error:  # the first error is the one to end with
                    logger.warning(f"No checkpoint could be saved after the error: {error}")
            raise

    def _rescue(self) -> None:
        step, random = self._optimizers.settled or (None, {})
        networks = self._optimizers.networks.values()
        tensors = chain(self._optimizers.state().values(), *(n.parameters() for n in networks))
        if step == self._steps.number and all(tensor.isfinite().all() for tensor in tensors):
            self._write([random])
            logger.warning(f"The run failed after step {step}, which is saved.")
        else:
            logger.warning("The run failed with no new, sound state. Its last checkpoint stands.")

    def _write(self, random_states: Sequence[Mapping[str, Tensor]]) -> None:
        run, step, packaging = self._run, self._steps.number, self._packaging
        weights = packaging.weights()
        # This comes first, so that a run with its last checkpoint always has its last model.
        notes = {"step": step, "epoch": self._steps.epoch}
        packaging.write(run.folder / "model", weights, **notes)
        if run.config.keep_models:
            used = {k: v for k, v in weights.items() if not k.startswith(self._training_only)}
            packaging.write(run.folder / "models" / f"step_{step}", used, **notes)
        target = run.folder / "checkpoints" / f"step_{step}"
        if target.exists():  # every update since it was written was skipped
            return
        tensors = prefixed("optimizer/", self._optimizers.state())
        tensors |= prefixed("unpackaged/", packaging.rest())
        for name, total in self._steps.totals.items():
            tensors[f"total/{name}"] = torch.tensor(total, dtype=torch.float64)
        for name, network in self._others.items():
            tensors |= prefixed(f"network/{name}/", network.state_dict())
        for rank, state in enumerate(random_states):
            tensors |= prefixed(f"random/{rank}/", state)
        with written_aside(target) as aside:
            packaging.write_files(aside, weights, **notes)
            write_tensors(aside / TENSORS, tensors)
            (aside / STATE).write_text(self._state().model_dump_json(), encoding="utf-8")
        logger.debug(f"Saved {target}")
        for old in checkpoint_folders(run.folder)[: -run.config.keep_checkpoints]:
            # Renamed first, so that a kill cannot leave half a checkpoint under its name.
            remove(old.rename(old.with_name(f".{old.name}{PARTIAL}")))
        if run.backup:
            run.backup.offer()

    def keep_if_best(self, loss: float, scores: Mapping[str, float] | None = None) -> None:
        """Write `best/` if it is beaten in `loss`, or in the score that `best_by` names.

        This also ends a run that is out of `patience`. Call on every process.
        """
        name, step = self._run.config.best_by, self._steps.number
        if self._accelerator.is_main_process and step:
            note = _note_name(name)
            figures = {"loss": loss, note: {**(scores or {}), "loss": loss}[name]}
            sign, folder = -1 if name in HIGHER_IS_BETTER else 1, self._run.folder / "best"
            if sign * figures[note] < sign * _notes(folder).get(note, sign * math.inf):
                place = {"step": step, "epoch": self._steps.epoch}
                self._packaging.write(folder, self._packaging.weights(), **figures, **place)
        self._check_patience()

    def _check_patience(self) -> None:
        """Count validations from the step recorded in `best/`, so that a resume changes nothing."""
        config, exhausted = self._run.config, False
        if config.patience and config.validate_every and self._accelerator.is_main_process:
            best, every = _notes(self._run.folder / "best"), config.validate_every
            since = self._steps.number // every - best.get("step", 0) // every
            exhausted = _note_name(config.best_by) in best and since >= config.patience
        if config.patience and on_any(exhausted)[0]:
            self._steps.stop("patience")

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
        tensors = read_tensors(checkpoint.folder / TENSORS)
        self._packaging.resume(checkpoint.folder, section("unpackaged/", tensors))
        for name, network in self._others.items():
            load_weights(network, section(f"network/{name}/", tensors), checkpoint.folder)
        self._optimizers.load_state(section("optimizer/", tensors))
        position = self._steps.position = Position(**state.position)
        self._steps.totals = {name: float(own) for name, own in section("total/", tensors).items()}
        logger.info(f"Resuming from {checkpoint.folder}")
        if state.plan != self._steps.plan.digest() and position.in_epoch:
            logger.info("The clips or their batching changed, so the current epoch starts again.")
            position.in_epoch = 0
        if state.scaler and accelerator.scaler is not None:
            accelerator.scaler.load_state_dict(state.scaler)
        is_complete = f"random/{state.processes - 1}/cpu" in tensors  # a rescued one is not
        if state.processes == accelerator.num_processes and is_complete:
            own = section(f"random/{accelerator.process_index}/", tensors)
            set_random_state(own, accelerator.device)
        else:
            how = f"had {state.processes} processes" if is_complete else "was saved by one process"
            logger.info(f"The checkpoint {how}; the noise is reseeded.")
            torch.manual_seed(
                hash((self._run.config.seed, position.step, accelerator.process_index))
            )

    def _start_from(self, stored: Pretrained) -> None:
        account = self._packaging.start_from(stored)
        for name, network in self._others.items():
            if weights := stored.network(name):
                load_weights(network, weights, Path(stored.source))
            account["Loaded" if weights else "New"].append(name)
        if not self._run.config.load_only_params:
            if not (moments := section("optimizer/", stored.training)):
                raise UserError(
                    f"load_only_params is false, but {stored.source} holds no optimiser state. "
                    "Start from a checkpoint, or set it to true."
                )
            anew = (*stored.rebuilt, *stored.zeroed)
            stale = {key for key in moments if key.split("/")[1].startswith(anew)}
            self._optimizers.load_state({k: v for k, v in moments.items() if k not in stale})
            account["Loaded"].append("the optimisers' state")
        lines = (f"  {verb} {', '.join(parts)}" for verb, parts in account.items() if parts)
        logger.info("\n".join([f"Starting from {stored.source}", *lines]))

    def _set_aside_later_work(self) -> None:
        """Move away what lies past the current step, so that the run cannot overwrite it."""
        folder, step = self._run.folder, self._steps.number
        later = [path for path in checkpoint_folders(folder) if step_of(path) > step]
        models = [folder / name for name in ("model", "best")]
        # Models that are ahead only because of a kill are rewritten when training passes them.
        if not later and self._run.checkpoint and not self._run.config.resume_from:
            return
        later += [path for path in models if _notes(path).get("step", 0) > step]
        kept = [path for path in checkpoint_folders(folder, "models") if step_of(path) > step]
        if not later + kept:
            return
        shelf = folder / "set_aside" / time.strftime("%Y%m%d-%H%M%S")
        shelf.mkdir(parents=True, exist_ok=True)
        for path in later:
            path.rename(shelf / path.name)
        for path in kept:
            (shelf / "models").mkdir(exist_ok=True)
            path.rename(shelf / "models" / path.name)
        if (folder / "metrics.jsonl").exists():
            shutil.copy(folder / "metrics.jsonl", shelf)
        if self._run.checkpoint:
            self._packaging.write(folder / "model", self._packaging.weights(), step=step)
        moved = [path.name for path in later] + [f"models/{path.name}" for path in kept]
        logger.warning(f"Moved {', '.join(moved)} to {shelf}.")


def _note_name(score: str) -> str:
    """A stored note `mos` is DNSMOS's, which Distill-MOS's figures must not be compared with."""
    return "distill_mos" if score == "mos" else score


def _notes(model_folder: Path) -> dict[str, float]:
    try:
        return read_notes(model_folder / WEIGHTS)
    except UserError:  # absent or damaged: either way, it is to be written anew
        return {}
