"""A discriminator on a frozen speech model's hidden states (StyleTTS 2, arXiv 2306.07691)."""

from typing import Any

import torch
import torch.nn.functional as F
import torchaudio
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from models.layers.convolution import Conv
from models.vocoders.discriminators import Verdict

_RATE = 16000


class WavLmDiscriminator(nn.Module):
    """`listener` is a transformers `WavLMModel`, or a relative such as wav2vec2."""

    def __init__(self, listener: Any, sample_rate: int, channels: int = 64) -> None:
        super().__init__()
        # In a tuple it is no submodule, and so is never trained, saved or put in training mode.
        self._frozen = (listener.eval().requires_grad_(False),)
        self.resample = torchaudio.transforms.Resample(sample_rate, _RATE)
        self.resample._non_persistent_buffers_set.add("kernel")
        stacked = listener.config.hidden_size * (listener.config.num_hidden_layers + 1)
        self.input = weight_norm(Conv(stacked, channels))
        widths = [(1, 2), (2, 4), (4, 4)]
        self.convs = nn.ModuleList(
            weight_norm(Conv(a * channels, b * channels, 5)) for a, b in widths
        )
        self.output = weight_norm(Conv(4 * channels, 1, 3))

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Verdict, Verdict]:
        """The verdicts on two `(batch, 1, samples)` signals; the features are the listener's."""
        return self._judge(real), self._judge(fake)

    def _judge(self, audio: Tensor) -> Verdict:
        listener = self._frozen[0].to(audio.device)
        with torch.autocast(audio.device.type, enabled=False):
            audio = self.resample(audio[:, 0].float())
        states = list(listener(audio, output_hidden_states=True).hidden_states)
        x = self.input(torch.cat(states, dim=2))
        for conv in self.convs:
            x = F.leaky_relu(conv(x), 0.1)
        return Verdict([self.output(x)], states)
