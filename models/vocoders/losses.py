"""Least-squares adversarial losses and feature matching: unweighted float32 scalars."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from models.vocoders.discriminators import Verdict
from utils.spectrograms import magnitudes


def discriminator_loss(real: Verdict, fake: Verdict) -> Tensor:
    """Small when the discriminators score real audio 1 and generated audio 0."""
    return _distance(real, 1.0) + _distance(fake, 0.0)


def adversarial_loss(fake: Verdict) -> Tensor:
    """Small when the discriminators score generated audio 1."""
    return _distance(fake, 1.0)


def feature_loss(real: Verdict, fake: Verdict) -> Tensor:
    """Mean absolute difference between the two signals' activations, summed over layers."""
    pairs = zip(fake.features, real.features, strict=True)
    return _total(F.l1_loss(feature.float(), target.detach().float()) for feature, target in pairs)


def _distance(verdict: Verdict, target: float) -> Tensor:
    errors, mask = [(score.float() - target).square() for score in verdict.scores], verdict.mask
    return _total(e.mean() if mask is None else (e * mask).sum() / mask.sum() for e in errors)


def _total(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).sum()


def stft_loss(real: Tensor, fake: Tensor, sizes: Sequence[int] = (256, 1024, 2048)) -> Tensor:
    """Multi-resolution STFT loss (Yamamoto et al., arXiv 1910.11480) on `(batch, 1, samples)`.

    It sees single harmonics and single pitch pulses, both of which a mel spectrogram blurs.
    """
    losses = []
    for size in sizes:
        target, made = magnitudes(real, size), magnitudes(fake, size)
        convergence = (made - target).norm() / target.norm()
        losses.append(convergence + F.l1_loss(made.log(), target.log()))
    return _total(losses) / len(sizes)
