"""Convolutions over time-major sequences, each in the form that is fastest on its device."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.image_forms import (
    as_image,
    as_sequence,
    folded_convolution,
    plain_convolution,
    polyphase_convolution,
)
from models.layers.matrix_forms import (
    WINOGRAD_KERNELS,
    Convolution,
    fourier_convolution,
    unrolled_convolution,
    winograd_convolution,
)
from utils.matrix_products import mkl_is_slow

# With fewer channels than this, copying the windows costs more than the matrix product saves.
_WIDE = 128
_VERY_WIDE = 512  # among the stock networks, only a discriminator's last layers are this wide
_NARROW_GROUP = 4  # input channels, as in the scale discriminators of VITS and MelGAN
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
        """Returns this convolution as a function, with its weight normalised and laid out once."""
        weight = self.weight
        kernel, stride, dilation = self.kernel_size[0], self.stride[0], self.dilation[0]
        if self._is_dense and kernel == stride == 1:
            return partial(F.linear, weight=weight.squeeze(2), bias=self.bias)
        if self.training and weight.is_cpu:
            faster_form = self._cpu_training_form(weight)
            if faster_form is not None:
                return faster_form
        plain = plain_convolution(weight, self.bias, stride, dilation, self.groups)
        is_depthwise = self.groups > 1 and weight.shape[1] == 1
        if weight.is_cpu and is_depthwise and kernel > _LONGEST_IN_BF16:
            return partial(_without_autocast, plain, weight.dtype)
        return plain

    def _cpu_training_form(self, weight: Tensor) -> Convolution | None:
        """The form that trains such a layer fastest, or None if that is the plain one.

        The choice rests on the CPU, the precision and the sizes, so it is the same in every run.
        """
        kernel, stride, dilation = self.kernel_size[0], self.stride[0], self.dilation[0]
        is_float32 = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        is_depthwise = self.groups == self.in_channels == self.out_channels > 1
        is_compiling = torch.compiler.is_compiling()
        is_bf16 = not is_compiling and _is_avx512_bf16()
        can_fold = is_float32 or (is_bf16 and kernel <= _LONGEST_IN_BF16)
        if is_depthwise and stride == 1 and can_fold:
            return folded_convolution(weight, self.bias, dilation)
        if is_compiling:  # the compiler makes its own choice
            return None
        if self.groups > 1 and stride > 1 and dilation == 1 and weight.shape[1] == _NARROW_GROUP:
            return polyphase_convolution(weight, self.bias, stride, self.groups)
        if is_float32:
            return self._float32_matrix_form(weight)
        return self._bf16_matrix_form(weight) if is_bf16 else None

    def _float32_matrix_form(self, weight: Tensor) -> Convolution | None:
        is_wide = min(self.in_channels, self.out_channels) >= _WIDE
        if not is_wide or self.dilation[0] > 1 or self.bias is None:
            return None
        # In these layers, batched and thin products are much of a matrix form's time, and those
        # always go to MKL.
        if mkl_is_slow():
            if self._suits_fourier and self.stride[0] >= 4:
                return polyphase_convolution(weight, self.bias, self.stride[0], self.groups)
            if self._is_dense and self.in_channels == self.out_channels < _VERY_WIDE:
                return None
        if self._suits_fourier:
            return fourier_convolution(weight, self.bias, self.stride[0], self.groups)
        if self._suits_winograd:
            return winograd_convolution(weight, self.bias, torch.float32)
        return unrolled_convolution(weight, self.bias, self.stride[0]) if self._is_dense else None

    def _bf16_matrix_form(self, weight: Tensor) -> Convolution | None:
        is_wide = min(self.in_channels, self.out_channels) >= _VERY_WIDE
        if not (is_wide and self._is_dense) or self.bias is None:
            return None
        if self._suits_winograd:
            return winograd_convolution(weight, self.bias, torch.bfloat16)
        return unrolled_convolution(weight.bfloat16(), self.bias, self.stride[0])

    @property
    def _suits_winograd(self) -> bool:
        return self._is_dense and self.stride[0] == 1 and self.kernel_size[0] in WINOGRAD_KERNELS

    @property
    def _is_dense(self) -> bool:
        return self.groups == 1 and self.dilation[0] == 1

    @property
    def _suits_fourier(self) -> bool:
        """True for HiFi-GAN's residual blocks and scale discriminator, where that form pays."""
        if self.groups == 1:
            return 7 <= self.kernel_size[0] <= 41 and self.in_channels == self.out_channels
        return 21 <= self.kernel_size[0] <= 41 and self.in_channels >= 8 * self.groups


class Upsample(nn.ConvTranspose1d):
    """Transposed convolution from `(batch, time, inputs)` to `(batch, time * rate, outputs)`."""

    def __init__(self, inputs: int, outputs: int, kernel_size: int, rate: int) -> None:
        super().__init__(inputs, outputs, kernel_size, rate, padding=(kernel_size - rate) // 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        stride, padding = (1, self.stride[0]), (0, int(self.padding[0]))
        weight = self.weight.unsqueeze(2)
        image = F.conv_transpose2d(as_image(input), weight, self.bias, stride, padding)
        return as_sequence(image)


def zeroed(conv: Conv) -> Conv:
    """Make `conv` output zeros at first, so that the layer it feeds starts as the identity."""
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


def _without_autocast(convolve: Convolution, dtype: torch.dtype, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return convolve(x.to(dtype))


def _is_avx512_bf16() -> bool:
    """Whether this pass is in bf16, on a CPU that has vector instructions for it but no AMX."""
    if not (torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16):
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16")) and not capabilities.get("amx_bf16")
