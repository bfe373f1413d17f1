import numpy as np
import pytest

from inference.formats.export_check import TOLERANCE, audio_error

SAMPLE_RATE = 22050


def vowel(pitch):
    """Three seconds of 40 harmonics in phase, which peak at half of full scale."""
    seconds = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    harmonics = np.cos(2 * np.pi * pitch * np.arange(1, 41)[:, None] * seconds)
    return 0.5 * harmonics.mean(0).astype(np.float32)[None, None]


def test_a_rounding_error_in_the_pitch_passes_only_where_there_are_pulses():
    exact, rounded = vowel(120), vowel(120 * (1 + 1e-6))
    assert audio_error(exact, rounded, has_pulses=True) < TOLERANCE / 10
    assert audio_error(exact, rounded, has_pulses=False) > TOLERANCE


@pytest.mark.parametrize(
    "spoil",
    [
        lambda audio: 1.05 * audio,
        lambda audio: vowel(120.1),
        lambda audio: audio[..., :-1],
        lambda audio: audio * (np.arange(audio.shape[-1]) // 256 != 100),
        lambda audio: np.where(np.arange(audio.shape[-1]) == 100, np.nan, audio),
    ],
    ids=["louder", "out of tune", "shorter", "a silent frame", "not a number"],
)
@pytest.mark.parametrize("has_pulses", [True, False])
def test_a_fault_never_passes(spoil, has_pulses):
    audio = vowel(120)
    assert not audio_error(audio, spoil(audio), has_pulses) <= TOLERANCE


def test_the_error_of_magnitudes_is_on_the_samples_scale():
    tone = 0.1 * np.sin(0.3 * np.arange(SAMPLE_RATE, dtype=np.float32))[None, None]
    root_mean_square = 0.1 / np.sqrt(2)
    assert audio_error(tone, 0 * tone, has_pulses=True) == pytest.approx(root_mean_square, rel=0.1)
