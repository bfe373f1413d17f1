"""Draws frames for an aligned text, by flow matching (Lipman et al., arXiv 2210.02747).

A regression would give the average of all the ways to say a text, in which pitch and envelope are
blurred and do not agree. The flow draws one of those ways, and draws all channels together.
"""

from itertools import cycle, islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.layers.convnext import ConvNextBlock
from models.layers.convolution import Conv
from models.layers.sequences import clip_means
from models.quick.frames import FRAME_CHANNELS, LOG_PITCH, channel_scales

_KERNEL = 9
_DILATIONS = (1, 2, 1, 4)  # so that the pitch can keep a shape over a few syllables
_TIME_FREQUENCIES = (1.5, 3.0, 6.0, 12.0)
_UNEXPLAINED_VARIANCE = 0.3  # of a normalised frame, roughly, once its text is known
_LATEST_TRAINING_TIME = 0.9  # after this, the noisy frames are nearly the answer
_PITCH_WEIGHT = 6.0  # pitch is one channel of many, but the one that is heard most


class Guidance(NamedTuple):
    """Classifier-free guidance (Ho and Salimans, arXiv 2207.12598), which articulates more clearly.

    Each prediction is moved away from the one that the flow makes without knowing the text.
    """

    textless: Tensor  # (batch, frames, channels): only the speaker and the timing
    strength: float


class FrameFlow(nn.Module):
    """At time 0 the frames are pure noise, and at time 1 they are speech."""

    scales: Tensor

    def __init__(self, channels: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("scales", channel_scales(), persistent=False)
        self.input = Conv(FRAME_CHANNELS, channels, 3)
        self.time = nn.Sequential(nn.Linear(2 * len(_TIME_FREQUENCIES), 64), nn.GELU())
        self.modulations = nn.ModuleList(nn.Linear(64, 2 * channels) for _ in range(layers))
        for parameter in self.modulations.parameters():
            parameter.data *= 0.1
        self.blocks = nn.ModuleList(
            ConvNextBlock(channels, 2 * channels, 1 / layers, _KERNEL, dropout, dilation)
            for dilation in islice(cycle(_DILATIONS), layers)
        )
        self.norm = nn.LayerNorm(channels)
        self.output = nn.Linear(channels, FRAME_CHANNELS)

    def forward(self, noisy: Tensor, time: Tensor, text: Tensor, mask: Tensor) -> Tensor:
        """The clean frames that are expected behind `(batch, frames, FRAME_CHANNELS)` noisy ones.

        `time` is `(batch, 1, 1)`, and `text` is `(batch, frames, channels)`.
        """
        angles = torch.cat([time * frequency for frequency in _TIME_FREQUENCIES], dim=2)
        time_vector = self.time(torch.cat([angles.sin(), angles.cos()], dim=2))
        linear_guess = noisy * _wiener_gain(time, self.scales.square())
        hidden = text + self.input(linear_guess / self.scales * mask)
        for block, modulation in zip(self.blocks, self.modulations, strict=True):
            gain, shift = modulation(time_vector).chunk(2, dim=2)
            hidden = block(hidden * (1 + gain) + shift, mask)
        predicted = self.output(self.norm(hidden)).float() * self.scales
        trust = _wiener_gain(time, _UNEXPLAINED_VARIANCE)
        return trust * noisy + (1 - trust * time) * predicted

    def loss(self, frames: Tensor, text: Tensor, mask: Tensor) -> Tensor:
        """The weighted squared error in denoising `(batch, frames, FRAME_CHANNELS)`."""
        batch = len(frames)
        device = frames.device
        # The clips share the range of times among them. Early times decide more, and get more.
        shares = (torch.randperm(batch, device=device) + torch.rand(batch, device=device)) / batch
        time = _LATEST_TRAINING_TIME * shares[:, None, None] ** 1.5
        noisy = time * frames + (1 - time) * torch.randn_like(frames)
        error = (self(noisy, time, text, mask) - frames).square()

        is_pitch = torch.arange(FRAME_CHANNELS, device=device) == LOG_PITCH
        channel_weights = torch.where(is_pitch, _PITCH_WEIGHT, 1.0)
        time_weights = 1 + _UNEXPLAINED_VARIANCE * (time / (1 - time)).square()
        return clip_means(error * channel_weights * time_weights, mask).mean()

    def sample(
        self,
        text: Tensor,
        mask: Tensor,
        noise: float | Tensor,
        steps: int,
        guidance: Guidance | None = None,
    ) -> Tensor:
        """`(batch, frames, channels)` to normalised `(batch, frames, FRAME_CHANNELS)`."""
        frames = noise * torch.randn_like(text[..., :1].float() * self.scales)
        for step in range(steps):
            time, next_time = (step / steps) ** 2, ((step + 1) / steps) ** 2
            times = torch.full_like(frames[:, :1, :1], time)
            clean = self(frames, times, text, mask)
            if guidance is not None and guidance.strength:
                unconditional = self(frames, times, guidance.textless, mask)
                clean = clean + guidance.strength * (clean - unconditional)
            frames = frames + (clean - frames) * ((next_time - time) / (1 - time))
        return frames


def _wiener_gain(time: Tensor, variance: float | Tensor) -> Tensor:
    """The factor that best estimates a clean value of this variance from its noisy one."""
    return time * variance / (time.square() * variance + (1 - time).square())
