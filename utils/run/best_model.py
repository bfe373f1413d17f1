"""Keeps `best/`, and knows when a run has gone too long without a new one."""

import math
from collections.abc import Mapping

from utils.run.folder import Run
from utils.run.settings import RunSettings
from utils.run.stored_models import StoredModels, notes_of
from utils.run.user_files import set_aside
from utils.settings import HIGHER_IS_BETTER


class BestModel:
    """Only figures of the same clips and the same measure are compared. For the main process."""

    def __init__(self, run: Run[RunSettings], models: StoredModels, step: int) -> None:
        self._run = run
        self._models = models
        self._folder = run.folder / "best"
        self._best_by = run.config.best_by
        # Stored models may hold DNSMOS's figure as `mos`, so Distill-MOS's has another name.
        self._note = "distill_mos" if self._best_by == "mos" else self._best_by
        self.validation_since = run.checkpoint.state.validation_since if run.checkpoint else 0
        if run.validation.has_changed:
            self.validation_since = step
        notes = notes_of(self._folder)
        is_older = notes.get("step", 0) <= self.validation_since
        self._is_stale = run.validation.has_changed or is_older or self._note not in notes

    def keep_if_best(self, loss: float, scores: Mapping[str, float], **position: float) -> None:
        figure = loss if self._best_by == "loss" else scores[self._best_by]
        if not math.isfinite(figure):
            return
        self._run.require_folder()
        if self._is_stale and self._folder.exists():
            reason = "It was chosen on other clips or by another measure, so the choice begins anew"
            set_aside(self._run.folder, [self._folder], reason)
        self._is_stale = False
        sign = -1 if self._best_by in HIGHER_IS_BETTER else 1
        if sign * figure < sign * notes_of(self._folder).get(self._note, sign * math.inf):
            self._models.write(self._folder, **{"loss": loss, self._note: figure}, **position)

    def is_out_of_patience(self, step: int) -> bool:
        """Counts validations from the step in `best/`, so that a resume changes nothing."""
        config = self._run.config
        notes = notes_of(self._folder)
        if self._is_stale or not (notes and config.patience and config.validate_every):
            return False
        validations = step // config.validate_every - notes["step"] // config.validate_every
        return validations >= config.patience
