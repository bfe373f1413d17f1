"""A leaky ReLU that trains in half the memory."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    """`F.leaky_relu`, for a positive slope and any shape.

    PyTorch's keeps its input for the backward pass. This keeps its output, which has the same
    signs, and which the next layer keeps anyway.
    """
    if not (torch.is_grad_enabled() and x.requires_grad) or torch.compiler.is_compiling():
        return F.leaky_relu(x, slope)
    return _LeakyRelu.apply(x, slope)


class _LeakyRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float) -> Tensor:
        output = F.leaky_relu(x, slope)
        ctx.save_for_backward(output)
        ctx.slope = slope
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (gradient,) = gradients
        (output,) = ctx.saved_tensors
        return torch.ops.aten.leaky_relu_backward(gradient, output, ctx.slope, True), None
