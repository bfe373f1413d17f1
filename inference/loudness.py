"""Brings each sentence to one loudness, as ITU-R BS.1770 measures it.

It is a network without weights to learn, so that an export can carry it along.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

USUAL_LOUDNESS = -18.0  # in LUFS; Piper's own sentences lie between -15 and -20
PEAK = 0.89  # of full scale: a decibel of room, for resampling and lossy formats

_BLOCK_SAMPLES = 256
_WINDOW_SECONDS = 0.4
_MAX_GAIN = 100.0  # so that a model that says nothing stays silent
_LIMITER_REACH = 2  # blocks on either side of a peak, over which the gain dips
_TINY = 1e-12


class Leveller(nn.Module):
    weighted_basis: Tensor
    ramp: Tensor

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self._half_window = round(_WINDOW_SECONDS * sample_rate / _BLOCK_SAMPLES / 2)
        self.register_buffer("weighted_basis", _k_weighted_basis(sample_rate))
        self.register_buffer("ramp", torch.arange(_BLOCK_SAMPLES) / _BLOCK_SAMPLES)

    def forward(self, audio: Tensor, loudness: float = USUAL_LOUDNESS) -> Tensor:
        """`(batch, samples)`, with each row at `loudness` and no sample beyond `PEAK`."""
        wanted_power = 10 ** ((loudness + 0.691) / 10)
        blocks = _in_blocks(audio)
        for max_gain in (_MAX_GAIN, 2.0):  # the second pass makes up for what the limiter took
            gain = (wanted_power / self._power(blocks)).sqrt().clamp(max=max_gain)
            blocks = self._limited(blocks * gain)
        return blocks.flatten(1)[:, : audio.shape[1]]

    def loudness(self, audio: Tensor) -> float:
        """The loudness of `(samples,)`, in LUFS."""
        return 10 * math.log10(self._power(_in_blocks(audio[None]))) - 0.691

    def _power(self, blocks: Tensor) -> Tensor:
        """`(batch, 1, 1)`: the weighted power of `(batch, blocks, samples)`, without pauses."""
        powers = (blocks @ self.weighted_basis).square().sum(2)[:, None]
        reach = self._half_window
        windows = F.avg_pool1d(powers, 2 * reach + 1, 1, reach, count_include_pad=False) + _TINY
        # The standard drops windows that are 10 dB below the mean. This gate is soft, so that two
        # runtimes' rounding cannot put a window on different sides of it.
        gate = torch.sigmoid(8 * torch.log(10 * windows / windows.mean(2, keepdim=True)))
        return (gate * windows).sum(2, keepdim=True) / gate.sum(2, keepdim=True)

    def _limited(self, blocks: Tensor) -> Tensor:
        """Turns the audio down around its peaks, smoothly enough to add no click."""
        excess = (blocks.abs().amax(2)[:, None] / PEAK).clamp(min=1)
        reach = _LIMITER_REACH
        held = F.max_pool1d(excess, 2 * reach + 3, 1, reach + 1)
        gains = F.avg_pool1d(1 / held, 2 * reach + 1, 1, reach, count_include_pad=False)[:, 0]
        next_gains = torch.cat([gains[:, 1:], gains[:, -1:]], 1)
        return blocks * (gains[..., None] + (next_gains - gains)[..., None] * self.ramp)


def _in_blocks(audio: Tensor) -> Tensor:
    """`(batch, samples)` to `(batch, blocks, _BLOCK_SAMPLES)`, filled up with silence."""
    whole_blocks = (audio.shape[1] + _BLOCK_SAMPLES - 1) // _BLOCK_SAMPLES
    padded = F.pad(audio, (0, _BLOCK_SAMPLES))[:, : whole_blocks * _BLOCK_SAMPLES]
    return padded.reshape(audio.shape[0], -1, _BLOCK_SAMPLES)


def _k_weighted_basis(sample_rate: int) -> Tensor:
    """`(samples, samples)`: a Hartley transform whose squares add up to a block's weighted power.

    The standard's weighting lifts the treble by 4 dB, and cuts what lies below 40 Hz.
    """
    hertz = torch.fft.fftfreq(_BLOCK_SAMPLES, 1 / sample_rate, dtype=torch.float64).abs()
    treble = (hertz / 1682) ** 4
    shelf = (1 + 10**0.4 * treble) / (1 + treble)
    high_pass = (hertz**2 / (hertz**2 + 38**2)) ** 2
    places = torch.arange(_BLOCK_SAMPLES, dtype=torch.float64)
    angles = 2 * math.pi * places[:, None] * places / _BLOCK_SAMPLES
    return ((angles.cos() + angles.sin()) * (shelf * high_pass).sqrt() / _BLOCK_SAMPLES).float()
