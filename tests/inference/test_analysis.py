import numpy as np
import pytest
import scipy.signal
import torch

from inference.analysis.frames import measure_frames
from inference.analysis.pitch import exact_pitch
from models.quick.frames import ENVELOPE, FRAME_CHANNELS, LOG_PITCH, ONSETS, VOICED
from utils.settings import AudioSettings

AUDIO = AudioSettings()
RATE, HOP = AUDIO.sample_rate, AUDIO.hop_length


def vowel(hertz, formants=(600, 1400, 2600)):
    """For `(samples,)` pitches, with the same power per hertz at any pitch."""
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    harmonics = np.arange(1, 10000 // hertz.max())[:, None]
    signal = np.cos(harmonics * phase).sum(0) * np.sqrt(hertz)
    for formant in formants:
        poles = [1, -2 * 0.96 * np.cos(2 * np.pi * formant / RATE), 0.96**2]
        signal = scipy.signal.lfilter([sum(poles)], poles, signal)
    return (signal / 3000).astype(np.float32)


def test_the_pitch_follows_a_quick_vibrato_within_a_few_cents():
    hertz = 160 * 2 ** (np.sin(2 * np.pi * 8 * np.arange(86 * HOP) / RATE) / 24)
    pitch, voiced = exact_pitch(vowel(hertz), AUDIO)
    assert voiced[5:-5].all()
    cents = 1200 * np.log2(pitch / hertz.reshape(-1, HOP).mean(1))
    assert np.abs(cents[5:-5]).mean() < 6


def test_the_envelope_tells_the_vowel_and_not_the_pitch():
    def envelope(hertz, *formants):
        frames = measure_frames(vowel(np.full(RATE // 2, hertz), *formants), AUDIO)[8:-8]
        assert frames[:, LOG_PITCH].exp().mean() == pytest.approx(hertz, rel=0.01)
        return frames[:, ENVELOPE].mean(0)

    low, high, other_vowel = envelope(110.0), envelope(190.0), envelope(110.0, (300, 2200, 3000))
    assert (low - high).norm() < (low - other_vowel).norm() / 3


@pytest.mark.parametrize("quarter", range(4))
def test_the_onset_levels_show_when_a_click_falls(quarter):
    signal = np.random.default_rng(0).normal(0, 1e-3, 20 * HOP).astype(np.float32)
    signal[10 * HOP + 64 * quarter + 30] = 0.5
    assert measure_frames(signal, AUDIO)[10, ONSETS].argmax() == quarter


def test_silence_has_finite_unvoiced_frames():
    frames = measure_frames(np.zeros(10 * HOP + 7, np.float32), AUDIO)
    assert frames.shape == (10, FRAME_CHANNELS)
    assert torch.isfinite(frames).all()
    assert not frames[:, VOICED].any()
