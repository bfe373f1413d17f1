"""Small networks that give a frozen model a new voice.

Each is stored under the name `adapter`, beside the base model's tensors. All but a prefix start at
zero. An adapter that follows a block takes `(batch, time, channels)`, and returns a correction.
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
    """A projection down, a ReLU and a projection up (Houlsby et al., 2019, arXiv 1902.00751)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down = Conv(channels, width)
        self.up = zeroed(Conv(width, channels))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.up(self.down(x).relu())


class ConvAdapter(nn.Module):
    """Grouped and depthwise convolutions, then a squeeze (Li et al., 2023, arXiv 2303.03267)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        groups = math.gcd(channels, width, 4)
        squeezed = max(1, width // 4)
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
        max_frames = min(x.shape[1], math.ceil(self.share * x.shape[1]) + 1)
        weights, chosen = scores.sort(dim=1, descending=True, stable=True)
        ranks = torch.arange(max_frames, device=x.device)[:, None]
        weights = weights[:, :max_frames] * (ranks < self.share * mask.sum(1, keepdim=True))
        added = torch.zeros_like(x, dtype=weights.dtype)
        for index, expert in enumerate(self.experts):
            frames = chosen[:, :max_frames, index, None].expand(-1, -1, x.shape[2])
            output = weights[..., index, None] * expert(x.gather(1, frames))
            added = added.scatter_add(1, frames, output)
        return added


class TinyAttention(nn.Module):
    """One very narrow head (Zhao et al., 2022, arXiv 2211.01979)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down = Conv(channels, 3 * width)
        self.up = zeroed(Conv(width, channels))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.down(x)[:, None].chunk(3, 3)
        attended = F.scaled_dot_product_attention(query, key, value, mask.mT[:, None])
        return self.up(attended[:, 0])


class Prefix(nn.Module):
    """Learnt keys and values that precede the sequence's (Li and Liang, arXiv 2101.00190)."""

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
    """Generates each block's bottleneck from the speaker (Li et al., 2024, arXiv 2404.04645)."""

    def __init__(self, channels: int, width: int, blocks: int, speaker: int, codes: int) -> None:
        super().__init__()
        self.blocks = nn.Parameter(torch.randn(blocks, codes))
        self.speaker = Conv(speaker, codes)
        self.down = Conv(codes, (channels + 1) * width, bias=False)
        self.up = zeroed(Conv(codes, (width + 1) * channels, bias=False))
        nn.init.normal_(self.down.weight, std=channels**-0.5)

    def forward(self, index: int, x: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        # The code has length 1, so that the generated weights learn as fast as a bottleneck's.
        code = F.normalize(self.speaker(speaker[:, 0]) + self.blocks[index], dim=1)
        down = self.down(code).unflatten(1, (x.shape[2] + 1, -1))
        up = self.up(code).unflatten(1, (-1, x.shape[2]))
        return (x @ down[:, 1:] + down[:, :1]).relu() @ up[:, 1:] + up[:, :1]


def add_adapter(stack: Stack, sizes: AdapterSettings, speaker_channels: int) -> None:
    channels, width = stack.channels, sizes.channels
    blocks = stack.blocks
    attentions = [module for module in stack.modules() if isinstance(module, Attention)]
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
            stack.adapter = Hypernetwork(
                channels, width, len(blocks), speaker_channels, codes=sizes.experts
            )
        case "lora":
            for layer in [module for module in stack.modules() if isinstance(module, Projection)]:
                layer.adapter = LowRank(layer.in_features, layer.out_features, width)
        case "prefix" if attentions:
            for attention in attentions:
                attention.adapter = Prefix(channels, width)
        case "prefix":
            stack.adapter = OnePerBlock(LonePrefix(channels, width) for _ in blocks)
