"""Convolutions over time-major sequences, each in the form that is fastest on its device."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.matrix_forms import (
    WINOGRAD_KERNELS,
    Convolution,
    fourier_convolution,
    unrolled_convolution,
    winograd_convolution,
)

# With fewer channels than this, copying the windows costs more than the matrix product saves.
_WIDE = 128
# On a longer depthwise kernel in bf16, oneDNN can hang (seen with torch 2.14 and AMX).
_LONGEST_IN_BF16 = 13


class Conv(nn.Conv1d):
    """`(batch, time, inputs)` to `(batch, ceil(time / stride), outputs)`, for an odd kernel.

    Parameters and results are those of a zero-padded `nn.Conv1d`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_size: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        padding = dilation * (kernel_size // 2)
        super().__init__(inputs, outputs, kernel_size, stride, padding, dilation, groups, bias)

    def forward(self, input: Tensor) -> Tensor:
        return self.prepared()(input)

    def prepared(self) -> Convolution:
        """This convolution with its weight normalised and laid out, to apply to several inputs."""
        weight, bias = self.weight, self.bias
        kernel, stride = self.kernel_size[0], self.stride[0]
        dense = self.groups == 1 and self.dilation[0] == 1
        if dense and kernel == stride == 1:
            return partial(F.linear, weight=weight.squeeze(2), bias=bias)
        wide = min(self.in_channels, self.out_channels) >= _WIDE
        is_trained_eagerly = self.training and not torch.compiler.is_compiling()
        if wide and self.dilation[0] == 1 and bias is not None and is_trained_eagerly:
            if _is_cpu_float32(weight):
                if self._suits_fourier():
                    return fourier_convolution(weight, bias, stride, self.groups)
                if dense and stride == 1 and kernel in WINOGRAD_KERNELS:
                    return winograd_convolution(weight, bias)
                if dense:
                    return unrolled_convolution(weight, bias, stride)
            # The other two forms cancel large terms, for which bf16 has too few digits.
            if dense and _is_avx512_bf16(weight):
                return unrolled_convolution(weight.bfloat16(), bias, stride)
        if weight.is_cpu and weight.shape[1] == 1 < self.groups and kernel > _LONGEST_IN_BF16:
            return partial(self._in_float32, weight=weight)
        is_depthwise = self.groups == self.in_channels == self.out_channels > 1
        if is_depthwise and stride == 1 and self.training and _is_cpu_float32(weight):
            return partial(self._folded, weight=weight)
        return partial(self._channels_last, weight=weight)

    def _folded(self, x: Tensor, weight: Tensor) -> Tensor:
        """Time as the height of an image, with a column for each phase of the dilation.

        oneDNN trains a depthwise convolution twice as fast that way, and a dilated one 14 times.
        """
        time, dilation = x.shape[1], self.dilation[0]
        columns = F.pad(x, (0, 0, 0, -time % dilation)).unflatten(1, (-1, dilation))
        image = F.conv2d(
            columns.permute(0, 3, 1, 2),
            weight.unsqueeze(3),
            self.bias,
            padding=(self.kernel_size[0] // 2, 0),
            groups=self.groups,
        )
        return image.permute(0, 2, 3, 1).flatten(1, 2)[:, :time]

    def _suits_fourier(self) -> bool:
        """HiFi-GAN's residual blocks and its scale discriminator, where it was measured to pay."""
        if self.groups == 1:
            return 7 <= self.kernel_size[0] <= 41 and self.in_channels == self.out_channels
        return 21 <= self.kernel_size[0] <= 41 and self.in_channels >= 8 * self.groups

    def _in_float32(self, x: Tensor, weight: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return self._channels_last(x.to(weight.dtype), weight)

    def _channels_last(self, x: Tensor, weight: Tensor) -> Tensor:
        image = F.conv2d(
            _as_image(x),
            weight.unsqueeze(2),
            self.bias,
            stride=(1, self.stride[0]),
            padding=(0, int(self.padding[0])),
            dilation=(1, self.dilation[0]),
            groups=self.groups,
        )
        return _as_sequence(image)


class Upsample(nn.ConvTranspose1d):
    """Transposed convolution from `(batch, time, inputs)` to `(batch, time * rate, outputs)`."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int, rate: int) -> None:
        super().__init__(inputs, outputs, kernel_size, rate, padding=(kernel_size - rate) // 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        image = F.conv_transpose2d(
            _as_image(input),
            self.weight.unsqueeze(2),
            self.bias,
            stride=(1, self.stride[0]),
            padding=(0, int(self.padding[0])),
        )
        return _as_sequence(image)


def zeroed(conv: Conv) -> Conv:
    """Make `conv` output zeros at first, so that the layer it feeds starts as the identity."""
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


def _is_cpu_float32(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _is_avx512_bf16(weight: Tensor) -> bool:
    """Whether `weight` is used in bf16, on a CPU that has vector instructions for it but no AMX."""
    if not (weight.is_cpu and torch.is_autocast_enabled("cpu")):
        return False
    capabilities = torch.cpu.get_capabilities()
    has_only_vectors = capabilities.get("avx512_bf16", False) and not capabilities.get("amx_bf16")
    return has_only_vectors and torch.get_autocast_dtype("cpu") == torch.bfloat16


def _as_image(x: Tensor) -> Tensor:
    """A time-major sequence is a channels-last image one pixel high, so this copies nothing."""
    return x.unsqueeze(1).permute(0, 3, 1, 2)


def _as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)
