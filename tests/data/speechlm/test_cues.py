import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.speechlm.cues import cues_of, words_in
from data.speechlm.token_batches import Source, TokenDataset
from data.speechlm.token_files import TokenFile
from data.speechlm.vocabulary import LONGEST_DURATION, Vocabulary, plain_tokenizer
from data.text.front_ends import FrontEnd
from inference.speechlm.pieces import pieces_of
from training.speechlm.encoding import Encoded
from utils.settings import TextSettings

VOCABULARY = Vocabulary(plain_tokenizer(), [5, 3], interleaved=True)


def cues(text, phonemizer="espeak"):
    front_end = FrontEnd(TextSettings(language="en-us", phonemizer=phonemizer))
    return cues_of(words_in(text, "en-us", front_end))


@pytest.mark.parametrize(
    ("phonemizer", "text", "expected"),
    [
        ("espeak", "hˈaɪ, jˈuː?", " hˈaɪ,|hˈaɪ|ˈaɪ, j| jˈuː?|jˈuː|ˈuː? | "),
        ("characters", "no - go", " no-|no|o- g| go|go|o | "),
        ("none", "HH AY1 .", " HH|HH AY1| AY1.|AY1. | "),
    ],
)
def test_each_phone_and_each_place_for_a_pause_has_a_cue(phonemizer, text, expected):
    assert cues(text, phonemizer) == expected.split("|")


def test_an_interleaved_row_bears_loss_on_durations_codes_and_its_end(tmp_path):
    spans = [np.zeros((0, 2), int), np.array([[4, 2], [0, 1]])]
    row = VOCABULARY.interleaved(VOCABULARY.voice_prompt("ann"), [" a", "a "], spans)
    speech = "<|frames_2|><|s0_4|><|s1_2|><|s0_0|><|s1_1|><|speech_end|>"
    decode = VOCABULARY.tokenizer.decode
    assert decode(row.tokens) == f"<|text_start|>ann<|speech_start|> a<|frames_0|>a {speech}"
    source = Source("a", 1, TokenFile(tmp_path / "rows", lambda: [[row]]), np.array([0]), ["clip"])
    example = TokenDataset([source], 10, VOCABULARY.added.start)[0]
    assert decode(example.tokens[example.is_target]) == f"<|frames_0|>{speech}"


@given(st.lists(st.integers(0, 3 * LONGEST_DURATION), min_size=1, max_size=6))
def test_durations_of_any_length_keep_every_frame_within_the_promised_tokens(lengths):
    codes = np.random.default_rng(0).integers(3, size=(sum(lengths), 2))
    some_cues = ["ab"] * len(lengths)
    row = VOCABULARY.interleaved([], some_cues, np.split(codes, np.cumsum(lengths)[:-1]))
    durations = VOCABULARY.durations
    first_code = VOCABULARY.codebooks[0].start
    speech = [token for token in row.tokens if first_code <= token < durations.start]
    assert speech == VOCABULARY.speech(codes)
    counted = [durations.index(token) for token in row.tokens if token in durations]
    assert sum(counted) == row.frames == len(codes)
    assert sum(frames < LONGEST_DURATION for frames in counted) == len(lengths)
    assert len(row.tokens) <= codes.size + 1 + VOCABULARY.most_tokens_between(some_cues, len(codes))


@given(st.lists(st.integers(0, 40), min_size=2), st.floats(0, 2), st.floats(1.5, 8))
def test_a_span_ends_within_half_a_frame_of_its_phone_however_long_the_clip(ends, start, stride):
    durations = [4, *ends]
    times = np.arange(start, sum(durations), stride)
    spans = Encoded(times[:, None], start, stride).spans(durations)
    assert np.concatenate(spans)[:, 0].tolist() == times.tolist()
    found = start + stride * np.cumsum([len(span) for span in spans])
    assert np.abs(found - np.cumsum(durations))[:-1].max() <= stride / 2 + 1e-6


@given(st.lists(st.text("ab,", min_size=1, max_size=30), min_size=1), st.integers(10, 60))
def test_the_pieces_of_a_sentence_fit_and_lose_nothing(words, limit):
    pieces = pieces_of(" ".join(words), limit)
    assert all(0 < len(piece) <= limit for piece in pieces)
    assert "".join(pieces).replace(" ", "") == "".join(words)
    if max(map(len, words)) <= limit:
        assert " ".join(pieces).split() == words


def test_a_sentence_is_divided_after_a_clause_where_it_has_one():
    sentence = "well, when it rains, we all stay in the house and read"
    assert pieces_of(sentence, 40) == ["well, when it rains,", "we all stay in the house and read"]
