"""Finds each token's frames while the voice trains, as in Glow-TTS (arXiv 2005.11129).

It is small, and separate from the text encoder, because a network that can memorise the clips fits
any alignment equally well.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.alignment import detour_from_even_pace, gaussian_scores, search_alignment
from models.layers.convolution import Conv, zeroed
from models.layers.dropout import Dropout
from models.quick.frames import ENVELOPE, VOICED, channel_scales
from models.vits.encoders import Gaussian

_CEPSTRA = 16
_LOUDNESS_REPEATS = 2  # so that a pause is not taken for a quiet consonant
_FEATURES = 1 + 2 * _CEPSTRA + _LOUDNESS_REPEATS
_SLOPE_GAIN = 1.25  # brings the slopes to about unit variance
_MIN_LOG_STD = -1.0
_EVEN_PACE_WEIGHT, _SEARCH_NOISE = 6.0, 3.0  # at a `noise` of 1


class TokenAligner(nn.Module):
    def __init__(self, symbols: int, base_channels: int, reads_letters: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(symbols, 64)
        # A letter's sound depends on the letters around it, far more than a phoneme's does.
        self.context = Conv(64, 128, 7 if reads_letters else 3)
        self.spelling = Conv(128, 128, 3) if reads_letters else None
        self.dropout = Dropout(0.1)
        self.from_base = nn.Linear(base_channels, 128) if base_channels else None
        self.output = zeroed(Conv(128, 2 * _FEATURES))

    def forward(self, tokens: Tensor, mask: Tensor, base_states: Tensor) -> Gaussian:
        """`(batch, tokens)` ids to each token's Gaussian over `alignment_features`."""
        hidden = self.context(self.embedding(tokens) * mask)
        if self.spelling is not None:
            hidden = self.spelling(self.dropout(F.gelu(hidden)) * mask)
        if self.from_base is not None:
            hidden = hidden + self.from_base(base_states)
        mean, log_std = self.output(F.gelu(hidden)).float().chunk(2, dim=2)
        return Gaussian(mean, log_std.clamp(min=_MIN_LOG_STD))


def alignment_features(frames: Tensor, mask: Tensor) -> Tensor:
    """Normalised `(batch, frames, channels)` to their voicing, coarse envelope and its slopes."""
    frames = frames / channel_scales(frames.device) * mask
    cepstra = frames[..., ENVELOPE][..., :_CEPSTRA]
    padded = F.pad(cepstra, (0, 0, 1, 1))
    slopes = _SLOPE_GAIN * (padded[:, 2:] - padded[:, :-2])
    loudness = cepstra[..., :1].expand(-1, -1, _LOUDNESS_REPEATS)
    return torch.cat([frames[..., VOICED, None] / 2, cepstra, slopes, loudness], dim=2)


def best_alignment(
    features: Tensor, tokens: Gaussian, frame_mask: Tensor, token_mask: Tensor, noise: float
) -> Tensor:
    """`(batch, frames, tokens)` of 0 and 1.

    `noise`, from 1 to 0, makes the search explore around an even pace, while the aligner is new.
    """
    scores = gaussian_scores(features, *tokens)
    if noise:
        detour = detour_from_even_pace(frame_mask, token_mask)
        scores += noise * (_SEARCH_NOISE * torch.randn_like(scores) - _EVEN_PACE_WEIGHT * detour)
    return search_alignment(scores, frame_mask, token_mask)


def alignment_loss(features: Tensor, aligned: Gaussian, frame_mask: Tensor) -> Tensor:
    """The negative log-likelihood per feature of each frame, under its token's Gaussian."""
    distance = (features - aligned.mean) * torch.exp(-aligned.log_std)
    nll = (aligned.log_std + distance.square() / 2).mean(2, keepdim=True)
    return (nll * frame_mask).sum() / frame_mask.sum()
