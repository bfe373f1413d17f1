"""Tells aligned durations from predicted ones, token by token (VITS2, arXiv 2307.16430)."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from models.layers.convolution import Conv
from models.layers.dropout import Dropout
from models.vits.durations import DurationPass
from models.vocoders.discriminators import DiscriminatorOutput


class ConvPair(nn.Module):
    def __init__(self, inputs: int, channels: int, dropout: float) -> None:
        super().__init__()
        self.convs = nn.ModuleList([Conv(inputs, channels, 3), Conv(channels, channels, 3)])
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in self.convs)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = self.dropout(norm(F.relu(conv(x * mask))))
        return x


class BidirectionalLstm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2 * channels, channels, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Unpacked, the backward direction would begin in the padding.
        lengths = mask.sum((1, 2)).cpu()
        with torch.autocast(x.device.type, enabled=False):
            packed = pack_padded_sequence(x.float(), lengths, True, enforce_sorted=False)
            states, _ = self.lstm(packed)
        return pad_packed_sequence(states, batch_first=True, total_length=x.shape[1])[0]


class DurationDiscriminator(nn.Module):
    """`kind` is `conv` as in Style-Bert-VITS2, or `lstm` as in JP-Extra, with a speaker input."""

    def __init__(
        self,
        channels: int,
        speaker_channels: int,
        kind: Literal["conv", "lstm"] = "conv",
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        is_lstm = kind == "lstm"
        self.speaker = Conv(speaker_channels, channels) if is_lstm else None
        self.text = ConvPair(channels, channels, dropout)
        self.duration = Conv(1, channels)
        self.joint = (
            BidirectionalLstm(channels) if is_lstm else ConvPair(2 * channels, channels, dropout)
        )
        self.output = nn.Linear(2 * channels if is_lstm else channels, 1)

    def forward(self, durations: DurationPass) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """Scores the aligned and the predicted durations. No gradient reaches the text encoder."""
        states = durations.states.detach()
        mask = durations.mask
        if self.speaker is not None:
            no_speaker = states.new_zeros(self.speaker.in_channels)
            speaker = no_speaker if durations.speaker is None else durations.speaker.detach()
            states = states + self.speaker(speaker)
        text = self.text(states, mask)

        def score(log_durations: Tensor) -> DiscriminatorOutput:
            joined = torch.cat([text, self.duration(log_durations)], dim=2)
            return DiscriminatorOutput([self.output(self.joint(joined, mask)).sigmoid()], [], mask)

        return score(durations.aligned), score(durations.predicted)
