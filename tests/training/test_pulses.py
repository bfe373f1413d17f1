import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from training.pulses import pulse_phase
from utils.settings import AudioSettings

HOP = 256


def vowel(closures, polarity, rate):
    """Rosenberg's pulses, which swell and then end abruptly at a closure, through two formants."""
    flow = np.zeros(closures[-1] + 2 * HOP)
    opening = np.arange(60) / 60
    for closure in closures:
        flow[closure - 60 : closure] = opening**2 * (1 - opening)
    signal = polarity * np.diff(flow, prepend=0)
    for hertz in (600, 1700):
        pole = 0.97 * np.exp(2j * np.pi * hertz / rate)
        signal = scipy.signal.lfilter([1], np.poly([pole, pole.conjugate()]).real, signal)
    noise = 1e-4 * np.random.default_rng(0).standard_normal(len(signal))
    return (0.3 * signal / np.abs(signal).max() + noise).astype(np.float32)


@pytest.mark.parametrize("rate", [16000, 22050, 44100])
@pytest.mark.parametrize("polarity", [1, -1])
def test_pulses_lie_on_jittery_closures_though_the_pitch_is_only_roughly_known(polarity, rate):
    jitter = np.random.default_rng(0).integers(-3, 4, 70)
    closures = np.cumsum(150 + 6 * np.sin(np.arange(70) / 5)).astype(int) + jitter
    signal = vowel(closures, polarity, rate)
    frames = len(signal) // HOP
    pitch, voiced = np.full(frames, rate / 155), np.ones(frames)
    phase = pulse_phase(signal, pitch, voiced, AudioSettings(sample_rate=rate))
    errors_in_milliseconds = 1000 * 150 / rate * phase[closures[3:-3]].astype(float)
    assert np.abs(errors_in_milliseconds).max() < 0.2
    assert np.ptp(errors_in_milliseconds) < 0.1


@given(st.integers(1, 12), st.integers(40, 1000), st.sampled_from([0, 1e-6, 0.5]), st.booleans())
def test_silence_noise_and_the_shortest_clips_get_a_phase(frames, hertz, level, is_voiced):
    signal = level * np.random.default_rng(0).standard_normal(frames * HOP + 7)
    pitch, voiced = np.full(frames, float(hertz)), np.full(frames, is_voiced)
    phase = pulse_phase(signal, pitch, voiced, AudioSettings())
    assert phase.shape == (frames * HOP,)
    assert np.abs(phase).max() <= 0.5
