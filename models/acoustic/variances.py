"""What the text leaves open: durations, pitch and energy.

In training, the predictors learn them from the text, while the decoder gets the recording's.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.acoustic.settings import AcousticSettings
from models.acoustic.stacks import Predictor
from models.acoustic.wavelets import SCALES, standardised, wavelet_transform
from models.layers.sequences import clip_means, time_means

# Fixed scales take the place of a corpus's statistics, so that any speaker fits any model.
MIDDLE_PITCH = 160.0  # in Hz
PITCH_UNITS_PER_OCTAVE = 3.0
ENERGY_UNIT = 2.0  # in nepers
_USUAL_FRAMES, _MAX_FRAMES = 6, 1000  # per token
_KEPT_DEVIATION = 0.8  # the whole deviation would exaggerate a smooth prediction


class Timing(NamedTuple):
    """Which frames belong to which token."""

    durations: Tensor  # (batch, tokens)
    frame_tokens: Tensor  # (batch, frames): each frame's token
    token_mask: Tensor  # (batch, tokens, 1)
    frame_mask: Tensor  # (batch, frames, 1)

    @staticmethod
    def from_durations(durations: Tensor, token_mask: Tensor, frames: int) -> "Timing":
        frame_ids = torch.arange(frames, device=durations.device).repeat(len(durations), 1)
        tokens = torch.searchsorted(durations.cumsum(1), frame_ids, right=True)
        last = durations.shape[1] - 1
        return Timing(durations, tokens.clamp(max=last), token_mask, (tokens <= last)[..., None])

    def spread(self, values: Tensor) -> Tensor:
        """`(batch, tokens, channels)` to `(batch, frames, channels)`."""
        return values.gather(1, self.frame_tokens[..., None].expand(-1, -1, values.shape[2]))

    def token_means(self, values: Tensor) -> Tensor:
        """`(batch, frames, 1)` to `(batch, tokens, 1)`."""
        sums = values.new_zeros(*self.durations.shape, 1)
        sums = sums.scatter_add(1, self.frame_tokens[..., None], values * self.frame_mask)
        return sums / self.durations[..., None].clamp(min=1)

    def progress(self) -> Tensor:
        """`(batch, frames, 2)`: how far each frame is into its token, and how long that is."""
        ends = self.spread(self.durations.cumsum(1)[..., None])
        length = self.spread(self.durations[..., None]).clamp(min=1)
        remaining = ends - 0.5 - torch.arange(ends.shape[1], device=ends.device)[:, None]
        progress = torch.cat([1 - 2 * remaining / length, (length / _USUAL_FRAMES).log()], 2)
        return progress * self.frame_mask


class Context(NamedTuple):
    """The inputs of the pitch and energy predictors."""

    tokens: Tensor  # (batch, tokens, channels)
    frames: Tensor  # (batch, frames, channels)
    speaker: Tensor  # (batch, 1, channels)
    timing: Timing


class Durations(nn.Module):
    def __init__(self, sizes: AcousticSettings) -> None:
        super().__init__()
        self.predictor = Predictor(sizes.channels, 1, 3, sizes.predictors)

    def forward(self, text: Tensor, mask: Tensor, speaker: Tensor) -> Tensor:
        """`(batch, tokens)`: the logarithm of one more than each token's frames."""
        log_durations: Tensor = self.predictor(text, mask, speaker) + math.log1p(_USUAL_FRAMES)
        return (log_durations * mask)[..., 0]


def unrounded_frames(log_durations: Tensor) -> Tensor:
    return log_durations.clamp(0, math.log(_MAX_FRAMES)).expm1()


def whole_frames(log_durations: Tensor, are_phones: Tensor, speed: float) -> Tensor:
    """Rounds boundaries, not durations, so that errors do not add up. Each phone gets a frame."""
    frames = (unrounded_frames(log_durations) / speed).maximum(are_phones.float())
    ends = (frames.double().cumsum(1) + 0.5).floor().long()
    return ends.diff(prepend=torch.zeros_like(ends[:, :1]))


class Contour(nn.Module):
    """Predicts pitch or energy per frame or phoneme; with `voicing`, which frames are voiced."""

    def __init__(self, sizes: AcousticSettings, level: str, voicing: bool = False) -> None:
        super().__init__()
        self.level = level
        self.has_voicing = voicing and level != "phoneme"
        values = SCALES + 2 if level == "cwt" else 1  # the scales, the mean and the deviation
        self.predictor = Predictor(sizes.channels, values + self.has_voicing, 5, sizes.predictors)

    def forward(self, context: Context) -> Tensor:
        """The predictor's output, for `loss` and `predict`."""
        if self.level == "phoneme":
            return self.predictor(context.tokens, context.timing.token_mask, context.speaker)
        return self.predictor(context.frames, context.timing.frame_mask, context.speaker)

    def predict(self, output: Tensor, timing: Timing) -> tuple[Tensor, Tensor]:
        """The values and the voicing, each as `(batch, frames, 1)`."""
        mask = timing.frame_mask
        voiced = mask & (output[..., -1:] > 0) if self.has_voicing else mask
        if self.level == "phoneme":
            return timing.spread(output), voiced
        if self.level == "frame":
            return output[..., :1], voiced
        mean, deviation = time_means(output[..., SCALES : SCALES + 2], mask).chunk(2, 2)
        shape, *_ = standardised(output[..., :SCALES].sum(2, keepdim=True), mask)
        return mean + _KEPT_DEVIATION * deviation.clamp(min=0) * shape, voiced

    def target(self, values: Tensor, voiced: Tensor, timing: Timing) -> tuple[Tensor, Tensor]:
        """A recording's `(batch, frames, 1)` values and voicing, only as detailed as `predict`."""
        values = timing.spread(timing.token_means(values)) if self.level == "phoneme" else values
        return values, voiced if self.has_voicing else timing.frame_mask

    def loss(self, output: Tensor, values: Tensor, voiced: Tensor, timing: Timing) -> Tensor:
        """`(batch,)`: the L1 distance, and the voicing's cross-entropy."""
        mask = timing.frame_mask
        if self.level == "phoneme":
            has_frames = timing.durations[..., None] > 0
            return clip_means((output - timing.token_means(values)).abs(), has_frames)
        if self.level == "frame":
            loss = clip_means((output[..., :1] - values).abs(), mask)
        else:
            shape, *moments = standardised(values, mask)
            loss = clip_means((output[..., :SCALES] - wavelet_transform(shape)).abs(), mask)
            predicted = time_means(output[..., SCALES : SCALES + 2], mask)
            loss = loss + (predicted - torch.cat(moments, 2)).abs().sum((1, 2))
        if self.has_voicing:
            logits = output[..., -1:]
            errors = F.binary_cross_entropy_with_logits(logits, voiced.float(), reduction="none")
            loss = loss + clip_means(errors, mask)
        return loss


def pitch_units(hertz: Tensor) -> Tensor:
    return (hertz.clamp(min=1) / MIDDLE_PITCH).log2() * PITCH_UNITS_PER_OCTAVE


def hertz(units: Tensor) -> Tensor:
    return MIDDLE_PITCH * (units / PITCH_UNITS_PER_OCTAVE).exp2()
