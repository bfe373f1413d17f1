"""Finds a recording's glottal pulses, on which a source-filter decoder puts its own in training.

A spectral loss blames every misplaced pulse on the filters, which then learn to blur it. An error
of five samples is enough to lose the sharp attack of each period.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data.audio.pitch import cached_pitch
from data.cache import Entry
from data.clips import Clip
from data.rows import Row
from inference.analysis.pitch import demodulated, exact_pitch, fundamental_shift, moving_mean
from models.source_filter.excitation import offset_from_pulse, running_phase, upsampled
from utils.settings import AudioSettings, CorpusSettings

# In a gap between voiced frames, the phase follows that of the frames within about this reach.
_GAP_REACH_SAMPLES = 1024
_GAP_WEIGHT = 0.05

_PREDICTION_ORDER = 24
_WINDOW_SECONDS = 0.023
_PRE_EMPHASIS = 0.97
_RESIDUAL_BAND_HERTZ = 4000  # above it lies more breath than voice

_LARGEST_SHIFT_SECONDS, _LARGEST_SHIFT_PERIODS = 0.0023, 0.3
# These costs are in the residual's unit, in which a clear closure is a peak of about 5.
_SHIFT_COST = 3.0  # times the square of a shift, in periods
_JITTER_COST = 2650.0  # per second by which a shift differs from the one before
_UNVOICED_WEIGHT = 0.3  # what the tracker calls unvoiced may be a weak or creaky voice


def cached_tracks(clips: Sequence[Clip], config: CorpusSettings) -> dict[Row, Entry]:
    """Each clip's cache entry, with the arrays of its `PitchTrack`."""
    return cached_pitch(clips, config, pitch_and_pulses, "pitch and pulses")


def pitch_and_pulses(signal: np.ndarray, audio: AudioSettings) -> dict[str, np.ndarray]:
    """The `pitch` and `voiced` of `exact_pitch`, and the `phase` of `pulse_phase`."""
    pitch, voiced = exact_pitch(signal, audio)
    return {"pitch": pitch, "voiced": voiced, "phase": pulse_phase(signal, pitch, voiced, audio)}


def pulse_phase(
    signal: np.ndarray, pitch: np.ndarray, voiced: np.ndarray, audio: AudioSettings
) -> np.ndarray:
    """Each sample's distance from the nearest glottal closure, in periods: `(frames * hop,)`.

    `pitch`, in Hz, and `voiced` are `(frames,)`. The pitch need only be roughly right.
    """
    hop, rate = audio.hop_length, audio.sample_rate
    samples = torch.from_numpy(signal[: len(pitch) * hop]).float()
    frequency = upsampled(torch.from_numpy(pitch).float()[None] / rate, hop)
    voicing = upsampled(torch.from_numpy(voiced).float()[None], hop)

    rough_phase = _rough_phase(samples[None], frequency, voicing)[0].double().numpy()
    phase = np.maximum.accumulate(np.unwrap(rough_phase, period=1))
    cycles, places = np.arange(math.ceil(phase[0]), phase[-1]), np.arange(len(phase))
    if len(cycles):
        guesses = np.interp(cycles, phase, places).round().astype(int)
        periods = 1 / frequency[0].numpy()[guesses]
        weights = voicing[0].numpy()[guesses].clip(min=_UNVOICED_WEIGHT)
        closures = _closures(_residual(samples, rate).numpy(), guesses, periods, weights, rate)
        phase = phase + np.interp(places, closures, cycles - phase[closures])
    return offset_from_pulse(torch.from_numpy(phase)).half().numpy()


def _rough_phase(samples: Tensor, frequency: Tensor, voicing: Tensor) -> Tensor:
    """The fundamental's phase, moved so that its whole cycles lie near the closures.

    All are `(1, samples)`.
    """
    half_period = (0.5 / frequency).round().long()
    fundamental = fundamental_shift(samples * voicing, frequency)
    reach = torch.full_like(half_period, _GAP_REACH_SAMPLES)
    surroundings = moving_mean(moving_mean(fundamental, reach), reach)
    fundamental = fundamental + _GAP_WEIGHT * surroundings + 1e-6
    phase = running_phase(frequency) + fundamental.angle() / math.tau

    # The high frequencies are strongest just after the glottis closes.
    energy = F.pad(samples.diff(n=2), (1, 1)).square()
    relative_energy = energy / (moving_mean(energy, half_period).abs() + 1e-9)
    weights = fundamental.abs().sqrt() * voicing
    closure = demodulated(relative_energy * weights, phase).sum(1, keepdim=True)
    return phase + closure.angle() / math.tau


def _residual(samples: Tensor, sample_rate: int) -> Tensor:
    """`(samples,)` without the vocal tract's resonances, in which each closure is an upward peak.

    It is what linear prediction cannot foresee, at the same level throughout.
    """
    window = torch.hann_window(4 * round(_WINDOW_SECONDS * sample_rate / 4))
    size, hop = 2 * len(window), len(window) // 4
    spectrum = torch.stft(
        samples, size, hop, len(window), window, pad_mode="constant", return_complex=True
    )
    angles = torch.linspace(0, math.pi, len(spectrum))[:, None]
    emphasis = 1 + _PRE_EMPHASIS**2 - 2 * _PRE_EMPHASIS * angles.cos()
    power = spectrum.abs().square() * emphasis
    power = power + 1e-3 * power.mean(0) + 1e-9  # or an empty band would be raised without limit

    correlation = torch.fft.irfft(power, dim=0)[: _PREDICTION_ORDER + 1].T.double()
    lags = torch.arange(_PREDICTION_ORDER)
    toeplitz = correlation[:, (lags[:, None] - lags).abs()]
    predictor = torch.linalg.solve(toeplitz, correlation[:, 1:]).float()
    inverse_filter = torch.fft.rfft(F.pad(-predictor, (1, 0), value=1.0), size).T
    low_pass = torch.exp(-(angles / math.tau * sample_rate / _RESIDUAL_BAND_HERTZ).square())

    filtered = spectrum * inverse_filter * low_pass
    residual = torch.istft(filtered, size, hop, len(window), window, length=len(samples))
    residual = residual.diff(prepend=residual[:1])
    reach = len(window) // 2
    local_power = F.avg_pool1d(residual[None].square(), 2 * reach + 1, 1, reach)[0]
    residual = residual / (local_power + 1e-10).sqrt()
    return residual * residual.pow(3).mean().sign()  # a microphone may be wired either way


def _closures(
    residual: np.ndarray, guesses: np.ndarray, periods: np.ndarray, weights: np.ndarray, rate: int
) -> np.ndarray:
    """Shift `(pulses,)` guesses onto the residual's peaks, each about as far as its neighbours."""
    reach = round(_LARGEST_SHIFT_SECONDS * rate)
    shifts = np.arange(-reach, reach + 1)
    candidates = (guesses[:, None] + shifts).clip(0, len(residual) - 1)
    shift_periods = np.abs(shifts) / periods[:, None]
    scores = residual[candidates] * weights[:, None] - _SHIFT_COST * shift_periods**2
    scores[shift_periods > _LARGEST_SHIFT_PERIODS] = -np.inf
    jitter_costs = _JITTER_COST / rate * np.abs(shifts[:, None] - shifts)

    totals, best_predecessors = scores[0], []
    for pulse_scores in scores[1:]:  # Viterbi's search
        ways_in = totals - jitter_costs
        best_predecessors.append(ways_in.argmax(1))
        totals = ways_in.max(1) + pulse_scores
    choices = [totals.argmax()]
    for predecessors in reversed(best_predecessors):
        choices.append(predecessors[choices[-1]])
    return np.maximum.accumulate(candidates[np.arange(len(guesses)), choices[::-1]])
