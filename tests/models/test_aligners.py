"""Both aligners against brute force and scipy, and with more and less padding."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom

from models.aligners import band
from models.aligners.attention import (
    Attention,
    AttentionAligner,
    DistanceAttention,
    beta_binomial_prior,
    binarisation_loss,
    forward_sum_loss,
)
from models.aligners.gaussian import GaussianAligner
from models.aligners.search import PAUSE, search_with_pauses
from models.aligners.settings import AlignerSettings, PauseSettings
from models.aligners.stillness import pause_evidence

SEEDS = st.integers(0, 10**6)
SIZES = AlignerSettings(cepstra=4, text_channels=8, attention_channels=8, temperature=0.5)


def lengths(*values):
    return torch.tensor(values)


@given(SEEDS, st.integers(1, 3), st.integers(0, 2))
def test_forward_sum_adds_up_every_path(seed, tokens, spare):
    torch.manual_seed(seed)
    frames = tokens + spare
    log_weights = torch.randn(1, frames, tokens)
    weights = F.pad(log_weights[0], (1, 0), value=-1.0).softmax(1).numpy()
    total = sum(
        math.prod(weights[range(frames), path])
        for path in itertools.product(range(tokens + 1), repeat=frames)
        if [token for token, _ in itertools.groupby(path) if token] == [*range(1, tokens + 1)]
    )
    loss = forward_sum_loss(Attention(log_weights, None, lengths(tokens), lengths(frames)))
    assert float(loss) == pytest.approx(-math.log(total) / tokens, rel=1e-4)


@pytest.mark.parametrize(("tokens", "frames"), [(1, 3), (4, 4), (7, 30), (250, 2000)])
def test_the_prior_is_scipys_beta_binomial(tokens, frames):
    prior = beta_binomial_prior(lengths(tokens), lengths(frames), frames + 2, tokens + 3)[0]
    t = np.arange(1, frames + 1)[:, None]
    expected = betabinom.pmf(np.arange(tokens + 3), tokens - 1, t, frames + 1 - t)
    np.testing.assert_allclose(prior[:frames], expected, atol=1e-6)


def test_attention_is_a_softmax_of_distances_and_binarisation_follows_its_path():
    torch.manual_seed(0)
    module = DistanceAttention(8, 6, SIZES)
    embedded, mel = torch.randn(1, 4, 8), torch.randn(1, 6, 9)
    attention = module(embedded, lengths(4), mel, lengths(9))
    distances = torch.cdist(module.queries(mel.mT + 5), module.keys(embedded))
    soft = (-0.5 * distances**2).softmax(2) * beta_binomial_prior(lengths(4), lengths(9), 9, 4)
    torch.testing.assert_close(attention.log_weights.exp(), soft, atol=1e-5, rtol=1e-3)

    log_soft = (soft / soft.sum(2, keepdim=True)).log()[0]
    paths = (
        np.searchsorted(cuts, range(9), "right") for cuts in itertools.combinations(range(1, 9), 3)
    )
    best = max(log_soft[range(9), path].mean() for path in paths)
    torch.testing.assert_close(binarisation_loss(attention), -best, atol=1e-3, rtol=0)


def best_by_brute_force(scores, tokens, pauses):
    """Tries every count of frames for every state."""
    frames, _, states = scores.shape
    choices = []
    for place, token in enumerate(tokens):
        if token == PAUSE:
            least = pauses.min_frames if 0 < place < len(tokens) - 1 else 1
            choices.append((place, 0, [0, *range(least, frames)]))
        else:
            choices += [
                (place, state, range(state in (0, states - 1), frames + 1))
                for state in range(states)
            ]

    def paths(rest, left):
        if not rest:
            if left == 0:
                yield []
            return
        (place, state, counts), *later = rest
        for count in (count for count in counts if count <= left):
            yield from ([(place, state)] * count + path for path in paths(later, left - count))

    def total(path):
        silent = [place for place, _ in path if tokens[place] == PAUSE]
        inner = set(silent) - {0, len(tokens) - 1}
        emitted = sum(scores[frame, place, state] for frame, (place, state) in enumerate(path))
        return emitted + pauses.bonus * len(silent) - pauses.cost * len(inner)

    return max(paths(choices, frames), key=total)


@given(SEEDS, st.sampled_from([1, 2, 3]), st.integers(1, 3))
def test_the_search_finds_the_best_of_all_paths_for_each_clip(seed, states, min_frames):
    torch.manual_seed(seed)
    pauses = PauseSettings(min_frames=min_frames, cost=0.5, bonus=0.25)
    tokens = torch.tensor([[0, 5, 0, 5, 7, 0], [0, 3, 0, 0, 0, 0], [0, 4, 0, 2, 0, 0]])
    counts, frames, scores = [6, 3, 5], [8, 2, 7], torch.randn(3, 8, 6, states)
    paths = search_with_pauses(scores, tokens, lengths(*counts), lengths(*frames), pauses)
    for clip, (count, length) in enumerate(zip(counts, frames, strict=True)):
        inputs = scores[clip, :length].numpy(), tokens[clip, :count].tolist()
        path = list(zip(paths.tokens[clip].tolist(), paths.states[clip].tolist(), strict=True))
        assert path[:length] == best_by_brute_force(*inputs, pauses)


def randomised(model):
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


each_method = pytest.mark.parametrize("method", ["gaussian", "attention", "attention with states"])


def aligner_of(method):
    if method == "gaussian":
        return GaussianAligner(SIZES, 9, 9, 6)
    changes = {"states": 3, "text_kernel": 1, "standardise": True} if "states" in method else {}
    return AttentionAligner(SIZES.model_copy(update=changes), 9, 6)


def test_a_clip_with_too_few_frames_for_its_states_trains_on_fewer():
    tokens = torch.tensor([[0, 3, 4, 0, 5, 0]] * 3)
    inputs = tokens, lengths(6, 6, 6), torch.randn(3, 6, 20), lengths(20, 14, 5)
    attention = aligner_of("attention with states")(*inputs)
    assert attention.token_lengths.tolist() == [15, 10, 5]
    assert forward_sum_loss(attention).isfinite()


def test_standardised_attention_ignores_a_clips_level_and_microphone():
    model = randomised(aligner_of("attention with states"))
    tokens, mel = torch.tensor([[0, 3, 4, 0]]), 0.3 * torch.randn(1, 6, 20)
    plain, coloured = (
        model(tokens, lengths(4), spectrum, lengths(20))
        for spectrum in (mel, mel + torch.randn(6, 1))
    )
    torch.testing.assert_close(plain.log_weights, coloured.log_weights, atol=1e-3, rtol=0)


@each_method
def test_padding_changes_no_loss_gradient_or_duration(method):
    is_gaussian = method == "gaussian"
    model = randomised(aligner_of(method))
    tokens, mel = torch.tensor([[0, 3, 4, 0, 4, 8, 2, 0]]), torch.randn(1, 6, 30)

    def results(tokens, mel):
        inputs = tokens, lengths(8), mel, lengths(30)
        if is_gaussian:
            loss = model(*inputs).sum()
        else:
            attention = model(*inputs, guidance=0.7)
            loss = forward_sum_loss(attention) + binarisation_loss(attention)
        alignment = model.align(*inputs)
        assert alignment.durations.sum() == 30
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return loss, gradients, alignment.durations[:, :8], alignment.confidence

    padded = results(F.pad(tokens, (0, 5)), F.pad(mel, (0, 11), value=50.0))
    torch.testing.assert_close(padded, results(tokens, mel), atol=1e-4, rtol=1e-4)


def test_the_gaussians_features_are_torchaudios_and_ignore_the_gain():
    from torchaudio.functional import compute_deltas, create_dct

    torch.manual_seed(0)
    model, mel = GaussianAligner(SIZES, 9, 9, 6), 0.3 * torch.randn(1, 6, 40)
    cepstra = create_dct(4, 6, "ortho").T @ (mel - mel.mean(2, keepdim=True))
    slopes = compute_deltas(cepstra)
    expected = torch.cat([cepstra, slopes, compute_deltas(slopes)], 1).mT
    expected = expected / (expected.square().mean(1) + 1e-4).sqrt()
    torch.testing.assert_close(model.features(mel - 3, lengths(40)), expected, atol=1e-3, rtol=0)


def test_long_stillness_is_evidence_of_a_pause_and_a_stops_closure_is_not():
    levels = [0.0] * 20 + [-8.0] * 12 + [0.0] * 20 + [-8.0] * 40 + [0.0] * 8
    mel = torch.tensor(levels).expand(1, 6, -1)
    evidence = pause_evidence(F.pad(mel, (0, 30), value=-20.0), lengths(100), frames=25)[0]
    assert evidence.nonzero()[:, 0].tolist() == list(range(58, 86))


@pytest.fixture
def narrow_band(monkeypatch):
    """Makes any clip count as long, once called."""

    def narrow():
        monkeypatch.setattr(band, "MAX_WHOLE_SCORES", 0)
        monkeypatch.setattr(band, "REACH", 12)
        monkeypatch.setattr(band, "_BLOCK_FRAMES", 8)

    return narrow


def planted(words, slow_start=0):
    """Tokens, each frame's true place, and a mel. Every tenth pause is as long as 30 words."""
    tokens = torch.tensor([PAUSE, *[3, 4, PAUSE] * words])
    durations = torch.randint(3, 6, tokens.shape) * (tokens != PAUSE)
    durations[:slow_start] *= 8
    durations[15::30] = 240
    places = torch.repeat_interleave(durations)
    return tokens, places, torch.where(tokens[places] == PAUSE, -9.0, 0.0).expand(1, 6, -1)


def search_planted(tokens, places, mel, states):
    """The path, and the most tokens that were scored at once."""
    widths = []

    def score(_, frames, some_tokens):
        is_true = places[frames, None] == torch.arange(len(tokens))[some_tokens]
        widths.append(is_true.shape[1])
        return (20.0 * is_true)[None, ..., None].expand(-1, -1, -1, states)

    sizes = lengths(len(tokens)), mel, lengths(len(places))
    path = band.best_path(score, states, tokens[None], *sizes, PauseSettings())
    return path.tokens[0], max(widths)


@pytest.mark.parametrize("states", [1, 3])
def test_a_long_clips_band_follows_long_pauses_and_does_not_grow_with_it(narrow_band, states):
    narrow_band()
    torch.manual_seed(0)
    tokens, places, mel = planted(words=100)
    found, width = search_planted(tokens, places, mel, states)
    assert torch.equal(found, places)
    assert width < 32  # of 301


def test_the_band_widens_for_speech_that_strays_from_an_even_pace(narrow_band):
    narrow_band()
    torch.manual_seed(0)
    tokens, places, mel = planted(words=40, slow_start=30)
    assert torch.equal(search_planted(tokens, places, mel, states=3)[0], places)


@each_method
def test_the_band_aligns_a_padded_batch_as_the_whole_search_does(narrow_band, method):
    model = randomised(aligner_of(method))
    tokens = torch.tensor([[0, 3, 4, 0, 5, 8, 2, 0, 7, 6] * 2 + [0], [0, 3, 4, 2] * 2 + [0] * 13])
    inputs = tokens, lengths(21, 9), torch.randn(2, 6, 90), lengths(90, 41)
    whole = model.align(*inputs)
    narrow_band()
    torch.testing.assert_close(model.align(*inputs), whole)


def test_the_shortest_pause_may_be_hundreds_of_frames():
    scores = torch.zeros(1, 6, 5, 1)
    scores[0, :3, 1] = scores[0, 3:, 3] = 9
    tokens, pauses = torch.tensor([[0, 3, 0, 4, 0]]), PauseSettings(min_frames=300)
    path = search_with_pauses(scores, tokens, lengths(5), lengths(6), pauses)
    assert path.tokens.tolist() == [[1, 1, 1, 3, 3, 3]]
