"""The two encoders: text to the prior, and spectrogram to the posterior, of the latent frames."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.layers.convolution import Conv
from models.layers.wavenet import WaveNet
from models.vits.settings import VitsSettings
from models.vits.transformer import Transformer
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_MEL_MEAN, _MEL_STD = -5.5, 2.0  # roughly those of speech


class Gaussian(NamedTuple):
    """A diagonal Gaussian per position; both fields are `(batch, time, latent_channels)`."""

    mean: Tensor
    log_std: Tensor

    def sample(self, noise_scale: float | Tensor = 1.0) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * self.log_std.exp() * noise_scale

    def along(self, alignment: Tensor) -> "Gaussian":
        """Repeat each token's Gaussian over its frames in `(batch, frames, tokens)`."""
        return Gaussian(alignment @ self.mean, alignment @ self.log_std)


class TextEncoder(nn.Module):
    def __init__(self, sizes: VitsSettings, symbols: int, speaker_channels: int) -> None:
        super().__init__()
        channels = sizes.hidden_channels
        self.embedding = nn.Embedding(symbols, channels)
        nn.init.normal_(self.embedding.weight, std=channels**-0.5)
        self.layers = Transformer(channels, sizes.text_encoder, speaker_channels)
        self.output = Conv(channels, 2 * sizes.latent_channels)

    def forward(
        self,
        tokens: Tensor,
        mask: Tensor,
        speaker: Tensor | None = None,
        add_extras: Callable[[Tensor], Tensor] | None = None,
    ) -> tuple[Tensor, Gaussian]:
        """`(batch, tokens)` ids to `(batch, tokens, channels)` states and each token's prior."""
        embedded = add_extras(self.embedding(tokens)) if add_extras else self.embedding(tokens)
        states = self.layers(embedded * self.embedding.embedding_dim**0.5, mask, speaker)
        return states, Gaussian(*(self.output(states).float() * mask).chunk(2, dim=2))


class PosteriorEncoder(nn.Module):
    def __init__(
        self, sizes: VitsSettings, bins: int, speaker_channels: int, mel: AudioSettings | None
    ) -> None:
        """With `mel` settings, it reads a log-mel spectrogram, and learns in fewer steps."""
        super().__init__()
        channels = sizes.hidden_channels
        self.spectrograms = None if mel is None else Spectrograms(mel)
        self.input = Conv(bins if mel is None else mel.n_mels, channels)
        self.wavenet = WaveNet(channels, sizes.posterior_layers, 5, speaker_channels)
        self.output = Conv(channels, 2 * sizes.latent_channels)

    def forward(self, spectrogram: Tensor, mask: Tensor, speaker: Tensor | None) -> Gaussian:
        """`(batch, bins, frames)` magnitudes to each frame's posterior."""
        if self.spectrograms is not None:
            spectrogram = (self.spectrograms.to_mel(spectrogram) - _MEL_MEAN) / _MEL_STD
        hidden = self.wavenet(self.input(spectrogram.mT), mask, speaker)
        return Gaussian(*(self.output(hidden).float() * mask).chunk(2, dim=2))
