"""A decoder that is told the pitch, in place of HiFi-GAN, as in Period VITS (arXiv 2210.15964).

HiFi-GAN has to learn how to oscillate at each pitch, which takes a GPU. Until it has, it repeats
itself every frame, and so buzzes at the frame rate. A source-filter decoder never does.
"""

from torch import Tensor, nn

from models.layers.convnext import ConvNextStack
from models.layers.sequences import take_segments
from models.source_filter.decoder import LOWEST_PITCH, SourceFilterDecoder
from models.source_filter.losses import pitch_weights
from models.vocoders.settings import SourceFilterSettings
from utils.acoustic_inputs import PitchTrack
from utils.settings import AudioSettings

_MIDDLE_PITCH = 160.0  # in Hz
_PITCH_KERNEL = 13  # frames, so that a few layers span a syllable or two
_PITCH_DROPOUT = 0.1


class PitchPredictor(nn.Module):
    def __init__(self, inputs: int, speaker_channels: int, sizes: SourceFilterSettings) -> None:
        super().__init__()
        channels = sizes.pitch_channels
        self.input = nn.Linear(inputs, channels)
        self.speaker = nn.Linear(speaker_channels, channels) if speaker_channels else None
        self.stack = ConvNextStack(
            channels, 2 * channels, sizes.pitch_layers, _PITCH_KERNEL, _PITCH_DROPOUT
        )
        self.output = nn.Linear(channels, 1)
        nn.init.zeros_(self.output.weight)

    def forward(
        self, states: Tensor, alignment: Tensor, mask: Tensor, speaker: Tensor | None
    ) -> Tensor:
        """`(batch, tokens, inputs)` text states to `(batch, frames)` in Hz.

        `alignment` is `(batch, frames, tokens)`, and `mask` is `(batch, frames, 1)`.
        """
        hidden = alignment @ self.input(states)
        if self.speaker is not None:
            hidden = hidden + self.speaker(speaker)
        octaves = self.output(self.stack(hidden, mask)).float()[..., 0]
        return _MIDDLE_PITCH * 2**octaves


def pitch_loss(predicted: Tensor, track: PitchTrack, frame_mask: Tensor) -> Tensor:
    """The mean error of `(batch, frames)` pitches, in octaves."""
    error = (predicted.log2() - track.pitch.clamp(min=LOWEST_PITCH).log2()).abs()
    weights = pitch_weights(track.voiced) * frame_mask[..., 0]
    return (error * weights).sum() / weights.sum()


class PitchedDecoder(nn.Module):
    def __init__(
        self, inputs: int, speaker_channels: int, sizes: SourceFilterSettings, audio: AudioSettings
    ) -> None:
        super().__init__()
        self.speaker = nn.Linear(speaker_channels, inputs) if speaker_channels else None
        self.source_filter = SourceFilterDecoder(
            inputs, sizes.channels, sizes.layers, audio.sample_rate, audio.hop_length
        )

    def forward(self, latent: Tensor, pitch: Tensor, speaker: Tensor | None) -> Tensor:
        """`(batch, frames, inputs)` and `(batch, frames)` in Hz to `(batch, 1, samples)`."""
        return self.source_filter(self._with_speaker(latent, speaker), pitch)

    def two_takes(
        self, latent: Tensor, track: PitchTrack, starts: Tensor, speaker: Tensor | None
    ) -> Tensor:
        """Decodes segments with the recordings' own pitch and pulses: `(2, batch, 1, samples)`.

        `latent` is `(batch, frames, inputs)`, and begins at the `(batch,)` frames of `track`.
        """
        frames = latent.shape[1]
        hop = self.source_filter.hop_length
        pitch = take_segments(track.pitch[:, None], starts, frames)[:, 0]
        phase = take_segments(track.phase[:, None], starts * hop, frames * hop)[:, 0]
        return self.source_filter.two_takes(self._with_speaker(latent, speaker), pitch, phase)

    def _with_speaker(self, latent: Tensor, speaker: Tensor | None) -> Tensor:
        return latent if self.speaker is None else latent + self.speaker(speaker)
