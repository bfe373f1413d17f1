import pyloudnorm
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, spoken

from data.audio.conversion import resample
from data.demo import SENTENCES
from inference.loudness import PEAK, USUAL_LOUDNESS, Leveller


@pytest.mark.parametrize("rate", [16000, 22050, 44100])
@pytest.mark.parametrize("gain", [0.05, 1, 4])
def test_speech_of_any_level_comes_out_as_loud_as_pyloudnorm_wants(rate, gain):
    for sentence in SENTENCES[:3]:
        audio = torch.from_numpy(resample(spoken(sentence), RATE, rate)).float() * gain
        levelled = Leveller(rate)(audio[None])[0]
        loudness = pyloudnorm.Meter(rate).integrated_loudness(levelled.numpy())
        assert loudness == pytest.approx(USUAL_LOUDNESS, abs=0.7)


def test_a_peak_is_turned_down_and_the_rest_is_not():
    tone = 0.01 * torch.sin(torch.arange(2 * RATE) / 10)
    with_click = tone.clone()
    with_click[RATE] = 0.1
    plain, limited = Leveller(RATE)(torch.stack([tone, with_click]))
    assert limited[RATE] == pytest.approx(PEAK, abs=1e-3)
    torch.testing.assert_close(limited[: RATE // 2], plain[: RATE // 2], rtol=0.05, atol=0)


@given(st.integers(1, 3000), st.integers(0, 99), st.floats(0, 50), st.floats(-40, -6))
def test_no_sample_passes_the_peak_and_none_is_lost(length, seed, gain, loudness):
    audio = gain * torch.randn(1, length, generator=torch.Generator().manual_seed(seed)) ** 5
    levelled = Leveller(RATE)(audio, loudness)
    assert levelled.shape == audio.shape
    assert levelled.abs().max() <= PEAK + 1e-5


def test_near_silence_is_not_blown_up():
    assert Leveller(RATE)(1e-6 * torch.randn(1, RATE)).abs().max() < 0.002
