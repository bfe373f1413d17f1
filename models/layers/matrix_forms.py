"""Convolutions as matrix products, which a CPU runs faster than its convolution kernels.

Each function lays the weight out once and returns the convolution, so that several inputs can share
that work. All pad with `kernel // 2` zeros on both sides.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor
from torch.utils.checkpoint import checkpoint

Convolution = Callable[[Tensor], Tensor]

WINOGRAD_KERNELS = (3, 5)
_TILE = 4  # outputs per Winograd tile; longer tiles lose too much float32 precision
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_LARGE_INPUT = 2**21  # values, beyond which a form spends a little time to save memory


def unrolled_convolution(weight: Tensor, bias: Tensor, stride: int) -> Convolution:
    """Multiplies all input windows with the `(outputs, inputs, kernel)` weight, in its dtype."""
    kernel = weight.shape[2]
    matrix = rearrange(weight, "outputs inputs tap -> outputs (tap inputs)")

    def convolve(x: Tensor) -> Tensor:
        windows = _Windows.apply(x.to(matrix.dtype), kernel, stride, kernel // 2)
        return F.linear(rearrange(windows, "b t tap c -> b t (tap c)"), matrix, bias)

    return without_large_copies(convolve)


def winograd_convolution(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Convolution:
    """Minimal filtering (Lavin and Gray, arXiv 1509.09308) for stride 1, computed in `dtype`.

    Four outputs cost 8 products in place of 20 with a kernel of 5, and 6 in place of 12 with 3.
    Rounding errors grow about fourfold, which in bf16 makes them 1.2%.
    """
    outputs, inputs, kernel = weight.shape
    points = _TILE + kernel - 1
    from_input, from_weight, to_output = _winograd_transforms(kernel, dtype)
    # Copied tap by tap: a product whose result has only five columns is slow, and PyTorch copies a
    # transposed matrix on a single thread.
    taps = torch.stack(weight.unbind(2)).flatten(1)
    with torch.autocast("cpu", enabled=False):
        transformed = (from_weight @ taps).to(dtype)
    # A product per point, not one `bmm`, whose gradient for the filters would need transposing.
    filters = transformed.view(points, outputs, inputs).unbind()

    def convolve(x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        tiles = _Windows.apply(x.to(dtype), points, _TILE, kernel // 2)
        tiles = from_input @ rearrange(tiles, "b tile tap c -> tap (b tile c)")
        products = torch.stack(list(map(F.linear, tiles.view(points, -1, inputs), filters)))
        y = to_output @ products.view(points, -1)
        y = rearrange(y, "tap (b tile c) -> b (tile tap) c", b=batch, c=outputs)
        return y[:, :length] + bias.to(dtype)

    return convolve


@cache
def _winograd_transforms(kernel: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The input, weight and output transforms, by Toom-Cook's construction.

    The weight transform is float32, and absorbs the fractions that bf16 could not hold exactly.
    """
    size = _TILE + kernel - 1

    def evaluate(coefficients: int) -> Tensor:
        at_points = np.vander(_POINTS[: size - 1], coefficients, increasing=True)
        at_infinity = np.eye(coefficients)[-1]
        return torch.tensor(np.vstack([at_points, at_infinity]), dtype=torch.float64)

    from_input = evaluate(size).inverse().T.contiguous()
    fractions = from_input.abs().where(from_input.abs() > 1e-9, torch.inf).amin(1, keepdim=True)
    return (
        (from_input / fractions).round(decimals=6).to(dtype),
        (evaluate(kernel) * fractions).float(),
        evaluate(_TILE).T.contiguous().to(dtype),
    )


def fourier_convolution(weight: Tensor, bias: Tensor, stride: int, groups: int) -> Convolution:
    """Overlap-save: a tile's spectrum times the kernel's, for long kernels.

    A stride's phases count as channels. With 41 taps at stride 2, an output then costs 3 products
    in place of 21.
    """
    kernel = weight.shape[2]
    weight = taps_by_phase(weight, stride)
    taps = weight.shape[2]
    size = 32 if taps <= 11 else 64 if taps <= 21 else 128
    to_real, to_imaginary, from_real, from_imaginary = _fourier_transforms(size, taps)
    weight = rearrange(weight, "(g o) i tap phase -> tap g (phase i) o", g=groups)

    def spectrum(x: Tensor) -> tuple[Tensor, Tensor]:
        """`(time, groups, rows, columns)` to two `(frequencies * groups, rows, columns)`."""
        real = to_real[:, : len(x)] @ x.flatten(1)
        imaginary = to_imaginary[:, : len(x)] @ x.flatten(1)
        return real.view(-1, *x.shape[2:]), imaginary.view(-1, *x.shape[2:])

    kernel_real, kernel_imaginary = spectrum(weight)

    def output_spectrum(x: Tensor) -> tuple[Tensor, Tensor]:
        tiles = _Windows.apply(x, size * stride, (size - taps + 1) * stride, kernel // 2)
        pattern = "b tile (t phase) (g i) -> t g (b tile) (phase i)"
        x_real, x_imaginary = spectrum(
            rearrange(tiles, pattern, phase=stride, g=groups).contiguous()
        )
        # Times the kernel's conjugate, since a convolution layer correlates.
        real = (x_real @ kernel_real).baddbmm_(x_imaginary, kernel_imaginary)
        imaginary = (x_imaginary @ kernel_real).baddbmm_(x_real, kernel_imaginary, alpha=-1)
        return real.view(len(to_real), -1), imaginary.view(len(to_real), -1)

    def from_spectrum(real: Tensor, imaginary: Tensor, batch: int, length: int) -> Tensor:
        y = (from_real @ real).addmm_(from_imaginary, imaginary)
        y = rearrange(y, "t (g b tile o) -> b (tile t) (g o)", g=groups, b=batch, o=weight.shape[3])
        return y[:, : -(-length // stride)] + bias

    def convolve(x: Tensor) -> Tensor:
        if x.numel() <= _LARGE_INPUT:
            return from_spectrum(*output_spectrum(x), *x.shape[:2])
        # A few rows at a time, since the spectra on the way are several times their size.
        parts = x.split(max(1, _LARGE_INPUT // x[0].numel()))
        return torch.cat(
            [from_spectrum(*_recomputed(output_spectrum, part), *part.shape[:2]) for part in parts]
        )

    return convolve


def taps_by_phase(weight: Tensor, stride: int) -> Tensor:
    """`(outputs, inputs, kernel)` to `(outputs, inputs, ceil(kernel / stride), stride)`."""
    return F.pad(weight, (0, -weight.shape[2] % stride)).unflatten(2, (-1, stride))


def without_large_copies(convolve: Convolution) -> Convolution:
    """Wraps a form that copies its input, so that large copies are recomputed and not stored."""

    @wraps(convolve)
    def convolve_sparingly(x: Tensor) -> Tensor:
        return _recomputed(convolve, x) if x.numel() > _LARGE_INPUT else convolve(x)

    return convolve_sparingly


def _recomputed(function: Callable[[Tensor], Any], x: Tensor) -> Any:
    """`function(x)`, storing only `x`: the backward pass recomputes the intermediate values."""
    return checkpoint(function, x, use_reentrant=False, preserve_rng_state=False)


@cache
def _fourier_transforms(size: int, taps: int) -> list[Tensor]:
    """Four matrices: to a spectrum's real and imaginary parts, and back to the valid outputs."""
    forward = np.fft.rfft(np.eye(size), axis=0)
    unit = np.eye(size // 2 + 1)
    back = (np.fft.irfft(basis, axis=0)[: size - taps + 1] for basis in (unit, 1j * unit))
    matrices = forward.real, forward.imag, *back
    return [torch.tensor(matrix, dtype=torch.float32) for matrix in matrices]


class _Windows(torch.autograd.Function):
    """`(batch, time, channels)` to `(batch, ceil(time / step), size, channels)`, zero-padded.

    This is `Tensor.unfold`, whose own backward pass costs as much as the product it feeds.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int, step: int, left_padding: int) -> Tensor:
        length = x.shape[1]
        padded_length = (length - 1) // step * step + size
        ctx.geometry = length, padded_length, step, left_padding
        x = F.pad(x, (0, 0, left_padding, padded_length - left_padding - length))
        return x.unfold(1, size, step).transpose(2, 3)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,) = gradients
        length, padded_length, step, left_padding = ctx.geometry
        batch, count, size, channels = gradient.shape
        summed = gradient.new_zeros(batch, max(padded_length, left_padding + length), channels)
        for tap in range(0, size, step):  # as many taps at a time as cannot overlap
            taps = gradient[:, :, tap : tap + step]
            summed[:, tap:].unfold(1, taps.shape[2], step)[:, :count].mT.add_(taps)
        return summed[:, left_padding : left_padding + length], None, None, None
