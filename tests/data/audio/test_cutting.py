import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data.audio.cutting import FRAME_SECONDS, MAX_SECONDS, clip_spans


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
