"""Adversarial, feature and spectral losses: unweighted float32 scalars."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from models.vocoders.discriminators import DiscriminatorOutput
from models.vocoders.pqmf import BANDS, split_bands
from utils.spectrograms import centred_stft, magnitudes

Criterion = Literal["least_squares", "hinge"]


def discriminator_loss(
    real: DiscriminatorOutput, fake: DiscriminatorOutput, criterion: Criterion = "least_squares"
) -> Tensor:
    """Small when real audio scores 1, and generated audio 0 (by the hinge, -1 or less)."""
    real_loss = adversarial_loss(real, criterion)
    if criterion == "hinge":
        return real_loss + _summed(fake, lambda score: F.relu(1 + score))
    return real_loss + _summed(fake, torch.square)


def adversarial_loss(fake: DiscriminatorOutput, criterion: Criterion = "least_squares") -> Tensor:
    """Small when the discriminators score the audio 1."""
    if criterion == "hinge":
        return _summed(fake, lambda score: F.relu(1 - score))
    return _summed(fake, lambda score: (score - 1).square())


def feature_loss(real: DiscriminatorOutput, fake: DiscriminatorOutput) -> Tensor:
    """Mean absolute difference between the two signals' activations, summed over layers."""
    pairs = zip(fake.features, real.features, strict=True)
    # With so small a `beta` this is the L1 loss. Unlike `l1_loss`, it is a single operation, and
    # keeps no copy of each difference for the backward pass.
    return _total(
        F.smooth_l1_loss(feature.float(), target.detach().float(), beta=1e-12)
        for feature, target in pairs
    )


def _summed(output: DiscriminatorOutput, error_of: Callable[[Tensor], Tensor]) -> Tensor:
    errors = [error_of(score.float()) for score in output.scores]
    if output.mask is None:
        return _total(error.mean() for error in errors)
    return _total((error * output.mask).sum() / output.mask.sum() for error in errors)


def _total(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).sum()


def stft_loss(real: Tensor, fake: Tensor, sizes: Sequence[int] = (256, 1024, 2048)) -> Tensor:
    """Multi-resolution STFT loss (Yamamoto et al., arXiv 1910.11480) on `(batch, 1, samples)`.

    It sees single harmonics and single pitch pulses, both of which a mel spectrogram blurs.
    """
    losses = []
    for size in sizes:
        target, generated = magnitudes(real, size), magnitudes(fake, size)
        convergence = (generated - target).norm() / target.norm()
        losses.append(convergence + F.l1_loss(generated.log(), target.log()))
    return _total(losses) / len(sizes)


def subband_loss(real: Tensor, fake: Tensor, sizes: Sequence[int] = (256, 1024, 2048)) -> Tensor:
    """`stft_loss` within each PQMF band, over windows that last as long as `sizes` samples.

    Splitting undoes merging, so for multi-band MelGAN these are the bands that it generated.
    """
    real, fake = (rearrange(split_bands(x), "b band t -> (b band) 1 t") for x in (real, fake))
    return stft_loss(real, fake, [size // BANDS for size in sizes])


def phase_loss(real: Tensor, fake: Tensor, size: int = 1024) -> Tensor:
    """How far the phase's steps between frames and between bins are from the recording's.

    These are the instantaneous frequency and the group delay (Ai and Ling, arXiv 2211.15974), which
    a mel determines, unlike the phase itself. Each bin counts by its real magnitude.
    """
    target, generated = centred_stft(real, size), centred_stft(fake, size)
    weights = _length(target.real, target.imag)
    ratio = generated * target.conj()
    length = _length(ratio.real, ratio.imag)
    cosine, sine = ratio.real / length, ratio.imag / length
    over_bins = _length(cosine.diff(dim=1), sine.diff(dim=1)) * weights[:, 1:]
    over_frames = _length(cosine.diff(dim=2), sine.diff(dim=2)) * weights[:, :, 1:]
    return (over_bins.mean() + over_frames.mean()) / weights.mean()


def _length(x: Tensor, y: Tensor) -> Tensor:
    return (x.square() + y.square() + 1e-10).sqrt()
