"""Tunes a CPU's heap for steps that make and free the same large tensors again and again."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """Stop glibc from returning large tensors to the kernel, which zeroes them anew each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def keep_few_kernels() -> None:
    """For batches of ever new shapes. Call before the first convolution.

    oneDNN would keep a thousand kernels, strewn over the heap, and tensors would not fit between.
    """
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "32")
