"""Joins overlapping pieces of audio without a dip or a bump in level."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor


def crossfade(ending: Tensor, beginning: Tensor) -> Tensor:
    """Fades from one `(..., samples)` signal to another that covers the same time.

    Equal signals need gains that sum to 1, and unrelated ones need squares that do. Their measured
    correlation chooses between the two.
    """
    count = ending.shape[-1]
    rising = ((torch.arange(count, device=ending.device) + 0.5) * math.pi / 2 / count).sin()
    falling = rising.flip(0)
    norms = ending.norm(dim=-1, keepdim=True) * beginning.norm(dim=-1, keepdim=True)
    correlation = ((ending * beginning).sum(-1, keepdim=True) + 1e-12) / (norms + 1e-12)
    # Opposite signals cancel, and no gain could bring them back.
    level = (1 + 2 * correlation.clamp(-0.75, 1) * rising * falling).sqrt()
    return (falling * ending + rising * beginning) / level


def join_pieces(pieces: Iterable[Tensor], overlap: int) -> Iterator[Tensor]:
    """Yields one signal in parts, from pieces that overlap by `overlap` samples."""
    ending = None
    for piece in pieces:
        if ending is not None:
            piece = torch.cat([crossfade(ending, piece[..., :overlap]), piece[..., overlap:]], -1)
        yield piece[..., :-overlap]
        ending = piece[..., -overlap:]
    if ending is not None:
        yield ending
