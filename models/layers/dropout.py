"""Dropout with cheaper masks on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """PyTorch's CPU dropout draws 64 random bits per element, on one thread. This draws 16."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1) or torch.compiler.is_compiling():
            return super().forward(input)
        words = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        dropped_values = min(round(self.p * 2**16), 2**16 - 1)
        kept = (draws >= dropped_values - 2**15).to(input.dtype)
        return input * kept.mul_(2**16 / (2**16 - dropped_values))
