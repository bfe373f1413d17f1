"""Tunes a process that computes on its CPU: its matrix products, its heap and its kernel cache."""

import ctypes
import gc
import os
import platform

from utils.matrix_products import use_fastest_matrix_products

KERNELS_TO_INFER = 256  # a decoder's windows need about a hundred

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def tune_cpu(kernels: int | None = None, keeps_freed_memory: bool = True) -> None:
    """Call before the first convolution. `kernels` is how many of them oneDNN may keep.

    It compiles a kernel for each shape, and by default keeps a thousand. Where shapes are ever
    new, those lie strewn over the heap, and tensors do not fit between them. A process that
    runs for weeks should not keep its freed memory, or its heap stays at its highest mark.
    """
    use_fastest_matrix_products()
    if keeps_freed_memory:
        _keep_freed_memory()
    if kernels is not None:
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, str(kernels))


def release_freed_memory() -> None:
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _keep_freed_memory() -> None:
    """Stop glibc from returning large tensors to the kernel, which zeroes them anew each time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
