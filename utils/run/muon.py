"""Muon (Jordan et al., 2024), which orthogonalises the update of each weight matrix.

A gradient is dominated by a few directions, and Muon gives the rest as large a step. A small
network then learns more in each step than with AdamW. Updates are scaled to the size
of AdamW's (Liu et al., arXiv 2502.16982), so that one learning rate serves all parameters.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW

_MOMENTUM = 0.9
_NARROWEST_MATRIX = 8  # a thinner one has too few directions to gain anything
_ADAMW_UPDATE_RMS = 0.2
# Five rounds of this polynomial bring any singular value near 1.
_ROUNDS, _COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)


class Muon(AdamW):
    """Muon for the `matrices`, and AdamW for all other parameters. `options` are AdamW's."""

    def __init__(
        self, groups: Iterable[dict[str, Any]], matrices: Iterable[Tensor], **options: Any
    ) -> None:
        super().__init__(groups, **options)
        self._matrices = set(matrices)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Applies the gradients. Those of the matrices are used up."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter in self._matrices and parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for matrices in by_shape.values():
                self._update(matrices, group)
        super().step()

    def _update(self, matrices: Sequence[Tensor], group: Mapping[str, Any]) -> None:
        """Steps parameters of one shape together, since a few large products are quicker."""
        directions = torch.stack([self._direction(matrix).flatten(1) for matrix in matrices])
        rate = group["lr"] * _ADAMW_UPDATE_RMS * max(directions.shape[1:]) ** 0.5
        for matrix, update in zip(matrices, orthogonalised(directions), strict=True):
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(update.reshape(matrix.shape), alpha=rate)
            matrix.grad = None  # so that AdamW passes over it

    def _direction(self, matrix: Tensor) -> Tensor:
        """The gradient with Nesterov's momentum."""
        assert matrix.grad is not None
        state = self.state[matrix]
        if not state:  # AdamW expects a step in every state that it loads
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(matrix))
        state["step"] += 1
        state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
        return matrix.grad.lerp(state["momentum"], _MOMENTUM)


def weight_matrices(network: nn.Module) -> list[nn.Parameter]:
    """The parameters that suit Muon. A table does not, because a step reads few of its rows."""
    tables = {module.weight for module in network.modules() if isinstance(module, nn.Embedding)}
    return [
        parameter
        for parameter in network.parameters()
        if parameter.ndim > 1
        and min(parameter.flatten(1).shape) >= _NARROWEST_MATRIX
        and parameter not in tables
    ]


def orthogonalised(matrices: Tensor) -> Tensor:
    """`(count, rows, columns)` with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if _has_fast_bf16(x.device):  # the result is rough anyway
        x = x.bfloat16()
    linear, cubic, quintic = _COEFFICIENTS
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, polynomial, x, beta=linear)
    return x.to(matrices.dtype)


def _has_fast_bf16(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
