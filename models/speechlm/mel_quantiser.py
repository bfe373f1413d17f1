"""Residual vector quantisation of mel frames, fitted by k-means."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.speechlm.settings import CodecSettings

_ROUNDS = 10
_CONTEXT = 1  # stacks on each side that the smoother sees
_FLOOR_QUANTILE = 0.25


class MelQuantiser(nn.Module):
    """Stacks a few frames. Each codebook then quantises what the earlier ones left of the stack.

    The decoder is a least-squares map from neighbouring stacks, which smooths the steps between.
    """

    floor: Tensor
    codebooks: Tensor
    smoother: Tensor

    def __init__(self, settings: CodecSettings, n_mels: int) -> None:
        super().__init__()
        self.stacked = settings.stacked_frames
        width = settings.stacked_frames * n_mels
        shape = settings.codebooks, settings.codebook_size, width
        self.register_buffer("floor", torch.zeros(n_mels, 1))
        self.register_buffer("codebooks", torch.zeros(shape))
        self.register_buffer("smoother", torch.zeros((2 * _CONTEXT + 1) * width + 1, width))

    def fit(self, mels: Sequence[Tensor], seed: int) -> None:
        """Fits the floor, the codebooks and the smoother to `(mels, frames)` log-mels."""
        generator = torch.Generator().manual_seed(seed)
        bands = torch.cat(list(mels), 1)
        self.floor[:, 0] = bands.kthvalue(1 + int(_FLOOR_QUANTILE * bands.shape[1]), 1).values
        features = [self._features(mel) for mel in mels]
        residual = whole = torch.cat(features)
        for codebook in self.codebooks:
            codebook.copy_(_k_means(residual, len(codebook), generator))
            residual = residual - codebook[_nearest(residual, codebook)]
        quantised = (whole - residual).split([len(clip) for clip in features])
        inputs = torch.cat([_with_context(clip) for clip in quantised]).double()
        targets = torch.cat([self._stacks(mel) for mel in mels]).double()
        ridge = 1e-3 * len(inputs) * torch.eye(inputs.shape[1], device=inputs.device)
        self.smoother.copy_(torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets))

    def encode(self, mel: Tensor) -> Tensor:
        """`(mels, frames)` to `(stacks, codebooks)` codes."""
        residual = self._features(mel)
        codes = []
        for codebook in self.codebooks:
            codes.append(_nearest(residual, codebook))
            residual = residual - codebook[codes[-1]]
        return torch.stack(codes, 1)

    def decode(self, codes: Tensor) -> Tensor:
        """`(stacks, codebooks)` codes to `(mels, frames)`."""
        quantised = self.codebooks[torch.arange(len(self.codebooks)), codes].sum(1)
        stacks = _with_context(quantised) @ self.smoother
        return rearrange(stacks, "t (k m) -> m (t k)", k=self.stacked) + self.floor

    def _features(self, mel: Tensor) -> Tensor:
        """Below each band's floor lies only noise, on which no code should be spent."""
        return F.softplus(self._stacks(mel), beta=2)

    def _stacks(self, mel: Tensor) -> Tensor:
        whole = F.pad(mel - self.floor, (0, -mel.shape[1] % self.stacked), "replicate")
        return rearrange(whole, "m (t k) -> t (k m)", k=self.stacked)


def _with_context(stacks: Tensor) -> Tensor:
    """`(stacks, width)` to each stack beside its neighbours, and a 1 for the bias."""
    longer = F.pad(stacks.T, (_CONTEXT, _CONTEXT), "replicate").T
    return F.pad(longer.unfold(0, 2 * _CONTEXT + 1, 1).flatten(1), (0, 1), value=1.0)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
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
        nearest = _nearest(points, centres)
        members = nearest.bincount(minlength=count)[:, None]
        means = torch.zeros_like(centres).index_add_(0, nearest, points) / members
        centres = means.where(members > 0, centres)
    return centres
