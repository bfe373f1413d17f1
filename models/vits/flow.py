"""The volume-preserving flow between the decoder's latent frames and the text's prior."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from models.layers.convolution import Conv, zeroed
from models.layers.wavenet import WaveNet
from models.vits.settings import VitsSettings
from models.vits.transformer import Transformer


class ShiftCoupling(nn.Module):
    """Adds to the second half of the channels a function of the first half."""

    def __init__(self, sizes: VitsSettings, speaker_channels: int) -> None:
        """The function is a WaveNet, or a transformer with the text encoder's sizes."""
        super().__init__()
        channels, layers = sizes.hidden_channels, sizes.flow_layers
        self.input = Conv(sizes.latent_channels // 2, channels)
        self.has_transformer = sizes.flow_type == "transformer"
        if self.has_transformer:
            changes = {"layers": layers, "kernel_size": 5, "speaker_layer": min(2, layers - 1)}
            attention = sizes.text_encoder.model_copy(update=changes)
            self.transformer = Transformer(channels, attention, speaker_channels)
        else:
            self.wavenet = WaveNet(channels, layers, 5, speaker_channels)
        self.output = zeroed(Conv(channels, sizes.latent_channels // 2))

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None, sign: int) -> Tensor:
        """`(batch, frames, latent_channels)` to the same; a `sign` of -1 undoes one of 1."""
        kept, moved = x.chunk(2, dim=2)
        network = self.transformer if self.has_transformer else self.wavenet
        shift = self.output(network(self.input(kept), mask, speaker))
        return torch.cat([kept, moved.add(shift, alpha=sign) * mask], dim=2)


class Flow(nn.Module):
    def __init__(self, couplings: Iterable[ShiftCoupling]) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(couplings)

    def forward(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        """Latent frames, `(batch, frames, latent_channels)`, to the prior's space."""
        for coupling in self.couplings:
            x = coupling(x, mask, speaker, 1).flip(2)
        return x

    def inverse(self, x: Tensor, mask: Tensor, speaker: Tensor | None) -> Tensor:
        """The prior's space back to latent frames."""
        for coupling in reversed(self.couplings):
            x = coupling(x.flip(2), mask, speaker, -1)
        return x
