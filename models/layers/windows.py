"""Runs a convolutional network over a sequence in windows of a few sizes.

oneDNN compiles a kernel for each length that it meets, which takes as long as running it on a
sentence. Windows come again, so their kernels are compiled once.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def in_windows(
    network: Callable[[Tensor], Tensor], x: Tensor, *, rate: int, reach: int, largest: int
) -> Tensor:
    """`network(x)`, from `(batch, time, inputs)` to `(batch, time * rate, outputs)`.

    An output depends on the inputs up to `reach` steps to either side. A window's size is a power
    of two, and at most `largest` unless the reach needs more.
    """
    length = x.shape[1]
    smallest = 2 * _power_of_two_within(4 * reach)  # so that margins are under half of a window
    if length < smallest:
        return network(x)
    pieces = []
    done = 0  # input steps whose output is in `pieces`
    while done < length:
        start = max(0, done - reach)
        size = max(smallest, _power_of_two_within(min(largest, length - start)))
        start = min(start, length - size)
        end = start + size
        exact_end = end if end == length else end - reach
        output = network(x[:, start:end])
        pieces.append(output[:, (done - start) * rate : (exact_end - start) * rate])
        done = exact_end
    return torch.cat(pieces, dim=1)


def _power_of_two_within(limit: int) -> int:
    return 1 << (max(1, limit).bit_length() - 1)
