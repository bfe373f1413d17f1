"""What each family's `set_up` gives a script, and the one safe way to edit its network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from torch import nn

from data.batches.loaders import PlannedLoaders
from training.validation import ValidationScores
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.pretrained import Edit, Pretrained
from utils.run.logs import TrainingLog
from utils.run.packaging import Packaging
from utils.run.parts import within

Network = TypeVar("Network", bound=nn.Module)


@dataclass(kw_only=True)
class Setup(Generic[Network]):
    model: Network  # the network that becomes the run's model/, whichever others train beside it
    card: ModelCard
    loaders: PlannedLoaders[Any, Any]
    clip_digests: list[str]  # by which a checkpoint knows its corpus again
    scores: ValidationScores
    packaging_class: Callable[[ModelCard, Network], Packaging] = Packaging
    log_class: Callable[..., TrainingLog] = TrainingLog
    _edited_parts: tuple[str, ...] = field(init=False, default=())

    def __post_init__(self) -> None:
        self._parts = _parts_of(self.model)

    def edit(self, function: Edit) -> None:
        """Call `function(model, card)`, and note it in the card, so that `--edits` can repeat it.

        The function changes the network in place, or returns another one.
        """
        if self.card.adapter or self.card.transformer:
            raise UserError("An adapter's file and a transformers folder cannot hold an edit.")
        name = getattr(function, "__qualname__", "")
        if self.card.edited_by or not name.isidentifier():
            raise UserError("Make all edits in one function, at the top level of the script.")
        self.check_model()
        outlines = {path: _outline(part) for path, part in self._parts.items()}
        replacement = function(self.model, self.card)
        self.model = self.model if replacement is None else cast(Network, replacement)
        self._parts = _parts_of(self.model)
        self._edited_parts = tuple(
            path
            for path in sorted(outlines.keys() | self._parts.keys())
            if path and outlines.get(path) != _outline(self._parts.get(path))
        )
        script = Path(function.__code__.co_filename).name
        self.card = self.card.model_copy(update={"edited_by": f"{script}:{name}"})

    def check_model(self) -> None:
        """Refuse a network that nothing could build again from the card."""
        parts = _parts_of(self.model)
        paths = sorted(parts.keys() | self._parts.keys())
        if changed := [path for path in paths if parts.get(path) is not self._parts.get(path)]:
            raise UserError(
                f"The script changed the model ({some_of(_outermost(changed), 3) or 'all of it'}), "
                "so synthesize.py could not load it. Make the change in a function "
                "edit_network(model, card), and call setup.edit(edit_network) right after set_up."
            )

    def without_edited_parts(self, pretrained: Pretrained) -> Pretrained:
        """The parts that the edit added or replaced start anew, unless it has been made before."""
        if pretrained.card.edited_by or not self._edited_parts:
            return pretrained
        parts = _outermost(self._edited_parts)
        weights = {
            name: weight
            for name, weight in pretrained.weights.items()
            if not any(within(name, part) for part in parts)
        }
        return replace(pretrained, weights=weights, new=(*pretrained.new, *parts))


def _parts_of(network: nn.Module) -> dict[str, object]:
    return dict(network.named_modules()) | dict(network.named_parameters())


def _outline(part: object) -> object:
    """What has to stay the same for pretrained weights to suit a module or a parameter."""
    return part.shape if isinstance(part, nn.Parameter) else type(part)


def _outermost(paths: Sequence[str]) -> list[str]:
    """Of sorted dotted paths, those that lie within no other."""
    outermost: list[str] = []
    for path in paths:
        if not any(within(path, outer) or not outer for outer in outermost):
            outermost.append(path)
    return outermost
