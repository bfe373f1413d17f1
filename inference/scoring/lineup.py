"""The models that are compared. Each is read when its turn comes, so many need no more memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from inference.edits import with_vocoder_and_edits
from inference.formats.sources import read_model
from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import has_our_card, stored_step
from utils.pretrained import Pretrained
from utils.run.record.code import PACKAGES, file_diffs
from utils.run.record.history import history_of

Built = TypeVar("Built")


class Turn(NamedTuple, Generic[Built]):
    name: str
    stored: Pretrained
    model: Built


class Save(NamedTuple):
    """One step of a run, and the folders that held its weights when scoring began."""

    step: int | None  # `None` for a damaged model/ or best/
    folders: list[Path]

    def remaining(self) -> Iterator[Path]:
        """Those folders that the run, which may be training still, has not removed or rewritten."""
        for folder in self.folders:
            if stored_step(folder) in (self.step, None) and folder.exists():
                yield folder


def saves_of(run_folder: Path) -> list[Save]:
    """Every step that a run has weights of, oldest first."""
    by_step: dict[int | None, list[Path]] = defaultdict(list)
    for folder in (*checkpoint_folders(run_folder, "models"), *checkpoint_folders(run_folder)):
        by_step[step_of(folder)].append(folder)
    for folder in (run_folder / "best", run_folder / "model"):
        if has_our_card(folder):
            by_step[stored_step(folder)].append(folder)
    steps = sorted(by_step, key=lambda step: math.inf if step is None else step)
    return [Save(step, by_step[step]) for step in steps]


class Lineup:
    """The MODEL arguments. A run folder among `with_every_save` stands for all of its saves."""

    def __init__(
        self,
        names: Sequence[str],
        with_every_save: Sequence[str],
        vocoder: str | None,
        edits: Sequence[Path],
    ) -> None:
        self.faults: list[str] = []  # why saves that are still there could not be scored
        self._saves = {
            name: saves_of(Path(name).expanduser()) if name in with_every_save else []
            for name in names
        }
        for name, saves in self._saves.items():
            if name in with_every_save and not saves:
                logger.warning(f"{name} is no run folder on this machine, so it gets one row.")
        outlines = [replace(read_model(self._example(name)), weights={}) for name in self._saves]
        outlines, self.vocoder = with_vocoder_and_edits(outlines, vocoder, edits)
        self.outlines = dict(zip(self._saves, outlines, strict=True))  # without their weights

    def read(self, name: str) -> Pretrained:
        """The model of an argument; of a run's saves, the newest."""
        outline = self.outlines[name]
        is_ours = has_our_card(Path(outline.source))
        return _edited_as(outline, read_model(outline.source if is_ours else name))

    def turns_of(self, name: str, build: Callable[[Pretrained], Built]) -> Iterator[Turn[Built]]:
        """Yields what `build` makes of an argument's model, or of each save that is still there."""
        if not self._saves[name]:
            yield _turn(name, self.read(name), build)
            return
        is_scored = False
        for save in self._saves[name]:
            if turn := self._turn_of_save(save, self.outlines[name], build):
                is_scored = True
                yield turn
        if not is_scored:
            self.faults.append(f"No save of {name} could be scored.")

    def _turn_of_save(
        self, save: Save, outline: Pretrained, build: Callable[[Pretrained], Built]
    ) -> Turn[Built] | None:
        """The first of the save's folders that loads. If none does, the save is reported."""
        damage = None
        for folder in save.remaining():
            try:
                return _turn(str(folder), _edited_as(outline, read_model(folder)), build)
            except UserError as error:
                if folder.exists():  # otherwise it was pruned while it was read
                    damage = error.message
        if damage:
            self.faults.append(f"{save.folders[0]} was not scored: {damage}")
        else:
            logger.warning(f"Skipped {save.folders[0]}: step {save.step} has been removed since.")
        return None

    def _example(self, name: str) -> str | Path:
        """A whole folder of the run's newest save, or else the argument itself."""
        folders = (folder for save in reversed(self._saves[name]) for folder in save.folders)
        return next((folder for folder in folders if stored_step(folder) is not None), name)


def _edited_as(outline: Pretrained, stored: Pretrained) -> Pretrained:
    return replace(stored, edit=outline.edit, edit_script=outline.edit_script)


def _turn(name: str, stored: Pretrained, build: Callable[[Pretrained], Built]) -> Turn[Built]:
    return Turn(name, stored, build(stored))


def speaking_code_between(first: Pretrained, second: Pretrained) -> list[str]:
    """The files that speaking runs, and that differed when two runs of one release trained."""
    histories = (history_of(Path(model.source), model.step or 0) for model in (first, second))
    one, other = (history and history.code for history in histories)
    # A later release keeps the speech of an earlier one's models.
    if not (one and other) or one.versions.get("voxloop") != other.versions.get("voxloop"):
        return []
    are_both_edited = first.card.edited_by and second.card.edited_by

    def is_for_speaking(file: str) -> bool:
        if file.partition("/")[0] not in PACKAGES:  # the user's own, which an edit may use
            return bool(are_both_edited) and file in one.modules and file in other.modules
        only_trains = "losses" in file or "discriminator" in file
        return file.startswith(("models/", "data/text/")) and not only_trains

    return list(filter(is_for_speaking, file_diffs(one.modules, other.modules)))
