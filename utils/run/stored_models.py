"""A run's `model/` and `best/`: writing them without losing an edit, and mending them."""

import shutil
from pathlib import Path

import torch

from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import UserError
from utils.files import written_aside
from utils.model_folder import (
    ADAPTER,
    BESIDE_A_LANGUAGE_MODEL,
    CARD,
    WEIGHTS,
    read_card,
    read_notes,
    read_tensors,
)
from utils.run.folder import Run
from utils.run.packaging import Packaging
from utils.run.settings import RunSettings
from utils.run.user_files import METRICS, set_aside


class StoredModels:
    """For the main process."""

    def __init__(self, run: Run[RunSettings], packaging: Packaging) -> None:
        self._run = run
        self._packaging = packaging
        saved = (folder / CARD for folder in checkpoint_folders(run.folder))
        self._saved_cards = {card.read_bytes() for card in saved if card.is_file()}

    def keep_edited_card(self, folder: Path) -> None:
        """Call before writing a model folder of the run again."""
        written = {*self._saved_cards, self._packaging.card.as_json().encode()}
        if (folder / CARD).is_file() and (folder / CARD).read_bytes() not in written:
            reason = "It differs from the run's own, which replaces it"
            set_aside(folder.parent, [folder / CARD], reason, copy=True)

    def write(self, folder: Path, **notes: float) -> None:
        self.keep_edited_card(folder)
        self._packaging.write(folder, self._packaging.weights(), **notes)

    def set_aside_later_work(self, step: int) -> None:
        """Move away what lies past this step, so that the run cannot overwrite it."""
        run = self._run
        later = [path for path in checkpoint_folders(run.folder) if step_of(path) > step]
        # Models that are ahead only because of a kill are rewritten when training passes them.
        if not later and run.checkpoint and not run.config.resume_from:
            return
        models = (run.folder / "model", run.folder / "best")
        later += [path for path in models if notes_of(path).get("step", 0) > step]
        later += [path for path in checkpoint_folders(run.folder, "models") if step_of(path) > step]
        if later:
            shelf = set_aside(run.folder, later, f"The run goes on from step {step}")
            if (run.folder / METRICS).exists():
                shutil.copy(run.folder / METRICS, shelf)

    def mend_from(self, checkpoint: Path, step: int) -> None:
        """Give `model/` the checkpoint's files where its own are missing, damaged or behind."""
        folder = self._run.folder / "model"
        if notes_of(folder).get("step", 0) > step:
            return
        files = (checkpoint / name for name in (CARD, WEIGHTS, ADAPTER, *BESIDE_A_LANGUAGE_MODEL))
        unsound = [file for file in files if file.exists() and not _has_sound_copy(file, folder)]
        if unsound and folder.exists():
            logger.warning(f"{folder} was damaged or behind, and is restored from {checkpoint}.")
            self.keep_edited_card(folder)
        for file in unsound:
            with written_aside(folder / file.name) as aside:
                shutil.copyfile(file, aside)


def notes_of(model_folder: Path) -> dict[str, float]:
    try:
        return read_notes(model_folder / WEIGHTS)
    except UserError:  # absent or damaged: either way, it is to be written anew
        return {}


def _has_sound_copy(original: Path, folder: Path) -> bool:
    """Any card that can be read counts as one, since the user may have edited it."""
    file = folder / original.name
    try:
        if file.name == CARD:
            return bool(read_card(folder))
        if file.suffix != ".safetensors":
            return file.read_bytes() == original.read_bytes()
        found, expected = read_tensors(file), read_tensors(original)
    except (UserError, OSError):
        return False
    return found.keys() == expected.keys() and all(
        torch.equal(found[name], expected[name]) for name in found
    )
