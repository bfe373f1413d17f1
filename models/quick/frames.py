"""The numbers that describe one frame of speech, and a speaker's statistics of them.

The text side predicts these frames, and the decoder turns them into audio. Since they are measured
and not learnt, neither side has to wait for the other.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

CEPSTRA = 40
ONSET_LEVELS = 4

# Where each lies among a frame's channels.
LOG_PITCH = 0  # the logarithm of Hz, interpolated across unvoiced frames
VOICED = 1  # 0 or 1
ENVELOPE = slice(2, 2 + CEPSTRA)  # the mel cepstrum of the spectrum without its harmonics
ONSETS = slice(2 + CEPSTRA, 2 + CEPSTRA + ONSET_LEVELS)  # the level of each quarter of the frame
FRAME_CHANNELS = ONSETS.stop

_MIN_DEVIATION = 0.02  # a whispering speaker's pitch has none at all


def channel_scales(device: torch.device | None = None) -> Tensor:
    """`(FRAME_CHANNELS,)`: a normalised frame's deviations, larger where errors are heard more."""
    pitch_and_voicing = torch.ones(2, device=device)
    envelope = 3 / torch.arange(1, CEPSTRA + 1, device=device).sqrt()
    onsets = torch.full((ONSET_LEVELS,), 0.7, device=device)
    return torch.cat([pitch_and_voicing, envelope, onsets])


class FrameStatistics(NamedTuple):
    """Each field is `(..., FRAME_CHANNELS)`, and describes frames that are not normalised."""

    mean: Tensor
    deviation: Tensor
    voiced_mean: Tensor
    voiced_deviation: Tensor

    @classmethod
    def from_frames(cls, frames: Tensor) -> Self:
        """Measures one speaker's `(frames, FRAME_CHANNELS)`."""
        voiced = frames[frames[:, VOICED] > 0.5]
        if len(voiced) < 2:
            voiced = frames
        deviation = frames.std(0).clamp(min=_MIN_DEVIATION)
        voiced_deviation = voiced.std(0).clamp(min=_MIN_DEVIATION)
        return cls(frames.mean(0), deviation, voiced.mean(0), voiced_deviation)

    def normalised(self, frames: Tensor) -> Tensor:
        """`(..., frames, FRAME_CHANNELS)` with a mean of 0, and deviations of `channel_scales`."""
        return (frames - self.mean) / self.deviation * channel_scales(frames.device)

    def restored(self, normalised: Tensor) -> Tensor:
        return normalised / channel_scales(normalised.device) * self.deviation + self.mean

    def with_contrast(self, frames: Tensor, mask: Tensor, max_gain: float) -> Tensor:
        """Stretch predicted frames until they vary as much as the speaker's recordings do.

        A prediction hedges towards the mean, which flattens the melody and dulls the formants
        (Toda and Tokuda, 2007). `frames` is `(batch, frames, FRAME_CHANNELS)`, and not normalised.
        """
        voiced = ((frames[..., VOICED, None] > 0.5) & mask).float()
        centred = frames - self.voiced_mean
        voiced_count = voiced.sum(1, keepdim=True).clamp(min=1)
        deviation = ((centred.square() * voiced).sum(1, keepdim=True) / voiced_count).sqrt()
        gain = (self.voiced_deviation / (deviation + 1e-6)).clamp(1, max_gain)

        # The first cepstrum is the loudness, and stretching that would change the pauses.
        channel = torch.arange(FRAME_CHANNELS, device=frames.device)
        is_timbre = (channel > ENVELOPE.start) & (channel < ENVELOPE.stop)
        is_stretched = is_timbre | (channel == LOG_PITCH)
        return frames + centred * (gain - 1) * is_stretched.float()
