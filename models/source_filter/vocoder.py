"""A vocoder that reads the pitch from a mel spectrogram, and hands both to the decoder."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.layers.convnext import ConvNextStack
from models.layers.convolution import Conv
from models.source_filter.decoder import HIGHEST_PITCH, LOWEST_PITCH, SourceFilterDecoder
from models.source_filter.losses import pitch_weights
from models.vocoders.conditioning import standardised
from models.vocoders.settings import SourceFilterSettings
from utils.settings import AudioSettings

_PITCH_BINS = 160  # a third of a semitone apart
_PEAK_REACH_BINS = 4


class VocoderPass(NamedTuple):
    takes: Tensor  # (2, batch, 1, samples)
    pitch_loss: Tensor  # scalar


class PitchReader(nn.Module):
    """Classifies the pitch, since a regression would settle between two octaves."""

    log_pitches: Tensor

    def __init__(self, mels: int, channels: int, layers: int) -> None:
        super().__init__()
        self.input = Conv(mels, channels, 3)
        self.stack = ConvNextStack(channels, 3 * channels, layers)
        self.output = nn.Linear(channels, _PITCH_BINS)
        log_pitches = torch.linspace(math.log(LOWEST_PITCH), math.log(HIGHEST_PITCH), _PITCH_BINS)
        self.register_buffer("log_pitches", log_pitches, persistent=False)
        self.bin_width = math.log(HIGHEST_PITCH / LOWEST_PITCH) / (_PITCH_BINS - 1)

    def forward(self, frames: Tensor) -> Tensor:
        """`(batch, frames, mels)` to `(batch, frames)` in Hz: the mean around the likeliest bin."""
        logits = self._logits(frames)
        bins = torch.arange(_PITCH_BINS, device=frames.device)
        is_far = (bins - logits.argmax(2, keepdim=True)).abs() > _PEAK_REACH_BINS
        return (logits.masked_fill(is_far, -1e4).softmax(2) * self.log_pitches).sum(2).exp()

    def loss(self, frames: Tensor, pitch: Tensor, voiced: Tensor) -> Tensor:
        """The cross-entropy with a narrow bell around each of `(batch, frames)` pitches."""
        bins_away = (pitch.log()[..., None] - self.log_pitches) / self.bin_width
        target = (-bins_away.square() / 2).softmax(2)
        cross_entropy = -(target * F.log_softmax(self._logits(frames), dim=2)).sum(2)
        weights = pitch_weights(voiced)
        return (cross_entropy * weights).sum() / weights.sum()

    def _logits(self, frames: Tensor) -> Tensor:
        return self.output(self.stack(self.input(frames))).float()


class SourceFilterVocoder(nn.Module):
    def __init__(self, audio: AudioSettings, sizes: SourceFilterSettings) -> None:
        super().__init__()
        self.pitch_reader = PitchReader(audio.n_mels, sizes.pitch_channels, sizes.pitch_layers)
        self.decoder = SourceFilterDecoder(
            audio.n_mels, sizes.channels, sizes.layers, audio.sample_rate, audio.hop_length
        )

    def forward(self, mel: Tensor, pitch: Tensor, voiced: Tensor, phase: Tensor) -> VocoderPass:
        """The training pass, in which the decoder gets the recording's own pitch and pulses.

        `mel` is `(batch, mels, frames)` and `phase` is `(batch, samples)`. `pitch`, in Hz, and
        `voiced`, from 0 to 1, are `(batch, frames)`.
        """
        frames = standardised(mel)
        takes = self.decoder.two_takes(frames, pitch, phase)
        return VocoderPass(takes, self.pitch_reader.loss(frames, pitch, voiced))

    def synthesize(self, mel: Tensor) -> Tensor:
        """`(batch, mels, frames)` to `(batch, 1, samples)`."""
        frames = standardised(mel)
        return self.decoder(frames, self.pitch_reader(frames))


class PulseKeeper:
    """Vocodes the overlapping windows of one long mel so that their pulses meet at the joins.

    Each window joins the next one `stride` frames after it joined the one before. That first join
    lies `context` frames into the window, and at the very start of the first window.
    """

    def __init__(self, vocoder: SourceFilterVocoder, stride: int, context: int) -> None:
        self._vocoder, self._stride, self._context = vocoder, stride, context
        self._phase_at_join: Tensor | None = None

    def __call__(self, mel: Tensor) -> Tensor:
        """The next `(1, mels, frames)` to `(1, 1, samples)`."""
        decoder = self._vocoder.decoder
        frames = standardised(mel)
        pitch = self._vocoder.pitch_reader(frames)
        phase = decoder.phase(pitch)
        join = 0
        if self._phase_at_join is not None:
            join = self._context * decoder.hop_length
            phase = phase - phase[:, join] + self._phase_at_join
        next_join = min(join + self._stride * decoder.hop_length, phase.shape[1] - 1)
        self._phase_at_join = phase[:, next_join]
        return decoder(frames, pitch, phase)
