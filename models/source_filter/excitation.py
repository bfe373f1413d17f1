"""The glottal pulses that a pitch stands for.

A frequency here is in cycles per sample, and a phase in cycles. A pulse lies at each whole cycle.
"""

import math

import torch.nn.functional as F
from torch import Tensor, nn

_BANDWIDTH = 0.95  # the pulses' share of the band up to half the sample rate


def upsampled(values: Tensor, factor: int) -> Tensor:
    """Interpolates `(batch, time)` linearly to `(batch, time * factor)`."""
    return F.interpolate(values[:, None], scale_factor=factor, mode="linear")[:, 0]


def running_phase(frequency: Tensor) -> Tensor:
    """Integrates a `(batch, samples)` frequency to a phase, dropping whole cycles."""
    # In float32 the sum would jitter within seconds. Apple's GPUs have no float64.
    cycles = (frequency.cpu() if frequency.is_mps else frequency).double().cumsum(1)
    whole_cycles = cycles.long().double()  # onnxruntime 1.14 cannot floor a float64
    return (cycles - whole_cycles).float().to(frequency.device)


class Oscillator(nn.Module):
    """`running_phase` as a module, so that the check of an export can find its result."""

    def forward(self, frequency: Tensor) -> Tensor:
        return running_phase(frequency)


def offset_from_pulse(phase: Tensor) -> Tensor:
    """`(batch, samples)` phases to cycles from the nearest pulse, between -0.5 and 0.5."""
    return phase - (phase + 0.5).floor()


def pulse_train(offset: Tensor, frequency: Tensor) -> Tensor:
    """Band-limited pulses with the same power at any pitch. All are `(batch, samples)`."""
    angle = math.pi * _BANDWIDTH * offset / frequency
    angle = angle.abs().clamp(min=1e-4)
    return angle.sin() / angle / frequency.sqrt()
