"""Saves a run, and puts it back exactly as it was."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from utils.checkpoint_format import (
    FORMAT_VERSION,
    STATE,
    TENSORS,
    Checkpoint,
    ClipDigest,
    TrainingState,
    checkpoint_folders,
    checksums_of,
    prefixed,
    section,
)
from utils.console import logger
from utils.errors import UserError
from utils.files import PARTIAL, remove, written_aside
from utils.model_folder import load_weights, read_tensors, write_tensors
from utils.pretrained import Pretrained
from utils.run.best_model import BestModel
from utils.run.folder import Run
from utils.run.hardware.processes import from_all, on_any
from utils.run.hardware.randomness import random_state, set_random_state
from utils.run.optimizer_state import pack_state, unpack_state
from utils.run.optimizers import Optimizers
from utils.run.packaging import Packaging
from utils.run.settings import RunSettings
from utils.run.steps import Position, Steps
from utils.run.stored_models import StoredModels
from utils.run.user_files import CONFIG, set_aside_additions, write_config


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...
    def load_state_dict(self, state_dict: Any, /) -> object: ...


class Checkpoints:
    """Building this restores the run: from its checkpoint, or else from `pretrained_model`.

    `packaging` holds the model, and the optimisers' other networks exist only to train it.
    `clip_digests` identify the corpus.
    """

    def __init__(
        self,
        run: Run[RunSettings],
        packaging: Packaging,
        optimizers: Optimizers,
        steps: Steps[Any],
        clip_digests: Sequence[ClipDigest],
    ) -> None:
        self.tracked: dict[str, Stateful] = {}
        self.trusts_script = True  # false once it has failed a check, so that nothing is rescued
        self._run = run
        self._models = StoredModels(run, packaging)
        self._accelerator = run.accelerator
        self._packaging = packaging
        self._optimizers = optimizers
        self._steps = steps
        self._clip_digests = _with_gone_clips(clip_digests, run)
        self._other_networks = {
            name: network
            for name, network in optimizers.networks.items()
            if network is not packaging.model
        }
        self._saved_states: dict[str, Tensor] = {}  # of tracked objects, until `track` loads them
        self._interim: Path | None = None  # a checkpoint that only the clock asked for
        steps.save_interim = lambda: self.save(is_interim=True)
        optimizers.after_update = self._note_update
        self._restore()
        self._last_tried_step = steps.number  # to save
        self._skipped_before_last_update = steps.position.skipped
        self._best = BestModel(run, self._models, steps.number)
        self._check_patience()

    @property
    def stored_model(self) -> nn.Module:
        """The network that model folders hold: the model itself, or its moving average."""
        return self._packaging.stored_model

    def track(self, name: str, stateful: Stateful) -> None:
        """Save this object's state in every checkpoint. In a continued run, load it now."""
        if not hasattr(stateful, "state_dict"):
            raise UserError(f"'{name}' has no state_dict. Make it a buffer of an nn.Module.")
        if name in self._saved_states:
            stateful.load_state_dict(unpack_state(self._saved_states.pop(name), name))
        elif self._run.checkpoint:
            logger.warning(f"The checkpoint holds no '{name}', so that starts anew.")
        unpack_state(pack_state(stateful.state_dict()), name)  # fail now, and not at a resume
        self.tracked[name] = stateful

    def save(self, is_interim: bool = False) -> None:
        """Write `model/` and this step's checkpoint, and only then prune. Call on every process.

        An interim save adds nothing to `models/`, and the next save replaces its checkpoint.
        """
        self._steps.require_count("checkpoints.save")
        self._optimizers.gather()
        process_states = from_all(self._process_state(random_state(self._accelerator.device)))
        if self._accelerator.is_main_process:
            self._write(process_states, is_interim)

    def keep_if_best(self, loss: float, scores: Mapping[str, float] = {}) -> None:
        """Write `best/` if it is beaten in `loss`, or in the score that `best_by` names.

        This also ends a run that is out of `patience`. Call on every process.
        """
        if self._accelerator.is_main_process and self._steps.number:
            self._best.keep_if_best(loss, scores, **self._position_notes())
        self._check_patience()

    @contextmanager
    def rescuing(self) -> Iterator[None]:
        """Save the last whole step before an error ends the run, if the state is sound.

        The main process does so alone, since the others may be gone.
        """
        try:
            yield
        except Exception as error:
            if self._accelerator.is_main_process:
                try:
                    self._rescue(is_user_error=isinstance(error, UserError))
                except Exception as failure:  # the first error is the one to end with
                    logger.warning(f"No checkpoint could be saved after the error: {failure}")
            raise

    def _rescue(self, is_user_error: bool) -> None:
        step, random = self._optimizers.last_whole_step or (None, {})
        # Weights whose gradients are not finite would only push sound checkpoints out.
        is_diverging = self._steps.position.skipped > self._skipped_before_last_update
        is_new = step == self._steps.number and step != self._last_tried_step
        if is_user_error and (is_diverging or not is_new or not self.trusts_script):
            return
        weights = (network.parameters() for network in self._optimizers.networks.values())
        tensors = chain(self._optimizers.state().values(), *weights)
        if step != self._steps.number or not all(tensor.isfinite().all() for tensor in tensors):
            logger.warning("The run failed with no new, sound state. Its last checkpoint stands.")
        elif self._follow_the_folder():
            self._write([self._process_state(random)])
            logger.warning(f"The run failed after step {step}, which is saved.")

    def _follow_the_folder(self) -> bool:
        """Write to a moved run folder's new place from now on. False if it is gone."""
        open_folder = self._run.open_folder
        if open_folder is None or not open_folder.has_moved:
            return True
        if found := open_folder.find():
            self._run = replace(self._run, folder=found, open_folder=None, backup=None)
        return found is not None

    def _note_update(self, step: int) -> None:
        self._packaging.update_average(step)
        self._skipped_before_last_update = self._steps.position.skipped

    def _write(
        self, process_states: Sequence[Mapping[str, Tensor]], is_interim: bool = False
    ) -> None:
        run = self._run
        packaging = self._packaging
        weights = packaging.weights()
        notes = self._position_notes()
        step_name = f"step_{self._steps.number}"
        run.require_folder()
        self._last_tried_step = self._steps.number
        self._models.keep_edited_card(run.folder / "model")
        # This comes first, so that a run with its last checkpoint always has its last model.
        packaging.write(run.folder / "model", weights, **notes)
        if run.config.keep_models and not is_interim:
            used = (name for name in weights if not name.startswith(packaging.training_only))
            used_weights = {name: weights[name] for name in used}
            packaging.write(run.folder / "models" / step_name, used_weights, **notes)
        target = run.folder / "checkpoints" / step_name
        if target.exists():  # every update since it was written was skipped
            return
        with written_aside(target) as aside:
            packaging.write_files(aside, weights, **notes)
            write_tensors(aside / TENSORS, self._training_tensors(process_states))
            state = self._training_state(checksums_of(aside))
            (aside / STATE).write_text(state.model_dump_json(), encoding="utf-8")
        self._write_config()
        logger.debug(f"Saved {target}")
        saved = checkpoint_folders(run.folder)
        kept = [path for path in saved if path != self._interim][-run.config.keep_checkpoints :]
        self._interim = target if is_interim else None
        for old in set(saved) - set(kept):
            set_aside_additions(old, target)
            # Renamed first, so that a kill cannot leave half a checkpoint under its name.
            remove(old.rename(old.with_name(f".{old.name}{PARTIAL}")))
        if run.backup:
            run.backup.offer()

    def _write_config(self) -> None:
        run = self._run
        write_config(run.folder, run.config, run.checkpoint.state if run.checkpoint else None)

    def _position_notes(self) -> dict[str, float]:
        return {"step": self._steps.number, "epoch": self._steps.epoch}

    def _training_tensors(
        self, process_states: Sequence[Mapping[str, Tensor]]
    ) -> dict[str, Tensor]:
        tensors = prefixed("optimizer/", self._optimizers.state())
        tensors |= prefixed("unpackaged/", self._packaging.unpackaged())
        for name, total in self._steps.totals.items():
            tensors[f"total/{name}"] = torch.tensor(total, dtype=torch.float64)
        for name, network in self._other_networks.items():
            tensors |= prefixed(f"network/{name}/", network.state_dict())
        for state in process_states:
            tensors |= state
        return tensors

    def _process_state(self, random: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The tensors of a checkpoint that may differ from one process to another."""
        rank = self._accelerator.process_index
        tracked = {name: pack_state(item.state_dict()) for name, item in self.tracked.items()}
        return prefixed(f"random/{rank}/", random) | prefixed(f"tracked/{rank}/", tracked)

    def _training_state(self, checksums: dict[str, int]) -> TrainingState:
        run = self._run
        config = run.config.model_copy(update={"resume_from": run.resume_request})
        scaler = self._accelerator.scaler
        return TrainingState(
            position=asdict(self._steps.position),
            processes=self._accelerator.num_processes,
            scaler=None if scaler is None else scaler.state_dict(),
            plan=self._steps.plan.digest(),
            config=config.model_dump(mode="json"),
            clips=self._clip_digests,
            first_version=run.checkpoint.state.first_version if run.checkpoint else FORMAT_VERSION,
            folder=str(run.folder),
            validation_since=self._best.validation_since,
            checksums=checksums,
        )

    def _check_patience(self) -> None:
        if not self._run.config.patience:
            return
        is_main = self._accelerator.is_main_process
        if on_any(is_main and self._best.is_out_of_patience(self._steps.number))[0]:
            self._steps.stop("patience")

    def _restore(self) -> None:
        run = self._run
        if run.checkpoint:
            self._resume(run.checkpoint)
        elif run.pretrained:
            self._start_from(run.pretrained)
        self._optimizers.thaw(self._steps.number)
        self._optimizers.is_restored = True
        # This also waits until every process has read what it needs, before anything moves.
        views = from_all((self._steps.position, self._steps.plan.digest()))
        if any(view != views[0] for view in views):
            raise UserError(
                f"The machines see different checkpoints in {run.folder}, or different clips. "
                "Put log_dir and train_data on a disk that they share."
            )
        if self._accelerator.is_main_process:
            run.require_folder()
            self._models.set_aside_later_work(self._steps.number)
            if run.checkpoint:
                self._models.mend_from(run.checkpoint.folder, self._steps.number)
            if not (checkpoint_folders(run.folder) and (run.folder / CONFIG).exists()):
                self._write_config()  # otherwise, only once these settings have trained
            if run.backup and run.checkpoint:  # the last launch may have ended before it was sent
                run.backup.offer()

    def _resume(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        accelerator = self._accelerator
        steps = self._steps
        tensors = read_tensors(checkpoint.folder / TENSORS)
        rank = accelerator.process_index
        try:
            self._packaging.resume(checkpoint.folder, section("unpackaged/", tensors))
            for name, network in self._other_networks.items():
                load_weights(network, section(f"network/{name}/", tensors), checkpoint.folder)
            self._optimizers.load_state(section("optimizer/", tensors))
        except UserError as error:
            raise UserError(
                f"{error.message}\nIf the script has changed, start a new run from these weights: "
                f"--set log_dir=NEW_FOLDER --set pretrained_model={checkpoint.folder}"
            ) from None
        self._saved_states = section("tracked/0/", tensors) | section(f"tracked/{rank}/", tensors)
        steps.position = Position(**state.position)
        steps.totals = {name: float(total) for name, total in section("total/", tensors).items()}
        logger.info(f"Resuming from {checkpoint.folder}")
        if state.plan != steps.plan.digest() and steps.position.in_epoch:
            logger.info("The clips or their batching changed, so the current epoch starts again.")
            steps.position.in_epoch = 0
        if state.scaler and accelerator.scaler is not None:
            accelerator.scaler.load_state_dict(state.scaler)
        is_complete = f"random/{state.processes - 1}/cpu" in tensors  # a rescued one is not
        if state.processes == accelerator.num_processes and is_complete:
            set_random_state(section(f"random/{rank}/", tensors), accelerator.device)
        else:
            how = f"had {state.processes} processes" if is_complete else "was saved by one process"
            logger.info(f"The checkpoint {how}; the noise is reseeded.")
            torch.manual_seed(hash((self._run.config.seed, steps.number, rank)))

    def _start_from(self, pretrained: Pretrained) -> None:
        account = self._packaging.start_from(pretrained)
        for name, network in self._other_networks.items():
            if weights := pretrained.network(name):
                load_weights(network, weights, Path(pretrained.source))
            account["Loaded" if weights else "New"].append(name)
        if not self._run.config.load_only_params:
            if not (moments := section("optimizer/", pretrained.training)):
                raise UserError(
                    f"load_only_params is false, but {pretrained.source} holds no optimiser state. "
                    "Start from a checkpoint, or set it to true."
                )
            new_parts = (*pretrained.rebuilt, *pretrained.zeroed, *pretrained.new)
            self._optimizers.load_state(moments, new_parts)
            account["Loaded"].append("the optimisers' state")
        lines = (f"  {verb} {', '.join(parts)}" for verb, parts in account.items() if parts)
        logger.info("\n".join([f"Starting from {pretrained.source}", *lines]))


def _with_gone_clips(digests: Sequence[ClipDigest], run: Run[RunSettings]) -> list[ClipDigest]:
    """Clips that have left the corpus are remembered, so that they never come to validate."""
    present = {digest.fingerprint for digest in digests} | {""}
    earlier = run.checkpoint.state.clips if run.checkpoint else []
    gone = (old for old in earlier if old.has_trained and old.fingerprint not in present)
    return [*digests, *(old._replace(role="gone") for old in gone)]
