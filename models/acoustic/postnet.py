"""Tacotron 2's postnet (Shen et al., 2017, arXiv 1712.05884), with layer norm."""

from itertools import pairwise

from torch import Tensor, nn

from models.acoustic.settings import PostnetSettings
from models.layers.convolution import Conv, zeroed
from models.layers.dropout import Dropout


class Postnet(nn.Module):
    def __init__(self, mels: int, sizes: PostnetSettings) -> None:
        super().__init__()
        widths = [mels] + [sizes.channels] * (sizes.layers - 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                Conv(inputs, outputs, 5), nn.LayerNorm(outputs), nn.Tanh(), Dropout(sizes.dropout)
            )
            for inputs, outputs in pairwise(widths)
        )
        self.last = zeroed(Conv(widths[-1], mels, 5))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Returns a correction to `(batch, frames, mels)`, in the same shape."""
        for layer in self.layers:
            x = layer(x * mask)
        return self.last(x * mask)
