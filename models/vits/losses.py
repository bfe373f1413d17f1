"""The loss that ties the posterior to the text's prior."""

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
