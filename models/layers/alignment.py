"""Hard monotonic alignments between frames and tokens (Kim et al., 2020, arXiv 2005.11129)."""

import math

import monotonic_align
import torch
from torch import Tensor


@torch.no_grad()
def gaussian_scores(frames: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Log-density of every frame under every token's diagonal Gaussian, in float32.

    `frames` is `(batch, frames, channels)`; `mean` and `log_std` are `(batch, tokens, channels)`.
    Returns `(batch, frames, tokens)`.
    """
    with torch.autocast(frames.device.type, enabled=False):
        frames, mean, log_std = frames.float(), mean.float(), log_std.float()
        precision = torch.exp(-2 * log_std)
        # Expanding the square avoids a (batch, frames, tokens, channels) tensor.
        constant = -(0.5 * math.log(2 * math.pi) + log_std + 0.5 * mean**2 * precision).sum(2)
        return constant[:, None] + frames @ (mean * precision).mT - 0.5 * frames**2 @ precision.mT


def with_noise(scores: Tensor, frame_mask: Tensor, token_mask: Tensor, scale: float) -> Tensor:
    """Scores plus noise of `scale` times their spread in each clip, so that a search explores."""
    valid = frame_mask & token_mask.mT
    count = valid.sum((1, 2), keepdim=True)
    centred = (scores - (scores * valid).sum((1, 2), keepdim=True) / count) * valid
    spread = (centred.square().sum((1, 2), keepdim=True) / count).sqrt()
    return scores + torch.randn_like(scores) * spread * scale


def search_alignment(scores: Tensor, frame_mask: Tensor, token_mask: Tensor) -> Tensor:
    """The monotonic path with the highest total of `(batch, frames, tokens)` scores, as 0 and 1.

    Every token gets a frame, so no clip may have fewer frames than tokens.
    """
    path: Tensor = monotonic_align.maximum_path(scores.contiguous(), frame_mask & token_mask.mT)
    return path


def alignment_from_durations(durations: Tensor, frames: int) -> Tensor:
    """`(batch, tokens)` frame counts to a `(batch, frames, tokens)` path of 0 and 1."""
    ends = durations.cumsum(1)[:, None]
    frame = torch.arange(frames, device=durations.device)[:, None]
    return ((frame < ends) & (frame >= ends - durations[:, None])).float()
