"""Residual layers that keep no activations (Gomez et al., 2017, arXiv 1707.04585)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from utils.run.hardware.randomness import random_state, set_random_state

Layer = Callable[[Tensor], Tensor]


def reversibly(layers: Sequence[Layer], x: Tensor, others: Sequence[Tensor]) -> Tensor:
    """The mean of two streams that start as `x`, and to which the layers add in turn.

    Each layer reads one stream and adds to the other, so the backward pass can subtract its way
    back. `others` are all the tensors that the layers use and that may need a gradient.
    """
    first, second = _Reversible.apply(layers, x.float(), *(t for t in others if t.requires_grad))
    return (first + second) / 2


class _Reversible(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layers: Sequence[Layer], x: Tensor, *others: Tensor
    ) -> tuple[Tensor, ...]:
        kind = x.device.type
        ctx.layers, ctx.others, ctx.random_states = layers, others, []
        precision = torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        ctx.autocast = torch.autocast(kind, precision[0], precision[1], cache_enabled=False)
        first = second = x
        for layer in layers:
            ctx.random_states.append(random_state(x.device))  # dropout must fall alike again
            first, second = second, first + layer(second)
        ctx.save_for_backward(first, second)
        return first, second

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (first, second), (of_first, of_second) = ctx.saved_tensors, gradients
        totals, resumed = [torch.zeros_like(own) for own in ctx.others], random_state(first.device)
        for layer, state in zip(ctx.layers[::-1], ctx.random_states[::-1], strict=True):
            set_random_state(state, first.device)
            with torch.enable_grad(), ctx.autocast:
                read = first.detach().requires_grad_()
                added = layer(read).float()
            of_read, *of_others = torch.autograd.grad(
                added, [read, *ctx.others], of_second, allow_unused=True
            )
            for total, own in zip(totals, of_others, strict=True):
                if own is not None:
                    total += own
            first, second = second - added.detach(), first
            of_first, of_second = of_second, of_first + of_read
        set_random_state(resumed, first.device)
        return None, of_first + of_second, *totals
