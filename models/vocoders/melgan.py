"""MelGAN (Kumar et al., arXiv 1910.06711) and its multi-band form (Yang et al., 2005.05106)."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from models.layers.convolution import Conv, Upsample
from models.vocoders.conditioning import standardised
from models.vocoders.pqmf import BANDS, merge_bands
from models.vocoders.settings import MelGanSettings

_SLOPE = 0.2


class ReflectedConv(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = weight_norm(Conv(inputs, outputs, kernel_size, dilation=dilation))
        self.reach = dilation * (kernel_size // 2)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, inputs)` to `(batch, time, outputs)`."""
        x = F.pad(x[:, None], (0, 0, self.reach, self.reach), mode="reflect")[:, 0]
        return self.conv(x)[:, self.reach : -self.reach]


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.dilated = ReflectedConv(channels, channels, 3, dilation)
        self.pointwise = weight_norm(Conv(channels, channels))
        self.shortcut = weight_norm(Conv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, channels)` to the same."""
        branch = self.dilated(F.leaky_relu(x, _SLOPE))
        return self.shortcut(x) + self.pointwise(F.leaky_relu(branch, _SLOPE))


class MelGan(nn.Module):
    def __init__(self, mels: int, sizes: MelGanSettings) -> None:
        super().__init__()
        channels = sizes.channels
        self.multi_band = sizes.multi_band
        self.input = ReflectedConv(mels, channels, 7)
        self.stages = nn.Sequential()
        for rate in sizes.upsample_rates:
            upsample = weight_norm(Upsample(channels, channels // 2, 2 * rate + rate % 2, rate))
            channels //= 2
            blocks = (ResidualBlock(channels, dilation) for dilation in sizes.dilations)
            self.stages.append(nn.Sequential(nn.LeakyReLU(_SLOPE), upsample, *blocks))
        self.output = ReflectedConv(channels, BANDS if sizes.multi_band else 1, 7)

    def forward(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`."""
        x = self.stages(self.input(standardised(mel)))
        signals = self.output(F.leaky_relu(x, _SLOPE)).float().tanh().mT
        return merge_bands(signals) if self.multi_band else signals
