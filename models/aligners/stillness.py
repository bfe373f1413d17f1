"""Finds the stretches that are too quiet and too long to be a part of any phone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from models.layers.sequences import length_mask

# In natural logarithms of magnitude: 30 dB and 13 dB.
_LOUD_WITHIN, _FLOOR_WITHIN = 3.5, 1.5
_EVIDENCE = 20.0  # for a pause, in each such frame


def loud_frames(mel: Tensor, frame_lengths: Tensor) -> Tensor:
    """`(batch, mels, frames)` to a `(batch, frames)` mask of the frames near the clip's peak."""
    level = _levels(mel, frame_lengths).nan_to_num(-math.inf)
    return level > level.amax(1, keepdim=True) - _LOUD_WITHIN


def pause_evidence(mel: Tensor, frame_lengths: Tensor, frames: int) -> Tensor:
    """`(batch, frames)` to add to a pause's scores, inside stillness that lasts `frames` or more.

    Without it, a phone that often ends a sentence can learn to be the better model of room noise.
    """
    level = _levels(mel, frame_lengths)
    near_floor = level < level.nanquantile(0.1, dim=1, keepdim=True) + _FLOOR_WITHIN
    not_still = (~near_floor | loud_frames(mel, frame_lengths)).float()[:, None]
    reach = frames // 2
    core = 1 - F.max_pool1d(F.pad(not_still, (reach, reach), value=1.0), 2 * reach + 1, 1)
    # It grows back only half the way, which leaves the edges to the model.
    return _EVIDENCE * F.max_pool1d(core, 2 * (reach // 2) + 1, 1, reach // 2)[:, 0]


def _levels(mel: Tensor, frame_lengths: Tensor) -> Tensor:
    mask = length_mask(frame_lengths, mel.shape[2])[..., 0]
    return mel.float().logsumexp(1).where(mask, torch.nan)
