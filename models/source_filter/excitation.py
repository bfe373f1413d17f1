"""The glottal pulses that a pitch stands for, and how to put them where a recording has its own.

A frequency here is in cycles per sample, and a phase in cycles. A pulse lies at each whole cycle.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_BANDWIDTH = 0.95  # the pulses' share of the band up to half the sample rate
# In a gap between voiced frames, the phase follows that of the frames within about this reach.
_GAP_REACH_SAMPLES = 1024
_GAP_WEIGHT = 0.05


def upsampled(values: Tensor, factor: int) -> Tensor:
    """`(batch, time)` to `(batch, time * factor)`, along straight lines."""
    return F.interpolate(values[:, None], scale_factor=factor, mode="linear")[:, 0]


def running_phase(frequency: Tensor) -> Tensor:
    """`(batch, samples)` to the same, without the whole cycles."""
    # In float32 the sum would jitter within seconds. Apple's GPUs have no float64.
    cycles = (frequency.cpu() if frequency.is_mps else frequency).double().cumsum(1)
    whole_cycles = cycles.long().double()  # onnxruntime 1.14 cannot floor a float64
    return (cycles - whole_cycles).float().to(frequency.device)


def offset_from_pulse(phase: Tensor) -> Tensor:
    """`(batch, samples)` phases to cycles from the nearest pulse, between -0.5 and 0.5."""
    return phase - (phase + 0.5).floor()


def pulse_train(offset: Tensor, frequency: Tensor) -> Tensor:
    """Band-limited pulses with the same power at any pitch. All are `(batch, samples)`."""
    angle = math.pi * _BANDWIDTH * offset / frequency
    angle = angle.abs().clamp(min=1e-4)
    return angle.sin() / angle / frequency.sqrt()


def fundamental_shift(audio: Tensor, frequency: Tensor) -> Tensor:
    """A complex `(batch, samples)`, whose angle is the fundamental's lead over `running_phase`."""
    half_period = (0.5 / frequency).round().long()
    fundamental = _demodulated(audio, running_phase(frequency))
    for _ in range(3):  # each mean over a period cancels the other harmonics further
        fundamental = _moving_mean(fundamental, half_period)
    return fundamental


@torch.no_grad()
def recorded_phase(audio: Tensor, frequency: Tensor, voicing: Tensor) -> Tensor:
    """The phase that puts the pulses on a recording's own. All are `(batch, samples)`.

    A spectral loss blames every misplaced pulse on the filters, which then learn to blur it. The
    `frequency` need only be roughly right, and `voicing` goes from 0 to 1.
    """
    phase = running_phase(frequency)
    half_period = (0.5 / frequency).round().long()

    fundamental = fundamental_shift(audio * voicing, frequency)
    reach = torch.full_like(half_period, _GAP_REACH_SAMPLES)
    surroundings = _moving_mean(_moving_mean(fundamental, reach), reach)
    fundamental = fundamental + _GAP_WEIGHT * surroundings + 1e-6
    phase = phase + fundamental.angle() / math.tau

    # The glottis closes where the high frequencies are strongest within a period.
    energy = F.pad(audio.diff(n=2), (1, 1)).square()
    relative_energy = energy / (_moving_mean(energy, half_period).abs() + 1e-9)
    weights = fundamental.abs().sqrt() * voicing
    closure = _demodulated(relative_energy * weights, phase).sum(1, keepdim=True)
    return phase + closure.angle() / math.tau


def _demodulated(signal: Tensor, phase: Tensor) -> Tensor:
    angle = -math.tau * offset_from_pulse(phase)
    return torch.complex(signal * angle.cos(), signal * angle.sin())


def _moving_mean(signal: Tensor, reach: Tensor) -> Tensor:
    """Over `reach` samples on either side of each; beyond the ends lie zeros."""
    sums = F.pad(signal.cumsum(1), (1, 0))
    places = torch.arange(signal.shape[1], device=signal.device)
    first = (places - reach).clamp(min=0)
    last = (places + reach).clamp(max=signal.shape[1])
    return (sums.gather(1, last) - sums.gather(1, first)) / (2 * reach)
