"""Small networks that give a frozen model a new voice.

Each lives under the name `adapter`, beside the tensors of the base. All but a prefix add nothing
at first. Those that follow a block take `(batch, time, channels)`, and return what to add to it.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.acoustic.attention import Attention
from models.acoustic.settings import AdapterSettings
from models.acoustic.stacks import Stack
from models.layers.convolution import Conv, zeroed
from models.layers.projection import Projection
from models.layers.sequences import time_means


class Bottleneck(nn.Module):
    """Houlsby et al., 2019, arXiv 1902.00751."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down, self.up = Conv(channels, width), zeroed(Conv(width, channels))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.up(self.down(x).relu())


class ConvAdapter(nn.Module):
    """Grouped and depthwise convolutions, then a squeeze (Li et al., 2023, arXiv 2303.03267)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        groups, squeezed = math.gcd(channels, width, 4), max(1, width // 4)
        self.norm = nn.LayerNorm(channels)
        self.down = Conv(channels, width, 3, groups=groups)
        self.depthwise = Conv(width, width, 5, groups=width)
        self.up = zeroed(Conv(width, channels, 3, groups=groups))
        self.gate = nn.Sequential(
            nn.Linear(channels, squeezed), nn.SiLU(), nn.Linear(squeezed, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.down(self.norm(x) * mask).relu()
        x = self.up(self.depthwise(x * mask) * mask)
        return x * self.gate(time_means(x, mask))


class Mixture(nn.Module):
    """Bottlenecks that each choose their frames (Mehrish et al., 2023, arXiv 2305.18028)."""

    def __init__(self, channels: int, width: int, experts: int, capacity: float) -> None:
        super().__init__()
        self.share = min(1.0, capacity / experts)  # of a clip's frames, for each expert
        self.router = nn.Linear(channels, experts, bias=False)
        self.experts = nn.ModuleList(Bottleneck(channels, width) for _ in range(experts))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        scores = self.router(x).float().softmax(2).masked_fill(~mask, -1)
        most = min(x.shape[1], math.ceil(self.share * x.shape[1]) + 1)
        weights, chosen = (
            own[:, :most] for own in scores.sort(dim=1, descending=True, stable=True)
        )
        ranks = torch.arange(most, device=x.device)[:, None]
        weights = weights * (ranks < self.share * mask.sum(1, keepdim=True))
        added = torch.zeros_like(x, dtype=weights.dtype)
        for index, expert in enumerate(self.experts):
            frames = chosen[..., index, None].expand(-1, -1, x.shape[2])
            own = weights[..., index, None] * expert(x.gather(1, frames))
            added = added.scatter_add(1, frames, own)
        return added


class TinyAttention(nn.Module):
    """One very narrow head (Zhao et al., 2022, arXiv 2211.01979)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down, self.up = Conv(channels, 3 * width), zeroed(Conv(width, channels))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.down(x)[:, None].chunk(3, 3)
        attended = F.scaled_dot_product_attention(query, key, value, mask.mT[:, None])
        return self.up(attended[:, 0])


class Prefix(nn.Module):
    """Keys and values that attention sees before its own (Li and Liang, arXiv 2101.00190)."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(0.5 * torch.randn(length, channels))
        self.values = nn.Parameter(torch.zeros(length, channels))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.keys, self.values


class LonePrefix(nn.Module):
    """For a block without attention: its output attends to a prefix, and to nothing else."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.prefix = Prefix(channels, length)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        keys, values = self.prefix()
        return (x @ keys.T / x.shape[2] ** 0.5).softmax(2) @ values


class LowRank(nn.Sequential):
    """LoRA (Hu et al., 2021, arXiv 2106.09685), with alpha equal to the rank."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__(Conv(inputs, rank, bias=False), zeroed(Conv(rank, outputs, bias=False)))


class OnePerBlock(nn.ModuleList):
    def forward(self, index: int, x: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        return self[index](x, mask)


class Hypernetwork(nn.Module):
    """Writes each block's bottleneck for the speaker (Li et al., 2024, arXiv 2404.04645)."""

    def __init__(self, channels: int, width: int, blocks: int, speaker: int, codes: int) -> None:
        super().__init__()
        self.blocks, self.speaker = nn.Parameter(torch.randn(blocks, codes)), Conv(speaker, codes)
        self.down = Conv(codes, (channels + 1) * width, bias=False)
        self.up = zeroed(Conv(codes, (width + 1) * channels, bias=False))
        nn.init.normal_(self.down.weight, std=channels**-0.5)

    def forward(self, index: int, x: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        # Of length 1, so that the weights that it writes learn as fast as a plain bottleneck's.
        code = F.normalize(self.speaker(speaker[:, 0]) + self.blocks[index], dim=1)
        down = self.down(code).unflatten(1, (x.shape[2] + 1, -1))
        up = self.up(code).unflatten(1, (-1, x.shape[2]))
        return (x @ down[:, 1:] + down[:, :1]).relu() @ up[:, 1:] + up[:, :1]


def add_adapter(stack: Stack, sizes: AdapterSettings, speaker_channels: int) -> None:
    channels, width, blocks = stack.channels, sizes.channels, stack.blocks
    attentions = [own for own in stack.modules() if isinstance(own, Attention)]
    match sizes.method:
        case "bottleneck":
            stack.adapter = OnePerBlock(Bottleneck(channels, width) for _ in blocks)
        case "convolution":
            stack.adapter = OnePerBlock(ConvAdapter(channels, width) for _ in blocks)
        case "mixture":
            routing = sizes.experts, sizes.capacity
            stack.adapter = OnePerBlock(Mixture(channels, width, *routing) for _ in blocks)
        case "tiny_attention":
            stack.adapter = OnePerBlock(TinyAttention(channels, width) for _ in blocks)
        case "hypernetwork":
            codes = sizes.experts
            stack.adapter = Hypernetwork(channels, width, len(blocks), speaker_channels, codes)
        case "lora":
            for layer in [own for own in stack.modules() if isinstance(own, Projection)]:
                layer.adapter = LowRank(layer.in_features, layer.out_features, width)
        case "prefix" if attentions:
            for attention in attentions:
                attention.adapter = Prefix(channels, width)
        case "prefix":
            stack.adapter = OnePerBlock(LonePrefix(channels, width) for _ in blocks)
