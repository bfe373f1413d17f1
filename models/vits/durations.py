"""The two duration predictors.

Both take text states `(batch, tokens, channels)`, a mask and a speaker `(batch, 1, channels)`, and
train on detached inputs, so that durations do not shape the text encoder. `forward` takes the true
frame counts, `(batch, tokens, 1)`, and returns the loss per token; `predict` returns the logarithm
of the frame counts in that shape.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.convolution import Conv, zeroed
from models.layers.dropout import Dropout
from models.layers.spline import Spline

_SPLINE_BINS = 10
_SPLINE_BOUND = 5.0


class DurationPass(NamedTuple):
    """What the duration discriminator reads."""

    states: Tensor  # (batch, tokens, channels)
    mask: Tensor  # (batch, tokens, 1)
    speaker: Tensor | None  # (batch, 1, speaker_channels)
    aligned: Tensor  # (batch, tokens, 1): the logarithm of the frames that alignment search gave
    predicted: Tensor  # (batch, tokens, 1): the logarithm of the frames that the model predicts


class DeterministicDurations(nn.Module):
    def __init__(self, channels: int, dropout: float, speaker_channels: int) -> None:
        super().__init__()
        width = 256
        if speaker_channels:
            self.speaker = Conv(speaker_channels, channels)
        self.convs = nn.ModuleList([Conv(channels, width, 3), Conv(width, width, 3)])
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.convs)
        self.dropout = Dropout(dropout)
        self.output = Conv(width, 1)

    def forward(
        self, states: Tensor, mask: Tensor, speaker: Tensor | None, durations: Tensor
    ) -> Tensor:
        return log_duration_error(self.predict(states, mask, speaker), durations, mask)

    def predict(
        self, states: Tensor, mask: Tensor, speaker: Tensor | None, noise_scale: float | Tensor = 0
    ) -> Tensor:
        x = states.detach()
        if speaker is not None:
            x = x + self.speaker(speaker.detach())
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = self.dropout(norm(F.relu(conv(x * mask))))
        return self.output(x).float() * mask


class SeparableLayer(nn.Module):
    def __init__(self, channels: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.depthwise = Conv(channels, channels, 3, dilation=dilation, groups=channels)
        self.depthwise_norm = nn.LayerNorm(channels)
        self.pointwise = Conv(channels, channels)
        self.pointwise_norm = nn.LayerNorm(channels)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        branch = F.gelu(self.depthwise_norm(self.depthwise(x * mask)))
        return x + self.dropout(F.gelu(self.pointwise_norm(self.pointwise(branch))))


class SeparableNet(nn.Module):
    """Three dilated, depthwise-separable layers between two projections."""

    def __init__(self, inputs: int, channels: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.input = Conv(inputs, channels)
        self.layers = nn.ModuleList(SeparableLayer(channels, 3**n, dropout) for n in range(3))
        self.output = Conv(channels, outputs)

    def forward(self, x: Tensor, mask: Tensor, condition: Tensor | None = None) -> Tensor:
        x = self.input(x) if condition is None else self.input(x) + condition
        for layer in self.layers:
            x = layer(x, mask)
        return self.output(x).float() * mask


class DurationFlow(nn.Module):
    """A flow over `(batch, tokens, 2)`: an affine map, then spline couplings that take turns."""

    def __init__(self, channels: int, couplings: int = 4) -> None:
        super().__init__()
        self.channels = channels
        self.shift = nn.Parameter(torch.zeros(2, 1))
        self.log_scale = nn.Parameter(torch.zeros(2, 1))
        nets = [SeparableNet(1, channels, 3 * _SPLINE_BINS - 1, 0.0) for _ in range(couplings)]
        for net in nets:
            zeroed(net.output)
        self.couplings = nn.ModuleList(nets)

    def forward(self, x: Tensor, mask: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The transformed values, and the log-determinant summed over the batch's tokens."""
        first, second = (self.shift.T + self.log_scale.T.exp() * x).unbind(2)
        log_determinant = self.log_scale.sum() * mask.sum()
        for net in self.couplings:
            moved, log_derivative = self._spline(net, first, mask, condition).forward(second)
            first, second = moved, first
            log_determinant = log_determinant + (log_derivative * mask[..., 0]).sum()
        return torch.stack([first, second], dim=2) * mask, log_determinant

    def first_input(self, y: Tensor, mask: Tensor, condition: Tensor) -> Tensor:
        """Channel 0, `(batch, tokens, 1)`, of the input that gives `y`."""
        first, second = y.unbind(2)
        # The first coupling moves only channel 1, so it need not be undone.
        for net in reversed(self.couplings[1:]):
            first, second = second, self._spline(net, second, mask, condition).inverse(first)
        return (second[..., None] - self.shift[0]) * torch.exp(-self.log_scale[0]) * mask

    def _spline(self, net: nn.Module, kept: Tensor, mask: Tensor, condition: Tensor) -> Spline:
        widths, heights, slopes = net(kept[..., None], mask, condition).split(_SPLINE_BINS, dim=2)
        scale = self.channels**-0.5
        return Spline(widths * scale, heights * scale, slopes, _SPLINE_BOUND)


class StochasticDurations(nn.Module):
    """A flow over log-durations. Frame counts are integers, so it trains on a variational bound."""

    def __init__(self, channels: int, dropout: float, speaker_channels: int) -> None:
        super().__init__()
        if speaker_channels:
            self.speaker = Conv(speaker_channels, channels)
        self.text_net = SeparableNet(channels, channels, channels, dropout)
        self.flow = DurationFlow(channels)
        self.posterior_net = SeparableNet(1, channels, channels, dropout)
        self.posterior_flow = DurationFlow(channels)

    def forward(
        self, states: Tensor, mask: Tensor, speaker: Tensor | None, durations: Tensor
    ) -> Tensor:
        text = self._condition(states, mask, speaker)

        # The posterior draws a fraction of a frame to subtract, and a second channel for the flow.
        noise = torch.randn(*durations.shape[:2], 2, device=durations.device)
        condition = text + self.posterior_net(durations, mask)
        drawn, log_determinant = self.posterior_flow(noise, mask, condition)
        logit, extra = drawn.chunk(2, dim=2)
        squashing = ((F.logsigmoid(logit) + F.logsigmoid(-logit)) * mask).sum()
        log_posterior = _log_normal(noise, mask) - log_determinant - squashing

        log_durations = (durations - logit.sigmoid()).clamp(min=1e-5).log() * mask
        latent, log_determinant = self.flow(torch.cat([log_durations, extra], dim=2), mask, text)
        log_likelihood = _log_normal(latent, mask) + log_determinant - log_durations.sum()
        return (log_posterior - log_likelihood) / mask.sum()

    def predict(
        self, states: Tensor, mask: Tensor, speaker: Tensor | None, noise_scale: float | Tensor = 0
    ) -> Tensor:
        noise = torch.randn(*states.shape[:2], 2, device=states.device) * noise_scale
        return self.flow.first_input(noise, mask, self._condition(states, mask, speaker))

    def _condition(self, states: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        shift = None if speaker is None else self.speaker(speaker.detach())
        return self.text_net(states.detach(), mask, shift)


def log_duration_error(predicted: Tensor, durations: Tensor, mask: Tensor) -> Tensor:
    """The squared error per token of predicted logarithms; all three are `(batch, tokens, 1)`."""
    return ((predicted - torch.log(durations + 1e-6)).square() * mask).sum() / mask.sum()


def _log_normal(x: Tensor, mask: Tensor) -> Tensor:
    return (-0.5 * (math.log(2 * math.pi) + x.square()) * mask).sum()
