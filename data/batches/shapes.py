"""Padding, to the longest of a batch or to one of a few fixed sizes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from utils.run.hardware.compiling import compiles
from utils.run.settings import RunSettings

_SMALLEST = 32


def wants_fixed_shapes(config: RunSettings, accelerator: Accelerator) -> bool:
    """cuDNN plans each new shape, and a CUDA graph is recorded for it. A CPU just computes more."""
    if config.dataset_params.fixed_shapes is not None:
        return config.dataset_params.fixed_shapes
    return accelerator.device.type != "cpu" or compiles(accelerator)


def fixed_size(length: int) -> int:
    """The first of 32, 48, 64, 96, 128, 192, ... that holds `length`."""
    step = 2 ** (max(length - 1, _SMALLEST - 1).bit_length() - 2)
    return max(_SMALLEST, length + -length % step)


def padded(tensors: Sequence[Tensor], fixed: bool = False) -> tuple[Tensor, Tensor]:
    """Pads the tensors' last axis with zeros, and stacks them. Also returns their lengths."""
    lengths = [tensor.shape[-1] for tensor in tensors]
    size = fixed_size(max(lengths)) if fixed else max(lengths)
    rows = [F.pad(tensor, (0, size - tensor.shape[-1])) for tensor in tensors]
    return torch.stack(rows), torch.tensor(lengths)


def padded_seconds(seconds: Sequence[float], frame_lengths: Tensor, frames: int) -> float:
    """The seconds in a batch with `(batch,)` `frame_lengths`, once it is padded to `frames`."""
    return len(seconds) * max(seconds) * (frames / int(frame_lengths.max()))
