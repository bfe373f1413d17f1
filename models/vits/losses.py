"""The losses that tie the posterior to the text's prior, and the pace to the speaker's."""

import torch
from torch import Tensor

from models.vits.encoders import Gaussian


def kl_loss(flowed: Tensor, posterior: Gaussian, prior: Gaussian, frame_mask: Tensor) -> Tensor:
    """A one-sample estimate of the KL divergence: summed over channels, per valid frame.

    `flowed`, `(batch, frames, latent_channels)`, is the posterior's sample after the flow.
    """
    log_std = prior.log_std.float()
    distance = (flowed.float() - prior.mean.float()).square() * torch.exp(-2 * log_std)
    divergence = log_std - posterior.log_std.float() - 0.5 + 0.5 * distance
    return (divergence * frame_mask).sum() / frame_mask.sum()


def pace_loss(log_durations: Tensor, durations: Tensor, token_mask: Tensor) -> Tensor:
    """Poisson deviance per token, which is least when predictions are the mean true durations.

    All three are `(batch, tokens, 1)`. Likelihood alone puts the typical prediction below the mean,
    especially while alignments still jitter, which makes a voice speak too fast early in training.
    """
    expected = log_durations.exp() + 0.5  # speaking rounds up
    return duration_deviance(expected, durations, token_mask)


def duration_deviance(expected: Tensor, durations: Tensor, token_mask: Tensor) -> Tensor:
    """The Poisson deviance per token, of `(batch, tokens, 1)` frame counts."""
    deviance = expected - durations + durations * (durations.clamp(min=1) / expected).log()
    return (deviance * token_mask).sum() / token_mask.sum()
