"""A non-causal, undilated WaveNet stack (van den Oord et al., 2016, arXiv 1609.03499)."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from models.layers.convolution import Conv


class WaveNet(nn.Module):
    def __init__(self, channels: int, layers: int, kernel_size: int, speaker_channels: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(
            weight_norm(Conv(channels, 2 * channels, kernel_size)) for _ in range(layers)
        )
        # Each layer gives a residual and a skip output; nothing follows the last one's residual.
        widths = [2 * channels] * (layers - 1) + [channels]
        self.outputs = nn.ModuleList(weight_norm(Conv(channels, width)) for width in widths)
        if speaker_channels:
            self.speaker = weight_norm(Conv(speaker_channels, 2 * channels * layers))

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        """`(batch, time, channels)` to the same; `speaker` is `(batch, 1, speaker_channels)`."""
        layers = len(self.gates)
        shifts = None if speaker is None else self.speaker(speaker).chunk(layers, dim=2)
        x = x * mask
        skips = torch.zeros_like(x)
        for index, (gate, output) in enumerate(zip(self.gates, self.outputs, strict=True)):
            hidden = gate(x) if shifts is None else gate(x) + shifts[index]
            signal, opening = hidden.chunk(2, dim=2)
            skip = output(signal.tanh() * opening.sigmoid())
            if index < layers - 1:
                residual, skip = skip.chunk(2, dim=2)
                x = (x + residual) * mask
            skips = skips + skip
        return skips * mask
