import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from data.batches.shapes import fixed_size, padded
from data.batches.speech import Example, collate

LADDER = sorted(base * 2**power for base in (32, 48) for power in range(12))


@given(st.integers(1, 60_000))
def test_a_size_is_the_first_rung_that_holds_the_length(length):
    assert fixed_size(length) == next(size for size in LADDER if size >= length)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=5))
def test_padding_keeps_every_value_and_adds_only_zeros(lengths):
    rows = [torch.rand(2, length) + 1 for length in lengths]
    stacked, kept = padded(rows, fixed=True)
    assert stacked.shape[2] in LADDER
    assert kept.tolist() == lengths
    assert all(stacked[n, :, : row.shape[1]].equal(row) for n, row in enumerate(rows))
    assert stacked.count_nonzero() == 2 * sum(lengths)


def test_clips_of_any_length_give_batches_of_few_shapes():
    random = np.random.default_rng(0)
    shapes = set()
    for frames in range(86, 860, 3):  # one to ten seconds
        tokens = torch.ones(int(frames * random.uniform(0.3, 0.45)))
        extras = {"bert_en": torch.ones(len(tokens), 4), "style": torch.ones(7)}
        spectrogram = torch.ones(1, frames)
        example = Example("a", frames / 86, tokens, torch.ones(1, 1), spectrogram, 0, extras)
        batch = collate([example], fixed=True)
        assert batch.extras["bert_en"].shape[:2] == batch.tokens.shape
        assert batch.extras["style"].shape == (1, 7)
        shapes.add((batch.tokens.shape[1], batch.spectrogram.shape[2]))
    assert len(shapes) < 24
