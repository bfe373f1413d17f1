"""Masks and slices of padded batches. Nothing here reads a value back from the device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """`(batch,)` lengths to a `(batch, size, 1)` mask."""
    return (torch.arange(size, device=lengths.device) < lengths[:, None]).unsqueeze(2)


def random_starts(lengths: Tensor, size: int) -> Tensor:
    """Draws the start of a slice of `size` within each of `(batch,)` lengths."""
    choices = (lengths - size + 1).clamp(min=1)
    return (torch.rand(lengths.shape, device=lengths.device) * choices).long()


def take_segments(x: Tensor, starts: Tensor, size: int) -> Tensor:
    """Slices of `(batch, channels, time)` from `(batch,)` starts: `(batch, channels, size)`."""
    positions = starts[:, None, None] + torch.arange(size, device=x.device)
    return x.gather(2, positions.expand(-1, x.shape[1], -1))


def clip_means(values: Tensor, mask: Tensor) -> Tensor:
    """Averages `(batch, time, channels)` to `(batch,)` in float32, ignoring the padding."""
    return time_means(values.float().mean(2, keepdim=True), mask)[:, 0, 0]


def time_means(values: Tensor, mask: Tensor) -> Tensor:
    """Averages `(batch, time, channels)` to `(batch, 1, channels)`, ignoring the padding."""
    return (values * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Sums `(..., frames, size)`, set `hop` apart, to `(..., samples)`. `hop` divides `size`."""
    parts = frames.split(hop, dim=-1)
    first, *later = (F.pad(part, (0, 0, n, len(parts) - 1 - n)) for n, part in enumerate(parts))
    return sum(later, start=first).reshape(*frames.shape[:-2], -1)
