"""Frames and their pitch to audio, after the neural homomorphic vocoder (Liu et al., 2020).

The network runs at the frame rate, and only describes filters. The harmonics come from the pitch,
so they are sharp from the first step on.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from models.layers.convnext import ConvNextStack
from models.layers.convolution import Conv
from models.source_filter.excitation import Oscillator, offset_from_pulse, pulse_train, upsampled
from models.source_filter.filters import VaryingFilter, curve_basis, minimum_phase

LOWEST_PITCH, HIGHEST_PITCH = 40.0, 1000.0  # in Hz

_STEPS_PER_FRAME = 2  # how often the filters change
_NOISE_LEVELS_PER_STEP = 4  # a plosive's burst rises within a millisecond or two
HOP_MULTIPLE = _STEPS_PER_FRAME * _NOISE_LEVELS_PER_STEP
# The points on each curve over frequency.
_PULSE_GAIN_POINTS, _PULSE_PHASE_POINTS, _NOISE_GAIN_POINTS = 96, 32, 64
_MAX_LOG_GAIN = 4.0  # far above full scale; it keeps `exp` finite
_STORED_NOISE_SAMPLES = 2**17
_PITCH_CHANNELS = 7


class SourceFilterDecoder(nn.Module):
    pulse_gain_basis: Tensor
    pulse_phase_basis: Tensor
    noise_gain_basis: Tensor
    usual_pulse_gain: Tensor
    usual_noise_gain: Tensor
    stored_noise: Tensor

    def __init__(
        self, inputs: int, channels: int, layers: int, sample_rate: int, hop_length: int
    ) -> None:
        super().__init__()
        self.sample_rate, self.hop_length = sample_rate, hop_length
        self.step = hop_length // _STEPS_PER_FRAME
        self.input = Conv(inputs + _PITCH_CHANNELS, channels, 3)
        self.stack = ConvNextStack(channels, 3 * channels, layers)
        # The head's outputs for each step. The last two are the noise's swell within a period.
        curves = [_PULSE_GAIN_POINTS, _PULSE_PHASE_POINTS, _NOISE_GAIN_POINTS]
        self.sizes = [*curves, _NOISE_LEVELS_PER_STEP, 2]
        self.head = nn.Linear(channels, _STEPS_PER_FRAME * sum(self.sizes))
        nn.init.normal_(self.head.weight, std=0.005)
        nn.init.zeros_(self.head.bias)

        self.oscillator = Oscillator()
        self.pulse_filter = VaryingFilter(self.step, steps_per_fft=6)
        self.noise_filter = VaryingFilter(self.step, steps_per_fft=4)
        gain_basis = curve_basis(_PULSE_GAIN_POINTS, self.pulse_filter.bins, sample_rate)
        phase_basis = curve_basis(_PULSE_PHASE_POINTS, self.pulse_filter.bins, sample_rate)
        noise_basis = curve_basis(_NOISE_GAIN_POINTS, self.noise_filter.bins, sample_rate)
        # NumPy promises that this generator's numbers never change.
        noise = np.random.RandomState(0).standard_normal(_STORED_NOISE_SAMPLES)
        constants = {
            "pulse_gain_basis": gain_basis,
            "pulse_phase_basis": torch.cat([minimum_phase(gain_basis), phase_basis]),
            "noise_gain_basis": noise_basis,
            "usual_pulse_gain": torch.linspace(-2.5, -5.0, _PULSE_GAIN_POINTS),
            "usual_noise_gain": torch.linspace(-5.5, -6.5, _NOISE_GAIN_POINTS),
            "stored_noise": torch.from_numpy(noise).float(),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, frames: Tensor, pitch: Tensor, phase: Tensor | None = None) -> Tensor:
        """`(batch, frames, inputs)` and `(batch, frames)` in Hz to `(batch, 1, samples)`.

        The same input always gives the same audio. A given `phase` places the pulses.
        """
        phase = self.phase(pitch) if phase is None else phase
        indices = torch.arange(phase.shape[1], device=pitch.device) % _STORED_NOISE_SAMPLES
        noise = self.stored_noise[indices][None].expand_as(phase)
        return self._audio(frames, pitch, phase, noise)[:, None]

    def phase(self, pitch: Tensor) -> Tensor:
        """`(batch, frames)` in Hz to `(batch, samples)`: each sample's phase in its period."""
        return self.oscillator(self._frequency(pitch))

    def two_takes(self, frames: Tensor, pitch: Tensor, phase: Tensor) -> Tensor:
        """Decodes twice with fresh noise, to `(2, batch, 1, samples)`. `phase` places pulses."""
        noise = torch.randn(2, *phase.shape, device=pitch.device)
        return self._audio(frames, pitch, phase, noise)[:, :, None]

    def _frequency(self, pitch: Tensor) -> Tensor:
        pitch = pitch.float().clamp(LOWEST_PITCH, HIGHEST_PITCH)
        return upsampled(pitch / self.sample_rate, self.hop_length)

    def _audio(self, frames: Tensor, pitch: Tensor, phase: Tensor, noise: Tensor) -> Tensor:
        hidden = self.stack(self.input(torch.cat([frames, _pitch_channels(pitch)], dim=2)))
        controls = self.head(hidden).float().reshape(hidden.shape[0], -1, sum(self.sizes))
        pulse_gain, pulse_phase, noise_gain, noise_levels, swell = controls.split(self.sizes, dim=2)

        with torch.autocast(frames.device.type, enabled=False):
            offset = offset_from_pulse(phase)
            pulse_gain = pulse_gain + self.usual_pulse_gain
            harmonics = self.pulse_filter(
                pulse_train(offset, self._frequency(pitch)),
                _linear(pulse_gain @ self.pulse_gain_basis),
                torch.cat([pulse_gain, pulse_phase], dim=2) @ self.pulse_phase_basis,
            )

            noise_gain = noise_gain + self.usual_noise_gain
            breath = self.noise_filter(noise, _linear(noise_gain @ self.noise_gain_basis))
            level = upsampled(noise_levels.flatten(1), self.step // _NOISE_LEVELS_PER_STEP)
            level = level + upsampled(swell[..., 0], self.step) * (math.tau * offset).cos()
            level = level + upsampled(swell[..., 1], self.step) * (math.tau * offset).sin()
            return harmonics + breath * _linear(level)


def _linear(log_gain: Tensor) -> Tensor:
    return log_gain.clamp(max=_MAX_LOG_GAIN).exp()


def _pitch_channels(pitch: Tensor) -> Tensor:
    """`(batch, frames)` in Hz to `(batch, frames, 7)`: its logarithm, coarsely and finely."""
    log_pitch = (pitch.clamp(LOWEST_PITCH, HIGHEST_PITCH) / 160).log()[..., None]
    angles = torch.cat([4 * log_pitch, 8 * log_pitch, 16 * log_pitch], dim=2)
    return torch.cat([2 * log_pitch, angles.sin(), angles.cos()], dim=2)
