"""Residual vector quantisation by k-means, and the smoother that decodes it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

_ROUNDS, _REFINING_ROUNDS = 10, 3
_CONTEXT = 1  # stacks on each side that the smoother sees


def stacks_of(frames: Tensor, count: int) -> Tensor:
    """`(frames, channels)` to `(stacks, count * channels)`. The last frame fills the last stack."""
    whole = F.pad(frames.T, (0, -len(frames) % count), "replicate")
    return rearrange(whole, "c (t k) -> t (k c)", k=count)


def fit_codebooks(codebooks: Tensor, points: Tensor, seed: int) -> None:
    """Fills `(codebooks, codes, width)`. Each fits what the earlier ones leave of the `points`."""
    generator = torch.Generator().manual_seed(seed)
    residual = points
    for codebook in codebooks:
        codebook.copy_(_k_means(residual, len(codebook), generator))
        residual = residual - codebook[nearest(residual, codebook)]


def refine_codebooks(codebooks: Tensor, points: Tensor) -> None:
    """Moves each code a little towards the `points`, so that it keeps roughly its meaning."""
    residual = points
    for codebook in codebooks:
        for _ in range(_REFINING_ROUNDS):
            means, members = _means_of_members(residual, codebook)
            codebook.copy_(means.where(members > 0, codebook))
        residual = residual - codebook[nearest(residual, codebook)]


def residual_codes(codebooks: Tensor, points: Tensor) -> Tensor:
    """`(points, width)` to `(points, codebooks)` codes."""
    residual = points
    codes = []
    for codebook in codebooks:
        codes.append(nearest(residual, codebook))
        residual = residual - codebook[codes[-1]]
    return torch.stack(codes, 1)


def summed_vectors(codebooks: Tensor, codes: Tensor) -> Tensor:
    """`(points, codebooks)` codes to the `(points, width)` that they stand for."""
    return codebooks[torch.arange(len(codebooks)), codes].sum(1)


def empty_smoother(inputs: int, outputs: int) -> Tensor:
    return torch.zeros((2 * _CONTEXT + 1) * inputs + 1, outputs)


def fitted_smoother(quantised: Sequence[Tensor], originals: Sequence[Tensor]) -> Tensor:
    """The least-squares map from each clip's `with_context` to its `(stacks, outputs)` original."""
    inputs = torch.cat([with_context(clip) for clip in quantised]).double()
    targets = torch.cat(list(originals)).double()
    ridge = 1e-3 * len(inputs) * torch.eye(inputs.shape[1], device=inputs.device)
    smoother: Tensor = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets)
    return smoother


def with_context(stacks: Tensor) -> Tensor:
    """`(stacks, width)` to each stack beside its neighbours, and a 1 for the bias."""
    longer = F.pad(stacks.T, (_CONTEXT, _CONTEXT), "replicate").T
    return F.pad(longer.unfold(0, 2 * _CONTEXT + 1, 1).flatten(1), (0, 1), value=1.0)


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """For each of `(points, width)`, the index of the nearest of `(centres, width)`."""
    sizes = centres.square().sum(1)
    costs = (torch.addmm(sizes, chunk, centres.T, alpha=-2) for chunk in points.split(2048))
    return torch.cat([cost.min(1).indices for cost in costs])


def _k_means(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Lloyd's algorithm from random points. A centre that attracts none starts again."""
    centres = points.new_zeros(count, points.shape[1])
    members = points.new_zeros(count, 1)
    for _ in range(_ROUNDS):
        drawn = points[torch.randint(len(points), (count,), generator=generator)]
        centres = centres.where(members > 0, drawn)
        means, members = _means_of_members(points, centres)
        centres = means.where(members > 0, centres)
    return centres


def _means_of_members(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the points that are nearest to each centre, and their `(centres, 1)` count."""
    chosen = nearest(points, centres)
    members = chosen.bincount(minlength=len(centres))[:, None]
    return torch.zeros_like(centres).index_add_(0, chosen, points) / members, members
