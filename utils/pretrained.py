"""A model that was read from disk to be used or trained further, whichever tool wrote it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from torch import Tensor, nn

from utils.checkpoint_format import STATE, TENSORS, checkpoint_folders, read_checkpoint, section
from utils.errors import UserError
from utils.model_folder import (
    WEIGHTS,
    ModelCard,
    find_model_folder,
    invalid_card,
    load_weights,
    read_card,
    read_notes,
    read_tensors,
    tensor_digest,
)

Network = TypeVar("Network", bound=nn.Module)
# Changes a stock network in place, or returns another one to take its place.
Edit = Callable[[Any, ModelCard], nn.Module | None]


def apply_edit(edit: Edit, model: Network, card: ModelCard) -> Network:
    replacement = edit(model, card)
    return model if replacement is None else cast(Network, replacement)


@dataclass(frozen=True)
class Pretrained:
    source: str
    card: ModelCard
    weights: Mapping[str, Tensor]  # under our names; parts that only training uses may be absent
    # As in a checkpoint: `network/<name>/*` for the networks beside the model, and `optimizer/*`.
    training: Mapping[str, Tensor] = field(default_factory=dict)
    # The config section of each of those networks.
    sections: Mapping[str, Any] = field(default_factory=dict)
    rebuilt: tuple[str, ...] = ()  # the parts of `weights` that the file did not hold
    # Parts that the card has and `weights` lack: those that must start silent, and the others.
    zeroed: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    notes: Mapping[str, float] = field(default_factory=dict)  # such as the step, in one of ours
    edit: Edit | None = None  # the function that `card.edited_by` names
    edit_script: Path | None = None  # the file that it came from, if a command was given one

    @property
    def step(self) -> int | None:
        return int(self.notes["step"]) if "step" in self.notes else None

    @cached_property
    def digest(self) -> str:
        """Of the weights. It tells this model from any other, wherever its files lie."""
        return tensor_digest({name: self.weights[name].clone() for name in self.weights})[:16]

    def network(self, name: str) -> dict[str, Tensor]:
        return section(f"network/{name}/", self.training)

    def with_edit(self, edit: Edit | None) -> "Pretrained":
        """This model with the function that changed its network, which a caller has given."""
        if edit is not None and self.card.edited_by is None:
            raise UserError(f"{self.source} has an unedited network, so leave edit= out.")
        return replace(self, edit=edit)

    def built(self, build: Callable[[ModelCard], Network], unused: tuple[str, ...] = ()) -> Network:
        """The card's network with these weights, which may lack the parts that are `unused`."""
        try:
            model = build(self.card)
        except ValidationError as invalid:
            raise invalid_card(Path(self.source), invalid) from None
        model = self._edited(model)
        initial = model.state_dict()
        fresh = {name: initial[name] for name in initial if name.startswith(unused)}
        load_weights(model, fresh | dict(self.weights), Path(self.source))
        return model.eval()

    def _edited(self, model: Network) -> Network:
        if self.card.edited_by is None:
            return model
        if self.edit is None:
            script, function = self.card.editor
            raise UserError(
                f"The network of {self.source} was edited by {function} in {script}. If you trust "
                "that script, give it to --edits, or the function to load(..., edit=). Training "
                "cannot use such a model as its vocoder or base voice."
            )
        return apply_edit(self.edit, model, self.card)


def read_own_model(path: Path, for_training: bool = False) -> Pretrained:
    """A run folder, a model folder or a checkpoint; `for_training` adds what a checkpoint holds."""
    folder = find_model_folder(path)
    if for_training and folder.name == "model" and (saved := checkpoint_folders(folder.parent)):
        folder = saved[-1]  # the newest checkpoint holds the discriminators too
    card = read_card(folder)
    weights = read_tensors(folder / WEIGHTS)
    if not (for_training and (folder / STATE).exists()):
        return Pretrained(str(folder), card, weights, notes=read_notes(folder / WEIGHTS))
    config = read_checkpoint(folder).state.config
    training = read_tensors(folder / TENSORS)
    networks = {name.split("/")[1] for name in training if name.startswith("network/")}
    sections = {name: config[name] for name in networks if name in config}
    return Pretrained(str(folder), card, weights, training, sections)
