"""Residual vector quantisation of mel frames, fitted by k-means."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.speechlm.residual_codes import (
    empty_smoother,
    fit_codebooks,
    fitted_smoother,
    residual_codes,
    stacks_of,
    summed_vectors,
    with_context,
)
from models.speechlm.settings import CodecSettings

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
        self.register_buffer("smoother", empty_smoother(width, width))

    def fit(self, mels: Sequence[Tensor], seed: int) -> None:
        """Fits the floor, the codebooks and the smoother to `(mels, frames)` log-mels."""
        bands = torch.cat(list(mels), 1)
        self.floor[:, 0] = bands.kthvalue(1 + int(_FLOOR_QUANTILE * bands.shape[1]), 1).values
        fit_codebooks(self.codebooks, torch.cat([self._features(mel) for mel in mels]), seed)
        quantised = [summed_vectors(self.codebooks, self.encode(mel)) for mel in mels]
        self.smoother.copy_(fitted_smoother(quantised, [self._stacks(mel) for mel in mels]))

    def encode(self, mel: Tensor) -> Tensor:
        """`(mels, frames)` to `(stacks, codebooks)` codes."""
        return residual_codes(self.codebooks, self._features(mel))

    def decode(self, codes: Tensor) -> Tensor:
        """`(stacks, codebooks)` codes to `(mels, frames)`."""
        stacks = with_context(summed_vectors(self.codebooks, codes)) @ self.smoother
        return rearrange(stacks, "t (k m) -> m (t k)", k=self.stacked) + self.floor

    def _features(self, mel: Tensor) -> Tensor:
        """Below each band's floor lies only noise, on which no code should be spent."""
        return F.softplus(self._stacks(mel), beta=2)

    def _stacks(self, mel: Tensor) -> Tensor:
        return stacks_of((mel - self.floor).T, self.stacked)
