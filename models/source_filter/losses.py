"""The decoder's losses. The main one is the energy distance (Gritsenko et al., arXiv 2008.01160).

A plain distance to the recording is smallest for audio without randomness, so it teaches a decoder
to buzz where it should hiss. The energy distance also rewards two takes for differing. That makes
it smallest when they hold the recording's share of noise, with no discriminator to say so.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from utils.spectrograms import Spectrograms, centred_stft, magnitudes, magnitudes_of

# The reward for differing takes. At 1 the decoder would also hiss over all that it cannot predict.
_REPULSION = 0.8
_WAVEFORM_FFT = 256
_UNVOICED_WEIGHT = 0.2  # an unvoiced frame's pitch is only interpolated


class EnergyDistances(NamedTuple):
    mel: Tensor
    stft: Tensor
    waveform: Tensor


def energy_distances(
    real: Tensor, takes: Tensor, spectrograms: Spectrograms, short_sizes: Sequence[int] = (64, 256)
) -> EnergyDistances:
    """Unweighted scalars, for `(batch, 1, samples)` and two takes of it, `(2, batch, 1, samples)`.

    The FFT of `spectrograms` sees single harmonics, and those of `short_sizes` see single pulses.
    """
    stft_losses = []
    for size in (*short_sizes, spectrograms.audio.n_fft):
        target = magnitudes(real, size)
        generated = magnitudes(takes.flatten(0, 1), size).unflatten(0, (2, -1))
        linear_distance = energy_distance(target, generated) / target.mean()
        stft_losses.append(linear_distance + energy_distance(target.log(), generated.log()))
    mel_loss = energy_distance(spectrograms.to_mel(target), spectrograms.to_mel(generated))
    stft_loss = torch.stack(stft_losses).mean()
    return EnergyDistances(mel_loss, stft_loss, _waveform_distance(real, takes))


def _waveform_distance(real: Tensor, takes: Tensor) -> Tensor:
    """The distance of complex spectra, in which quiet bins count more than their size."""
    target = centred_stft(real, _WAVEFORM_FFT)
    generated = centred_stft(takes.flatten(0, 1), _WAVEFORM_FFT).unflatten(0, (2, -1))
    weights = (magnitudes_of(target) + 1e-3).rsqrt()[..., None]
    target = torch.view_as_real(target) * weights
    generated = torch.view_as_real(generated) * weights
    return energy_distance(target, generated) / (target.abs().mean() + 1e-3)


def energy_distance(target: Tensor, takes: Tensor, repulsion: float = _REPULSION) -> Tensor:
    """The energy distance by absolute differences, for any `target` and `(2, ...)` takes."""
    first, second = takes
    return (takes - target).abs().mean() - repulsion * (first - second).abs().mean() / 2


def pitch_weights(voiced: Tensor) -> Tensor:
    """How much each frame's pitch counts in a loss, for `(batch, frames)` voicing from 0 to 1."""
    return voiced.clamp(min=_UNVOICED_WEIGHT)


def pulse_shape_loss(real: Tensor, fake: Tensor, size: int = 512) -> Tensor:
    """How far the phases of two `(batch, 1, samples)` are apart, from 0 to 2; 1 is chance.

    It has a meaning only because the decoder's pulses lie on the recording's. Loud bins count more.
    """
    target, generated = centred_stft(real, size), centred_stft(fake, size)
    target_size, generated_size = magnitudes_of(target), magnitudes_of(generated)
    product = target.real * generated.real + target.imag * generated.imag
    cosine = product / (target_size * generated_size)
    weights = target_size.sqrt()
    return ((1 - cosine) * weights).sum() / weights.sum()
