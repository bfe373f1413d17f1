import math
from unittest import mock

import numpy as np
import pytest
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from vocoders import sentence, untrained

from models.vocoders.crossfades import crossfade, join_pieces
from models.vocoders.sample_distributions import Bits, Gaussian, LogisticMixture
from utils.spectrograms import Spectrograms

OUTPUTS = ["bits", "logistic_mixture", "gaussian"]


def wavernn(*sizes):
    """The paper's form, unless `sizes` change it."""
    sizes = (
        "envelope=false",
        "multi_band=false",
        "upsample_rates=[4, 8, 8]",
        "preemphasis=0.98",
        *sizes,
    )
    return untrained("vocoder_wavernn", *(f"model.wavernn.{size}" for size in sizes)).model


@pytest.mark.parametrize("output", OUTPUTS)
def test_step_by_step_generation_gives_the_teacher_forced_distribution(output, monkeypatch):
    model = wavernn(f"output={output}", "preemphasis=0")
    mel = torch.randn(2, 80, 5)
    distribution = model.distribution
    draw = mock.Mock(wraps=distribution.draw)
    monkeypatch.setattr(distribution, "draw", draw)
    samples = model.generate(model.conditioning(mel))
    stepwise = torch.stack([call.args[0] for call in draw.call_args_list], dim=1)

    forced = []
    model.output.register_forward_hook(lambda _, __, parameters: forced.append(parameters))
    loss = model(mel, distribution.decode(samples).mT)
    torch.testing.assert_close(forced[0], stepwise[:, :, 0])
    torch.testing.assert_close(loss, -distribution.log_likelihood(stepwise, samples).mean())
    assert samples.std() > 0.01


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_clip_is_generated_the_same_in_a_batch_as_alone(output):
    model = untrained("vocoder_wavernn", f"model.wavernn.output={output}").model
    draw = model.distribution.draw

    def draw_by_the_same_chance(parameters):
        rows = []
        for row in parameters:
            torch.manual_seed(0)
            rows.append(draw(row))
        return torch.stack(rows)

    model.distribution.draw = draw_by_the_same_chance
    mel = torch.randn(2, 80, 3) - 5  # in three folds
    together = model.synthesize(mel)
    torch.testing.assert_close(together, torch.cat([model.synthesize(row[None]) for row in mel]))
    assert not torch.allclose(*together)


def test_what_a_multi_band_model_learns_to_draw_gives_back_the_speech():
    vocoder = untrained("vocoder_wavernn", "model.wavernn.fold_samples=99999")
    model, audio = vocoder.model, sentence()[None, None, : 64 * 256]
    mel = Spectrograms(vocoder.audio).mel(audio)
    model.generate = lambda _: model.encode(audio, mel)
    copy = model.synthesize(mel[..., 2:-2])[..., 512:-512]
    audio = audio[..., 1024:-1024]
    assert (copy - audio).norm() < 0.2 * audio.norm()


def test_mu_law_is_torchaudios():
    bits, audio = Bits(9, mu_law=True), torch.linspace(-1, 1, 2001)
    classes = torchaudio.functional.mu_law_encoding(audio, 512)
    torch.testing.assert_close(bits.encode(audio), classes / 255.5 - 1)
    expected = torchaudio.functional.mu_law_decoding(classes, 512)
    torch.testing.assert_close(bits.decode(bits.encode(audio)), expected)
    plain = Bits(4, mu_law=False)
    assert (plain.decode(plain.encode(audio)) - audio).abs().max() == pytest.approx(1 / 15, 1e-3)


@pytest.mark.parametrize(
    ("distribution", "values", "width"),
    [(Bits(8, True), 256, 1), (LogisticMixture(3), 65536, 1), (Gaussian(), 65536, 2 / 65535)],
    ids=OUTPUTS,
)
def test_likelihoods_sum_to_one_and_draws_follow_them(distribution, values, width):
    torch.manual_seed(0)
    parameters, grid = torch.randn(distribution.size), torch.linspace(-1, 1, values)
    masses = distribution.log_likelihood(parameters.expand(values, -1), grid).exp() * width
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    drawn = distribution.draw(parameters.expand(20_000, -1)).sort().values
    below = torch.searchsorted(drawn, grid + 1 / (values - 1)) / len(drawn)
    assert (below - masses.cumsum(0)).abs().max() < 0.015


def test_a_logistic_keeps_its_tails_at_the_edges_and_its_precision_far_out():
    parameters, samples = torch.tensor([0.0, 2.0, 0.0]).expand(4, 3), torch.tensor([-1, -0.9, 0, 1])
    reference, half = stats.logistic(0.1, 0.05), 1 / 65535
    edges = [(-np.inf, half - 1), (-0.9 - half, half - 0.9), (-half, half), (1 - half, np.inf)]
    expected = [math.log(reference.cdf(high) - reference.cdf(low)) for low, high in edges]
    actual = LogisticMixture(1).log_likelihood(parameters, samples)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.5, 1])
def test_a_crossfade_keeps_the_level_throughout(correlation):
    first, other = torch.randn(2, 4000, 200, generator=torch.Generator().manual_seed(0))
    second = correlation * first + math.sqrt(1 - correlation**2) * other
    faded = crossfade(first, second)
    assert (faded.std(0) - 1).abs().max() < 0.05
    assert (faded[:, 0] - first[:, 0]).std() < 0.01 > (faded[:, -1] - second[:, -1]).std()


@given(st.integers(1, 20), st.lists(st.integers(20, 60), max_size=4), st.sampled_from([0, 0.3]))
def test_pieces_of_one_signal_join_into_that_signal(overlap, strides, level):
    signal, starts = level * torch.randn(sum(strides) + 30), np.cumsum([0, *strides])
    ends = [*(starts[1:] + overlap), len(signal)]
    pieces = (signal[start:end] for start, end in zip(starts, ends, strict=True))
    torch.testing.assert_close(torch.cat(list(join_pieces(pieces, overlap))), signal)


@given(st.integers(1, 6), st.integers(50, 700), st.integers(2, 90))
def test_folding_puts_every_sample_in_its_place(frames, fold, overlap):
    model = wavernn("preemphasis=0", f"fold_samples={fold}", f"fold_overlap={overlap}")
    model.generate = lambda conditioning: 0.1 * conditioning[:, :, :1]
    mel = torch.randn(2, 80, frames) - 5
    whole = model.conditioning(torch.nn.functional.pad(mel, (2, 2), "replicate"))
    torch.testing.assert_close(model.synthesize(mel).mT, model.generate(whole))


def test_folded_generation_has_no_dip_at_its_joins():
    model = wavernn("preemphasis=0", "output=gaussian")
    torch.nn.init.zeros_(model.output.weight)  # so that it draws steady noise
    power = model.synthesize(torch.zeros(100, 80, 4))[:, 0].square().mean(0)
    levels = power.unfold(0, 10, 1).mean(1).sqrt()
    assert levels.max() / levels.min() < 1.2


def test_deemphasis_undoes_what_training_applies():
    model, audio = wavernn("fold_samples=5000"), 0.1 * torch.randn(1, 1, 512)
    model.distribution.log_likelihood = mock.Mock(wraps=model.distribution.log_likelihood)
    model(torch.zeros(1, 80, 6), audio)
    _, targets = model.distribution.log_likelihood.call_args.args
    model.generate = lambda _: targets
    assert not torch.allclose(targets, audio.mT)
    torch.testing.assert_close(model.synthesize(torch.zeros(1, 80, 2)), audio)
