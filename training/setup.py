"""What each family's `set_up` gives a script, and the one safe way to edit its network."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic

from torch import nn

from data.batches.loaders import PlannedLoaders
from training.validation import ValidationScores
from utils.checkpoint_format import ClipDigest
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.pretrained import Edit, Network, Pretrained, apply_edit
from utils.run.logs import TrainingLog
from utils.run.packaging import Packaging
from utils.run.parts import within


@dataclass(kw_only=True)
class Setup(Generic[Network]):
    model: Network  # the network that becomes the run's model/, whichever others train beside it
    card: ModelCard
    loaders: PlannedLoaders[Any, Any]
    clip_digests: list[ClipDigest]  # by which a checkpoint knows its corpus again
    scores: ValidationScores
    packaging_class: Callable[[ModelCard, Network], Packaging] = Packaging
    log_class: Callable[..., TrainingLog] = TrainingLog
    # After an edit: for each tensor, the stock tensor whose pretrained weight it takes, if any.
    _origins: dict[str, str | None] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self._structure = _structure_of(self.model)

    def edit(self, function: Edit) -> None:
        """Call `function(model, card)`, and note it in the card, so that `--edits` can repeat it.

        The function changes the network in place, or returns another one.
        """
        if self.card.adapter or self.card.transformer:
            raise UserError("Adapters and speech language models cannot be edited.")
        name = getattr(function, "__qualname__", "")
        if self.card.edited_by or not name.isidentifier():
            raise UserError("Make all edits in one function, at the top level of the script.")
        self.check_model()
        stock = self.model.state_dict(keep_vars=True)
        stock_names = {tensor: key for key, tensor in stock.items()}
        self.model = apply_edit(function, self.model, self.card)
        self._structure = _structure_of(self.model)
        for key, tensor in self.model.state_dict(keep_vars=True).items():
            has_namesake = key in stock and stock[key].shape == tensor.shape
            # A tensor that the edit only moved, as into a wrapper, is still the same object.
            self._origins[key] = stock_names.get(tensor, key if has_namesake else None)
        script = Path(function.__code__.co_filename).name
        self.card = self.card.model_copy(update={"edited_by": f"{script}:{name}"})

    def check_model(self) -> None:
        """Refuse a network that nothing could build again from the card."""
        if changes := _structure_of(self.model) ^ self._structure:
            changed = _outermost(path for path, *_ in changes)
            raise UserError(
                f"The script changed the model ({some_of(changed, 3) or 'all of it'}), "
                "so synthesize.py could not load it. Make the change in a function "
                "edit_network(model, card), and call setup.edit(edit_network) right after set_up."
            )

    def fitted_to_edit(self, pretrained: Pretrained) -> Pretrained:
        """`pretrained` under the edited network's names. What the edit added starts anew."""
        if not self._origins:
            return pretrained
        weights = stored = pretrained.weights
        if not pretrained.card.edited_by:
            origins = {key: origin for key, origin in self._origins.items() if origin}
            weights = {key: stored[origin] for key, origin in origins.items() if origin in stored}
        loaded_parts = {key.split(".")[0] for key in weights}
        added = (key for key, origin in self._origins.items() if not (origin or key in weights))
        new = {key if key.split(".")[0] in loaded_parts else key.split(".")[0] for key in added}
        return replace(pretrained, weights=weights, new=(*pretrained.new, *sorted(new)))


def _structure_of(network: nn.Module) -> set[tuple[Any, ...]]:
    """Each module and parameter with its path and class, and the path of each buffer."""
    parts = [*network.named_modules(), *network.named_parameters()]
    buffers = {(path,) for path, _ in network.named_buffers()}  # moving a buffer replaces it
    return {(path, part, type(part)) for path, part in parts} | buffers


def _outermost(paths: Iterable[str]) -> list[str]:
    """The dotted paths that lie within no other."""
    outermost: list[str] = []
    for path in sorted(paths):
        if not any(within(path, outer) or not outer for outer in outermost):
            outermost.append(path)
    return outermost
