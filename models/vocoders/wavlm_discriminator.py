"""A discriminator on a frozen speech model's hidden states (StyleTTS 2, arXiv 2306.07691)."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
import torchaudio
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from models.layers.convolution import Conv
from models.vocoders.discriminators import DiscriminatorOutput

_RATE = 16000  # the speech model's sample rate


class WavLmDiscriminator(nn.Module):
    """`encoder` is a transformers `WavLMModel`, or a relative such as wav2vec2."""

    def __init__(self, encoder: Any, sample_rate: int, channels: int = 64) -> None:
        super().__init__()
        # In a tuple it is no submodule, and so is never trained, saved or put in training mode.
        self._frozen = (encoder.eval().requires_grad_(False),)
        self.resample = torchaudio.transforms.Resample(sample_rate, _RATE)
        self.resample._non_persistent_buffers_set.add("kernel")
        stacked = encoder.config.hidden_size * (encoder.config.num_hidden_layers + 1)
        self.input = weight_norm(Conv(stacked, channels))
        widths = [channels, 2 * channels, 4 * channels, 4 * channels]
        self.convs = nn.ModuleList(
            weight_norm(Conv(inputs, outputs, 5)) for inputs, outputs in pairwise(widths)
        )
        self.output = weight_norm(Conv(4 * channels, 1, 3))

    def forward(
        self, real: Tensor, fake: Tensor
    ) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """Scores two `(batch, 1, samples)` signals. The features are the encoder's states."""
        return self._score(real), self._score(fake)

    def _score(self, audio: Tensor) -> DiscriminatorOutput:
        encoder = self._frozen[0].to(audio.device)
        with torch.autocast(audio.device.type, enabled=False):
            audio = self.resample(audio[:, 0].float())
        states = list(encoder(audio, output_hidden_states=True).hidden_states)
        x = self.input(torch.cat(states, dim=2))
        for conv in self.convs:
            x = F.leaky_relu(conv(x), 0.1)
        return DiscriminatorOutput([self.output(x)], states)
