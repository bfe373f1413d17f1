"""Stops an edited script that would silently train the wrong thing, or resume inexactly.

It looks at the script's own variables for networks, optimisers and other state that `Optimizers`
and `Checkpoints` were not told of. Only there can an error call the thing by the author's name.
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
        networks = self._optimizers.networks
        known = set(_tensors_in([networks, self._optimizers.prepared]))
        for name, value in self._frame.f_locals.items():
            for module in (leaf for leaf in tree_leaves(value) if isinstance(leaf, nn.Module)):
                copies = [tensor for tensor in module.parameters() if tensor not in known]
                if any(_are_equal(copies, network.parameters()) for network in networks.values()):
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
                    "load_state_dict, as an nn.Module has."
                )


def _tensors_in(value: Any) -> Iterator[Tensor]:
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            yield leaf
        elif isinstance(leaf, nn.Module):
            yield from leaf.parameters()
            yield from leaf.buffers()
        elif hasattr(type(leaf), "state_dict"):
            yield from _tensors_in(leaf.state_dict())


def _are_equal(first: list[nn.Parameter], others: Iterable[Tensor]) -> bool:
    second = list(others)
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)
