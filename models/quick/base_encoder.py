"""A published VITS voice's text encoder, kept frozen for what it knows of pronunciation."""

import torch
from torch import Tensor, nn

from models.vits.settings import TextEncoderSettings
from models.vits.transformer import Transformer


class BaseEncoder(nn.Module):
    table: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, symbols: int, channels: int, sizes: TextEncoderSettings) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(symbols, channels))
        without_dropout = sizes.model_copy(update={"dropout": 0.0})
        self.layers = Transformer(channels, without_dropout, speaker_channels=0)
        # The states have a large common part, behind which their differences would be lost.
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        self.requires_grad_(False)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """`(batch, tokens)` ids to `(batch, tokens, channels)`. A new symbol counts as a blank."""
        symbols, channels = self.table.shape
        embedded = self.table[tokens * (tokens < symbols).long()]
        states = self.layers(embedded * channels**0.5, mask, None)
        return (states - self.centre) / self.scale
