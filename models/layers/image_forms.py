"""Convolutions of time-major sequences, as the two-dimensional ones that oneDNN and cuDNN run best.

Each function lays the weight out once and returns the convolution, as in `matrix_forms`. A weight
is `(outputs, inputs / groups, kernel)`, and the padding is that of `Conv`.
"""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from models.layers.matrix_forms import Convolution, taps_by_phase, without_large_copies


def plain_convolution(
    weight: Tensor, bias: Tensor | None, stride: int, dilation: int, groups: int
) -> Convolution:
    """Time as the width of a channels-last image. This form serves any device and any layer."""
    padding = dilation * (weight.shape[2] // 2)

    def convolve(x: Tensor) -> Tensor:
        image = F.conv2d(
            as_image(x), weight.unsqueeze(2), bias, (1, stride), (0, padding), (1, dilation), groups
        )
        return as_sequence(image)

    return convolve


def folded_convolution(weight: Tensor, bias: Tensor | None, dilation: int) -> Convolution:
    """Depthwise, with time as an image's height and a column for each phase of the dilation.

    oneDNN trains a depthwise convolution twice as fast that way, and a dilated one 14 times.
    """
    channels, _, kernel = weight.shape
    padding = kernel // 2, 0

    def convolve(x: Tensor) -> Tensor:
        length = x.shape[1]
        columns = F.pad(x, (0, 0, 0, -length % dilation)).unflatten(1, (-1, dilation))
        image = columns.permute(0, 3, 1, 2)
        image = F.conv2d(image, weight.unsqueeze(3), bias, padding=padding, groups=channels)
        return image.permute(0, 2, 3, 1).flatten(1, 2)[:, :length]

    return convolve


def polyphase_convolution(
    weight: Tensor, bias: Tensor | None, stride: int, groups: int
) -> Convolution:
    """Grouped and strided, with the stride's phases as further channels of each group.

    A group of four channels leaves most of a vector register empty. With its four phases it fills
    the register, and trains two to three times as fast.
    """
    kernel = weight.shape[2]
    weight = rearrange(taps_by_phase(weight, stride), "o i tap phase -> o (phase i) 1 tap")
    taps = weight.shape[3]

    def convolve(x: Tensor) -> Tensor:
        length = x.shape[1]
        padded_length = (-(-length // stride) + taps - 1) * stride
        x = F.pad(x, (0, 0, kernel // 2, padded_length - kernel // 2 - length))
        x = rearrange(x, "b (t phase) (g i) -> b t (g phase i)", phase=stride, g=groups)
        return as_sequence(F.conv2d(as_image(x), weight, bias, groups=groups))

    return without_large_copies(convolve)


def as_image(x: Tensor) -> Tensor:
    """`(batch, time, channels)` to `(batch, channels, 1, time)`, channels last, without a copy."""
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def as_sequence(image: Tensor) -> Tensor:
    """`(batch, channels, 1, time)` to `(batch, time, channels)`."""
    return image.permute(0, 2, 3, 1).squeeze(1)
