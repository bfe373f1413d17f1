"""Residual layers that keep no activations (Gomez et al., 2017, arXiv 1707.04585)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from utils.run.hardware.randomness import random_state, set_random_state

Layer = Callable[[Tensor], Tensor]


def reversibly(layers: Sequence[Layer], x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The mean of two streams that start as `x`, and to which the layers add in turn.

    Each layer reads one stream and adds to the other, so the backward pass can subtract its way
    back. `weights` are all other tensors that the layers use and that may need a gradient.
    """
    trained = [weight for weight in weights if weight.requires_grad]
    first, second = _Reversible.apply(layers, x.float(), *trained)
    return (first + second) / 2


class _Reversible(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layers: Sequence[Layer], x: Tensor, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.layers, ctx.weights = layers, weights
        ctx.random_states = []
        dtype = torch.get_autocast_dtype(x.device.type)
        is_enabled = torch.is_autocast_enabled(x.device.type)
        ctx.autocast = torch.autocast(x.device.type, dtype, is_enabled, cache_enabled=False)
        first = second = x
        for layer in layers:
            ctx.random_states.append(random_state(x.device))  # to repeat the dropout masks
            first, second = second, first + layer(second)
        ctx.save_for_backward(first, second)
        return first, second

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        first, second = ctx.saved_tensors
        first_grad, second_grad = gradients
        totals = [torch.zeros_like(weight) for weight in ctx.weights]
        outer_state = random_state(first.device)
        for layer, state in zip(ctx.layers[::-1], ctx.random_states[::-1], strict=True):
            set_random_state(state, first.device)
            with torch.enable_grad(), ctx.autocast:
                layer_input = first.detach().requires_grad_()
                added = layer(layer_input).float()
            input_grad, *weight_grads = torch.autograd.grad(
                added, [layer_input, *ctx.weights], second_grad, allow_unused=True
            )
            for total, gradient in zip(totals, weight_grads, strict=True):
                if gradient is not None:
                    total += gradient
            first, second = second - added.detach(), first
            first_grad, second_grad = second_grad, first_grad + input_grad
        set_random_state(outer_state, first.device)
        return None, first_grad + second_grad, *totals
