"""The pitch that a source-filter decoder trains on."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data.audio.pitch import track_pitch
from models.source_filter.excitation import offset_from_pulse, running_phase, upsampled
from utils.settings import AudioSettings

_LARGEST_CORRECTION = 0.15  # in log Hz; beyond it, the fundamental was too weak to follow


def exact_pitch(signal: np.ndarray, audio: AudioSettings) -> tuple[np.ndarray, np.ndarray]:
    """`track_pitch`, corrected by how fast the fundamental's phase really turns in each frame.

    The tracker smooths away the small, quick movements without which a voice sounds mechanical.
    """
    tracked, voiced = track_pitch(signal, audio)
    if not voiced.any():
        return tracked, voiced
    frequency = upsampled(torch.from_numpy(tracked)[None] / audio.sample_rate, audio.hop_length)
    samples = torch.from_numpy(signal[: frequency.shape[1]]).float()[None]
    shift = fundamental_shift(samples, frequency).angle()[0].numpy()
    turning = np.diff(np.unwrap(shift), prepend=shift[0]) / (2 * np.pi)
    exact_frequency = frequency[0].numpy() + turning
    pitch = exact_frequency.reshape(-1, audio.hop_length).mean(1).clip(1e-4) * audio.sample_rate

    trusted = voiced & (np.abs(np.log(pitch / tracked)) < _LARGEST_CORRECTION)
    if not trusted.any():
        return tracked, voiced
    frames = np.arange(len(pitch))
    log_pitch = np.interp(frames, frames[trusted], np.log(pitch[trusted]))
    return np.exp(log_pitch).astype(np.float32), voiced


def fundamental_shift(audio: Tensor, frequency: Tensor) -> Tensor:
    """A complex `(batch, samples)`, whose angle is the fundamental's lead over `running_phase`."""
    half_period = (0.5 / frequency).round().long()
    fundamental = demodulated(audio, running_phase(frequency))
    for _ in range(3):  # each mean over a period cancels the other harmonics further
        fundamental = moving_mean(fundamental, half_period)
    return fundamental


def demodulated(signal: Tensor, phase: Tensor) -> Tensor:
    """A complex `(batch, samples)`, in which what turns with `phase` stands still."""
    angle = -math.tau * offset_from_pulse(phase)
    return torch.complex(signal * angle.cos(), signal * angle.sin())


def moving_mean(signal: Tensor, reach: Tensor) -> Tensor:
    """Over `reach` samples on either side of each; beyond the ends lie zeros."""
    sums = F.pad(signal.cumsum(1), (1, 0))
    places = torch.arange(signal.shape[1], device=signal.device)
    first = (places - reach).clamp(min=0)
    last = (places + reach).clamp(max=signal.shape[1])
    return (sums.gather(1, last) - sums.gather(1, first)) / (2 * reach)
