import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.audio.cutting import FRAME_SECONDS, MAX_SECONDS, clip_spans, cut_in_pauses


def probabilities(*seconds):
    """Silence and speech in turn, each of the given length."""
    frames = [round(length / FRAME_SECONDS) for length in seconds]
    return np.repeat(np.arange(len(frames)) % 2 * 0.98 + 0.01, frames)


@given(st.lists(st.floats(0.04, 40) | st.floats(0.04, 1.5), max_size=14))
def test_spans_hold_all_speech_once_and_are_never_too_long(seconds):
    speech = probabilities(*seconds) if seconds else np.zeros(0)
    spans = clip_spans(speech)
    for time in (np.flatnonzero(speech > 0.5) + 0.5) * FRAME_SECONDS:
        assert sum(start <= time < end for start, end in spans) == 1
    assert all(0 < end - start <= MAX_SECONDS + 1e-3 for start, end in spans)


def test_cuts_fall_in_pauses_and_short_words_join_their_neighbours():
    spans = clip_spans(probabilities(2, 3, 0.2, 3, 0.8, 0.4, 2, 9, 0.25, 9, 1))
    np.testing.assert_allclose(spans, [(1.75, 9.65), (11.15, 20.5), (20.5, 29.9)], atol=0.12)


def test_long_audio_is_divided_in_its_pauses_and_not_in_a_stop_within_a_word():
    audio = np.random.default_rng(0).normal(0, 0.1, 70_000)
    for start, end in [(22_000, 22_400), (48_000, 48_400)]:
        audio[start:end] /= 30
    audio[15_000:15_060] = 0
    pieces = cut_in_pauses(audio, 1000, max_seconds=30)
    assert np.cumsum([len(piece) for piece in pieces]) == pytest.approx(
        [22_200, 48_200, 70_000], abs=100
    )
    np.testing.assert_array_equal(np.concatenate(pieces), audio)
