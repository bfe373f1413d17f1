"""Sends float32 matrix products to oneDNN, on the CPUs where it is faster than PyTorch's choice.

PyTorch gives them to MKL, which leaves AVX-512 unused on an AMD processor. oneDNN is part of the
same PyTorch build, and is twice as fast there. The kernel follows from the CPU and the shapes
alone, never from a timing, so a continued run computes exactly what an unbroken one would.
"""

import warnings
from functools import cache

import torch
from torch import DispatchKeySet, Tensor

# oneDNN compiles a kernel for each new shape, in about the time that MKL takes for a product of so
# many multiplications.
_FEWEST_MULTIPLICATIONS = 10_000_000
_SHORTEST_SIDE = 32  # a thinner product waits for memory, whichever library computes it
_FEWEST_WEIGHTS = 500_000  # but oneDNN reads a large layer's weights twice as fast


@cache  # which also keeps the library alive: its kernels are withdrawn when it is collected
def use_fastest_matrix_products() -> torch.library.Library | None:
    """Call once the process is known to compute on its CPU. It holds for every network."""
    return route_products_to_onednn() if mkl_is_slow() else None


def mkl_is_slow() -> bool:
    """Whether this is an AMD processor with AVX-512, on which oneDNN has twice MKL's speed."""
    is_amd = torch.cpu.get_capabilities().get("sse4a")  # no other maker has these instructions
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(is_amd and uses_avx512 and torch.backends.mkldnn.is_available())


def route_products_to_onednn() -> torch.library.Library:
    """Replace the CPU kernels of `mm` and `addmm`, for as long as the result is kept.

    Every linear layer and its gradients end in these two, so no network needs to know.
    """
    usual_mm = torch.library.get_kernel("aten::mm", "CPU")
    usual_addmm = torch.library.get_kernel("aten::addmm", "CPU")

    def mm(keys: DispatchKeySet, left: Tensor, right: Tensor) -> Tensor:
        if _suits_onednn(left, right):
            return _onednn_product(left, right, None)
        product: Tensor = usual_mm.call_boxed(keys, left, right)
        return product

    def addmm(
        keys: DispatchKeySet, bias: Tensor, left: Tensor, right: Tensor, **factors: float
    ) -> Tensor:
        is_bias = bias.shape == right.shape[1:] and bias.dtype == right.dtype and not factors
        if is_bias and _suits_onednn(left, right):
            return _onednn_product(left, right, bias.contiguous())
        product: Tensor = usual_addmm.call_boxed(keys, bias, left, right, **factors)
        return product

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is being replaced
        library.impl("mm", mm, "CPU", with_keyset=True)
        library.impl("addmm", addmm, "CPU", with_keyset=True)
    return library


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    if not (left.dtype == right.dtype == torch.float32 and left.ndim == right.ndim == 2):
        return False
    (rows, inner), columns = left.shape, right.shape[1]
    if inner != len(right) or rows == 0 or min(inner, columns) < _SHORTEST_SIDE:
        return False
    if rows < _SHORTEST_SIDE:  # as when a language model decodes, a token at a time
        return right.numel() >= _FEWEST_WEIGHTS and right.T.is_contiguous()
    return rows * inner * columns >= _FEWEST_MULTIPLICATIONS


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    """`(rows, inner)` times `(inner, columns)`, plus `(columns,)`."""
    if not right.T.is_contiguous():  # with gaps between its rows, oneDNN would take a slow path
        right = right.contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")
    return product
