"""The search and the cutting, on made-up scores."""

from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.demo import SENTENCES
from data.text.front_ends import FrontEnd
from inference.read_aloud.features import FRAME, Encoder
from inference.read_aloud.phone_model import PhoneModel, Sums
from inference.read_aloud.script import PAUSE, Phrase, ScriptWord, read_script
from inference.read_aloud.search import Chains, aligned_states, first_states_of
from utils.settings import TextSettings


def phrase(text):
    return Phrase(text, 1, [ScriptWord(0, word, list(word)) for word in text.split()], True)


PHRASES = [phrase("ab cd"), phrase("efg"), phrase("hi ja"), phrase("kl mn")]
FIRST_STATES = first_states_of(PHRASES)
STATES = 1 + 2 * len(FIRST_STATES)


@given(st.lists(st.integers(0, 3), max_size=6))
def test_phrases_are_found_in_any_order_among_false_starts(order):
    said = []
    starts = []
    for number in order:
        states = [
            FIRST_STATES[phone] + part for phone in PHRASES[number].phones for part in (0, 0, 1, 1)
        ]
        said += [*states[:4], *[PAUSE] * 5]
        starts.append(len(said))
        said += [*states, *[PAUSE] * 5]
    scores = np.where(np.eye(STATES, dtype=bool)[[*said, PAUSE]], 0, -8).astype(np.float32)
    chains = Chains(dict(enumerate(PHRASES)), FIRST_STATES)
    readings = chains.readings(
        scores, np.maximum(scores[:, PAUSE], -1.5), np.full(4, 6, np.float32)
    )
    assert [(reading.phrase, reading.start) for reading in readings] == list(
        zip(order, starts, strict=True)
    )


@pytest.mark.parametrize("seed", range(10))
def test_an_alignment_is_the_best_of_all(seed):
    frames = 7
    scores = np.random.default_rng(seed).normal(size=(frames, STATES)).astype(np.float32)
    a, b = FIRST_STATES["a"], FIRST_STATES["b"]
    links = [PAUSE, a, a + 1, PAUSE, b, b + 1, PAUSE]
    totals = []
    for used in product(*([True] if state in (a, b) else [True, False] for state in links)):
        states = [state for state, is_used in zip(links, used, strict=True) if is_used]
        for cuts in combinations(range(1, frames), len(states) - 1):
            runs = zip(states, pairwise([0, *cuts, frames]), strict=True)
            totals.append(sum(scores[start:end, state].sum() for state, (start, end) in runs))
    states, _ = aligned_states(phrase("a b").words, scores, FIRST_STATES)
    assert scores[np.arange(frames), states].sum() == pytest.approx(max(totals), abs=1e-4)


def test_a_model_without_some_frames_has_the_means_of_the_rest():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(200, 4)).astype(np.float32)
    states = generator.integers(3, size=200)
    models = []
    for count in (200, 150):
        sums = Sums.empty(3, 4)
        sums.add(features[:count], states[:count])
        models.append(PhoneModel.fitted(sums, np.ones((3, 4))))
    np.testing.assert_allclose(
        models[0].without(features[150:], states[150:]).means, models[1].means, atol=1e-5
    )


@pytest.mark.parametrize("frames", [1, 1399, 1400, 1449, 1450, 1451, 3000])
def test_windows_give_every_frame_once(frames, monkeypatch):
    monkeypatch.setattr(Encoder, "_encode", lambda _, window: window)
    audio = np.arange(frames, dtype=np.float32)[:, None].repeat(FRAME, 1)
    windows = list(Encoder().states(np.array_split(audio, 3)))
    np.testing.assert_array_equal(np.concatenate(windows), audio)
    assert len(list(Encoder().states([audio], skipped_windows=1))) == len(windows) - 1


def test_a_long_sentence_is_divided_after_its_clauses_and_loses_nothing(tmp_path):
    text = ", ".join(f'"{sentence[:-1].lower()}"' for sentence in SENTENCES[:20]) + "."
    (tmp_path / "script.txt").write_text(text)
    phrases = read_script(tmp_path / "script.txt", FrontEnd(TextSettings()), None)
    assert " ".join(phrase.text for phrase in phrases) == text
    assert all(phrase.text.endswith(",") and len(phrase.phones) <= 130 for phrase in phrases[:-1])
    assert [phrase.ends_sentence for phrase in phrases] == [False] * (len(phrases) - 1) + [True]
