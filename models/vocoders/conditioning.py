"""Scales and upsamples the mel spectrograms that condition a vocoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def standardised(mel: Tensor) -> Tensor:
    """`(batch, mels, frames)` to `(batch, frames, mels)`, with about unit variance for speech."""
    return ((mel + 5) / 2.5).mT.contiguous()


def repeated(x: Tensor, rate: int) -> Tensor:
    """`(batch, time, channels)` to `(batch, time * rate, channels)`."""
    return x.unsqueeze(2).expand(-1, -1, rate, -1).flatten(1, 2)


class SmoothUpsampler(nn.Module):
    """At each rate, repeats the frames and smooths them by one learnt filter for all channels."""

    def __init__(self, rates: Sequence[int]) -> None:
        super().__init__()
        self.rates = rates
        self.filters = nn.ParameterList(
            torch.full((2 * rate + 1,), 1 / (2 * rate + 1)) for rate in rates
        )

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, frames, channels)` to `(batch, samples, channels)`."""
        for rate, taps in zip(self.rates, self.filters, strict=True):
            # Each output is a mix of just three frames, so the repeats need never be filtered.
            offsets = torch.arange(3 * rate, device=x.device)
            reached = (offsets[:rate, None] + offsets[: 2 * rate + 1]) // rate
            mix = torch.stack([(taps * (reached == frame)).sum(1) for frame in range(3)], dim=1)
            x = F.pad(x, (0, 0, 1, 1))
            x = (mix @ torch.stack([x[:, :-2], x[:, 1:-1], x[:, 2:]], dim=2)).flatten(1, 2)
        return x
