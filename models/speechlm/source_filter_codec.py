"""The networks of a codec that keeps timbre and pitch apart, and has a source-filter decoder.

Harmonics would take most of a mel's codes. Without them, a code stands for the same sound at any
pitch, and a language model meets each code often enough to learn it.
"""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from models.quick.frames import FRAME_CHANNELS, LOG_PITCH, FrameStatistics
from models.source_filter.decoder import SourceFilterDecoder
from models.speechlm.residual_codes import (
    empty_smoother,
    fit_codebooks,
    fitted_smoother,
    nearest,
    refine_codebooks,
    residual_codes,
    stacks_of,
    summed_vectors,
    with_context,
)
from models.speechlm.settings import CodecSettings
from utils.settings import AudioSettings

PITCH_CODES = 64
_OUTLYING_SHARE = 0.001  # of the pitches, at each end, which are mostly the tracker's errors
_DITHER = 0.3  # in the units of normalised frames
_DECODER_LAYERS = 4


class FrameQuantiser(nn.Module):
    """Stacks a few frames. The last code of a stack is its pitch, and the others its timbre."""

    statistics: Tensor
    codebooks: Tensor
    pitches: Tensor
    smoother: Tensor

    def __init__(self, settings: CodecSettings) -> None:
        super().__init__()
        self.stacked = settings.stacked_frames
        width = self.stacked * (FRAME_CHANNELS - 1)
        shape = settings.codebooks - 1, settings.codebook_size, width
        self.register_buffer("statistics", torch.ones(len(FrameStatistics._fields), FRAME_CHANNELS))
        self.register_buffer("codebooks", torch.zeros(shape))
        self.register_buffer("pitches", torch.zeros(PITCH_CODES, 1))
        self.register_buffer("smoother", empty_smoother(width + 1, self.stacked * FRAME_CHANNELS))

    def fit(self, clips: Sequence[Tensor], seed: int) -> None:
        """Fits everything to each clip's `(frames, FRAME_CHANNELS)`, which are not normalised."""
        timbre, pitch = self._fit_statistics(clips)
        fit_codebooks(self.codebooks, timbre, seed)
        lowest, highest = pitch.quantile(_OUTLYING_SHARE), pitch.quantile(1 - _OUTLYING_SHARE)
        self.pitches[:, 0] = torch.linspace(lowest, highest, PITCH_CODES)
        self._fit_smoother(clips)

    def adapt(self, clips: Sequence[Tensor]) -> None:
        """Like `fit`, but each code goes on standing for the same sound, now in the clips' voice.

        Two voices differ mostly in their frames' means and deviations, which normalising removes.
        """
        timbre, _ = self._fit_statistics(clips)
        refine_codebooks(self.codebooks, timbre)
        self._fit_smoother(clips)

    def encode(self, frames: Tensor, dither: torch.Generator | None = None) -> Tensor:
        """`(frames, FRAME_CHANNELS)`, not normalised, to `(stacks, codebooks)` codes.

        With `dither`, chance decides between timbre codes that are almost equally near.
        """
        timbre, pitch = self._timbre_and_pitch(self._normalised_stacks(frames))
        if dither:
            timbre = timbre + _DITHER * torch.randn(timbre.shape, generator=dither)
        pitch_codes = nearest(pitch, self.pitches)[:, None]
        return torch.cat([residual_codes(self.codebooks, timbre), pitch_codes], 1)

    def decode(self, codes: Tensor) -> Tensor:
        """`(stacks, codebooks)` codes to normalised `(frames, FRAME_CHANNELS)`."""
        stacks = with_context(self._vectors(codes)) @ self.smoother
        return rearrange(stacks, "t (k c) -> (t k) c", k=self.stacked)

    def pitch_of(self, normalised: Tensor) -> Tensor:
        """`(frames, FRAME_CHANNELS)` to `(frames,)` in Hz."""
        return FrameStatistics(*self.statistics).restored(normalised)[:, LOG_PITCH].exp()

    def _fit_statistics(self, clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the `_timbre_and_pitch` of all clips, normalised by the new statistics."""
        self.statistics.copy_(torch.stack(FrameStatistics.from_frames(torch.cat(list(clips)))))
        return self._timbre_and_pitch(torch.cat(list(map(self._normalised_stacks, clips))))

    def _fit_smoother(self, clips: Sequence[Tensor]) -> None:
        quantised = [self._vectors(self.encode(frames)) for frames in clips]
        self.smoother.copy_(fitted_smoother(quantised, list(map(self._normalised_stacks, clips))))

    def _normalised_stacks(self, frames: Tensor) -> Tensor:
        return stacks_of(FrameStatistics(*self.statistics).normalised(frames), self.stacked)

    def _timbre_and_pitch(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        """`(stacks, width)` of all other channels, and `(stacks, 1)` of the mean pitch."""
        frames = stacks.unflatten(1, (self.stacked, FRAME_CHANNELS))
        return frames[..., LOG_PITCH + 1 :].flatten(1), frames[..., LOG_PITCH].mean(1, keepdim=True)

    def _vectors(self, codes: Tensor) -> Tensor:
        timbre = summed_vectors(self.codebooks, codes[:, :-1])
        return torch.cat([timbre, self.pitches[codes[:, -1]]], 1)


class SourceFilterCodecNetwork(nn.Module):
    def __init__(self, settings: CodecSettings, audio: AudioSettings) -> None:
        super().__init__()
        self.quantiser = FrameQuantiser(settings)
        self.decoder = SourceFilterDecoder(
            FRAME_CHANNELS,
            settings.decoder_channels,
            _DECODER_LAYERS,
            audio.sample_rate,
            audio.hop_length,
        )

    def forward(self, codes: Tensor) -> Tensor:
        """`(stacks, codebooks)` codes to `(samples,)`."""
        frames = self.quantiser.decode(codes)
        audio: Tensor = self.decoder(frames[None], self.quantiser.pitch_of(frames)[None])
        return audio[0, 0]
