"""Accelerate's trackers, such as Weights & Biases, which get a copy of the metrics."""

import os
from collections.abc import Mapping

from utils.console import logger
from utils.errors import UserError
from utils.run.folder import Run
from utils.run.record.hyperparameters import hyperparameters_of
from utils.run.settings import RunSettings


class Trackers:
    """The trackers that the key `trackers` names. Only the main process talks to them."""

    def __init__(self, run: Run[RunSettings]) -> None:
        self._accelerator = run.accelerator
        self._names = ", ".join(run.config.trackers)
        self._has_failed = False
        if not self._names:
            return
        # Each launch is a run of its own in the folder's group. A continued one could neither go
        # back to an earlier step nor work offline.
        wandb = {"name": run.folder.name, "group": run.folder.name, "dir": str(run.folder)}
        project = os.environ.get("WANDB_PROJECT", "voxloop")
        try:
            self._accelerator.init_trackers(
                project, hyperparameters_of(run.config), {"wandb": wandb}
            )
        except Exception as error:  # each library has its own kinds
            raise UserError(f"trackers: cannot start {self._names}: {error}") from None

    def log(self, record: Mapping[str, float], step: int) -> None:
        """A tracker that fails must not end the run, whose metrics are in its folder too."""
        try:
            self._accelerator.log(dict(record), step)
        except Exception as error:
            if not self._has_failed:
                logger.warning(f"trackers: {self._names} failed at step {step}: {error}")
            self._has_failed = True
