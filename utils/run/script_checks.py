"""Stops an edited script that would silently train the wrong thing, or resume inexactly.

It looks at the script's own variables for networks, optimisers and other state that `Optimizers`
and `Checkpoints` were not told of. That lets an error name the variable.
"""

from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves

from utils.errors import UserError
from utils.run.checkpoints import Checkpoints
from utils.run.optimizers import Optimizers


class ScriptVariables:
    """The local variables of the function that holds the training loop."""

    def __init__(self, frame: FrameType, optimizers: Optimizers) -> None:
        self._frame = frame
        self._optimizers = optimizers
        self._checksums: dict[str, float] = {}  # of the variables that exist before the loop

    def refuse_early_copies(self) -> None:
        """Call before the weights are restored, which a copy made by now would miss."""
        known = set(_tensors_in([self._optimizers.networks, self._optimizers.prepared]))
        for name, value in self._frame.f_locals.items():
            if self._holds_a_copy(value, known):
                raise UserError(
                    f"`{name}` copies a network before its weights are loaded. Make the copy "
                    f'inside `with bookkeeping(...)`, then: checkpoints.track("{name}", {name})'
                )

    def refuse_unsaved_state(self, checkpoints: Checkpoints) -> None:
        """Call before the first step, and again later, to see what has changed since."""
        variables = self._frame.f_locals
        optimizers = self._optimizers
        saved = [optimizers.networks, optimizers.prepared, checkpoints.stored_model]
        known = set(_tensors_in([saved, checkpoints.tracked]))
        tracked = {id(stateful) for stateful in checkpoints.tracked.values()}
        for name in list(self._checksums or variables):
            leaves = tree_leaves(variables.get(name))
            if any(isinstance(leaf, Optimizer) for leaf in leaves):
                raise UserError(
                    f"The optimiser `{name}` would be neither stepped nor saved. Give its class to "
                    "optimizers.add instead, as in optimizer_class=partial(SGD, momentum=0.9)."
                )
            untracked = [leaf for leaf in leaves if id(leaf) not in tracked]
            unsaved = [tensor for tensor in _tensors_in(untracked) if tensor not in known]
            tracking = f'checkpoints.track("{name}", {name})'
            if name not in self._checksums and self._holds_a_copy(untracked, known):
                raise UserError(
                    f"`{name}` copies a network, so a continued run would copy other weights. "
                    f"Call {tracking}."
                )
            if any(tensor.requires_grad and tensor.is_leaf for tensor in unsaved):
                raise UserError(
                    f"`{name}` has parameters that nothing trains or saves. To train it, give it "
                    f"to optimizers.add. If it holds averaged weights, call {tracking}. If it "
                    f"never changes, call {name}.requires_grad_(False)."
                )
            checksum = sum(float(tensor.detach().float().nansum()) for tensor in unsaved)
            if self._checksums.setdefault(name, checksum) != checksum:
                raise UserError(
                    f"`{name}` changes during training, and would start anew when the run is "
                    f"continued. Before the loop, call {tracking}. It needs a state_dict and a "
                    "load_state_dict, as an nn.Module has. The global random generators are saved."
                )

    def _holds_a_copy(self, value: Any, known: set[Tensor]) -> bool:
        """Whether a module in `value` has the very weights of a network, or of one of its parts."""
        modules = (leaf for leaf in tree_leaves(value) if isinstance(leaf, nn.Module))
        unknown_weights = (set(module.parameters()) - known for module in modules)
        candidates = [_fingerprints(weights) for weights in unknown_weights if weights]
        if not candidates:
            return False
        originals = _fingerprints(_tensors_in(self._optimizers.networks))
        return any(candidate <= originals for candidate in candidates)


def _tensors_in(value: Any) -> Iterator[Tensor]:
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            yield leaf
        elif isinstance(leaf, nn.Module):
            yield from leaf.parameters()
            yield from leaf.buffers()
        elif isinstance(leaf, torch.Generator):
            yield leaf.get_state()
        elif hasattr(type(leaf), "state_dict"):
            yield from _tensors_in(leaf.state_dict())


def _fingerprints(tensors: Iterable[Tensor]) -> set[tuple[torch.Size, float]]:
    return {(tensor.shape, float(tensor.detach().cpu().double().sum())) for tensor in tensors}
