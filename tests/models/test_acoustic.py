import math

import numpy as np
import pytest
import torch
from acoustic_models import BLOCKS, METHODS, SIZES, shaken, tiny, together, utterance
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal
from torch.testing import assert_close

import train_acoustic
from models.acoustic.adapters import Mixture
from models.acoustic.harmonics import Harmonics
from models.acoustic.losses import duration_losses
from models.acoustic.model import AcousticModel, build_acoustic
from models.acoustic.settings import AcousticSettings, AdapterSettings
from models.acoustic.variances import Timing, whole_frames
from models.acoustic.wavelets import wavelet_transform
from models.layers.alignment import alignment_from_durations
from models.layers.sequences import length_mask
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.settings import USUAL_MELS, TextSettings
from utils.spectrograms import Spectrograms

CONFIG = train_acoustic.Recipe(
    train_data="demo", batch_size=1, hard_alignment_start=5, duration_weights={"words": 1}
)
VARIANTS = [
    *({"block_type": kind} for kind in BLOCKS),
    {"pitch": "frame", "energy": "frame", "harmonics": False},
    {"pitch": "phoneme", "prosody": "mixture"},
    {"prosody": "reference"},
    *({"adapter": method} for method in METHODS),
    *({"adapter": "prefix", "block_type": kind} for kind in BLOCKS[2:]),
]
each_variant = pytest.mark.parametrize(
    "sizes", VARIANTS, ids=lambda sizes: "-".join(map(str, sizes.values()))
)


@each_variant
@pytest.mark.parametrize("durations", ["given", "soft", "hard"])
def test_a_batchs_losses_are_the_means_of_its_clips_alone(sizes, durations):
    model = tiny(**sizes)
    step = 0 if durations == "soft" else 5
    alone, batch = together(5, 18, 11, supervised=durations == "given")
    with torch.no_grad():
        each = [train_acoustic.compute_losses(model, clip, CONFIG, step) for clip in alone]
        actual = train_acoustic.compute_losses(model, batch, CONFIG, step)
    expected = {name: torch.stack([losses[name] for losses in each]).mean() for name in actual}
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@each_variant
def test_a_text_sounds_the_same_in_any_batch(sizes):
    model = tiny(**sizes)
    alone, batch = together(5, 18)
    single, both = model.synthesize(alone[0].text).mel, model.synthesize(batch.text).mel
    assert_close(both[0, :, : single.shape[2]], single[0], atol=2e-3, rtol=1e-3)


@each_variant
@pytest.mark.parametrize("half", [False, True], ids=["float32", "bf16"])
def test_every_tensor_gets_a_finite_gradient(sizes, half):
    """Several processes would wait for ever for one that got none."""
    model = tiny(**sizes).train()
    _, batch = together(5, 18, supervised=False)
    with torch.autocast("cpu", enabled=half):
        output = model(batch.text, batch.speech, hard=False)
    train_acoustic.compute_losses(lambda *_: output, batch, CONFIG)["total"].backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name


def test_a_soft_alignment_lets_the_mel_train_the_aligner_and_a_hard_one_does_not():
    model, batch = tiny(), utterance(9, supervised=False)
    for step, expected in ((4, True), (5, False)):
        loss = train_acoustic.compute_losses(model, batch, CONFIG, step)["mel"]
        actual = torch.autograd.grad(loss, model.aligner.keys[0].weight, materialize_grads=True)
        assert bool(actual[0].any()) == expected


def test_the_full_model_has_the_papers_sizes():
    model = AcousticModel(AcousticSettings(), USUAL_MELS, 100, 1)
    block = 4 * 256**2 + (9 * 256 * 1024 + 1024) + (1024 * 256 + 256) + 4 * 256
    counts = [sum(map(torch.numel, part.parameters())) for part in (model.encoder, model.decoder)]
    assert counts == [4 * block, 6 * block]
    model.adapt(AdapterSettings(method="lora", channels=8, parts=["encoder", "decoder"]), 1)
    added = [weight for name, weight in model.named_parameters() if ".adapter." in name]
    assert sum(map(torch.numel, added)) == 81_920


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12).filter(any), st.integers(0, 4))
def test_tokens_spread_over_their_frames_and_back(durations, extra):
    counts = torch.tensor([durations])
    frames = sum(durations) + extra
    timing = Timing.from_durations(counts, counts[..., None] >= 0, frames)
    values = counts[..., None] + 0.5
    spread = timing.spread(values) * timing.frame_mask
    assert_close(spread, alignment_from_durations(counts, frames) @ values)
    assert_close(timing.token_means(spread), values * (counts[..., None] > 0))


@given(st.lists(st.floats(0, 30), min_size=1, max_size=40), st.floats(0.1, 10))
def test_rounding_durations_loses_no_phone_and_no_time(frames, speed):
    exact, phones = torch.tensor([frames]), torch.arange(len(frames))[None] % 3 > 0
    whole = whole_frames(exact.log1p(), phones, speed)
    assert (whole >= phones).all()
    assert abs(whole.sum() - (exact / speed).maximum(phones.float()).sum()) < 0.52


def test_duration_losses_of_phones_words_and_the_sentence():
    real, predicted = torch.tensor([[0, 2, 4, 1, 3, 5]]), torch.tensor([[0.0, 4, 2, 1, 7, 5]])
    gaps = torch.tensor([[1, 0, 0, 1, 0, 1]]).bool()
    timing = Timing.from_durations(real, torch.ones(1, 6, 1).bool(), 15)
    losses = duration_losses(predicted.log1p(), gaps, timing)
    assert losses.keys() == {"phones", "words", "sentence"}
    phones = (2 * math.log(5 / 3) ** 2 + math.log(2) ** 2) / 6
    assert float(losses["phones"]) == pytest.approx(phones, rel=1e-4)
    assert float(losses["words"]) == pytest.approx(math.log(9 / 5) ** 2 / 3, rel=1e-4)
    assert float(losses["sentence"]) == pytest.approx(math.log(20 / 16) ** 2, rel=1e-4)


@pytest.mark.parametrize("pitch", ["frame", "phoneme", "cwt"])
def test_the_controls_scale_what_they_name(pitch):
    model, text = tiny(pitch=pitch), utterance(20).text
    plain, higher = model.synthesize(text), model.synthesize(text, pitch=1.5)
    louder, slower = model.synthesize(text, energy=2), model.synthesize(text, speed=0.5)
    assert plain.pitch.any()
    assert_close(higher.pitch, 1.5 * plain.pitch)
    assert_close(louder.energy, plain.energy + math.log(2))
    assert slower.mel.shape[2] == pytest.approx(2 * plain.mel.shape[2], rel=0.02)
    assert not any(torch.equal(changed.mel, plain.mel) for changed in (higher, louder))


def test_wavelets_are_mexican_hats_that_sum_to_the_contour():
    time = np.arange(600)
    contour = (np.sin(time / 7) + 0.5 * np.sin(time / 30)) * np.hanning(600)
    actual = wavelet_transform(torch.tensor(contour).float()[None, :, None])[0].numpy()
    bell = np.exp(-((np.arange(-100, 101) / 16) ** 2) / 2)
    direct = np.convolve(contour, -np.diff(bell, 2), "same")
    assert np.corrcoef(actual[:, 4], direct)[0, 1] > 0.9999
    np.testing.assert_allclose(actual.sum(1), contour, atol=0.05)


@pytest.mark.parametrize("pitch", [110.0, 180.0, 333.0])
def test_the_ripple_is_that_of_a_real_tone(pitch):
    phases = math.tau * pitch * torch.arange(8192) / 22050 * torch.arange(1, 9000 // pitch)[:, None]
    mel = Spectrograms(USUAL_MELS).mel(0.01 * phases.sin().sum(0)[None, None])[0, :, 8:-8].mean(1)
    right, wrong = Harmonics(USUAL_MELS)(torch.tensor([[pitch, 1.12 * pitch]]))[0]
    assert np.corrcoef(mel, right)[0, 1] > 0.9 > np.corrcoef(mel, wrong)[0, 1] + 0.15


def test_the_mixture_of_prosody_has_torchs_likelihood_and_varies_with_noise():
    prosody = tiny(prosody="mixture").prosody
    speech = utterance(9).speech
    text, mask = torch.randn(1, 9, 16), torch.ones(1, 9, 1).bool()
    timing = Timing.from_durations(speech.durations, mask, int(speech.lengths))
    vectors = prosody._phone_vectors(speech.mel.mT, timing)
    previous = torch.cat([torch.zeros(1, 1, 4), vectors[:, :-1]], 1)
    encoded = prosody._encode_text(text, mask)
    log_weights, mean, log_std, _ = prosody._mixture(encoded, previous, None)
    gaussians = Independent(Normal(mean, log_std.exp()), 1)
    mixture = MixtureSameFamily(Categorical(logits=log_weights), gaussians)
    assert_close(prosody(text, speech.mel.mT, timing)[1], -mixture.log_prob(vectors).mean(1))
    assert torch.equal(prosody.predict(text, mask, 0), prosody.predict(text, mask, 0))
    assert not torch.equal(prosody.predict(text, mask, 1), prosody.predict(text, mask, 1))


@pytest.mark.parametrize("method", [method for method in METHODS if method != "prefix"])
@pytest.mark.parametrize("kind", ["transformer", "reformer", "convnext"])
def test_an_adapter_changes_nothing_at_first(method, kind):
    model = shaken(AcousticModel(AcousticSettings(**SIZES, block_type=kind), USUAL_MELS, 20, 1))
    text, names = utterance(9).text, set(model.state_dict())
    before = model.eval().synthesize(text).mel
    model.adapt(AdapterSettings(method=method), 1)
    assert torch.equal(model.synthesize(text).mel, before)
    assert {name for name in model.state_dict() if "adapter" not in name} == names


def test_lora_is_a_change_of_low_rank():
    layer, x = tiny("lora").decoder.blocks[0].attention.value, torch.randn(3, 16)
    down, up = (conv.weight[..., 0] for conv in layer.adapter)
    assert_close(layer(x), x @ (layer.weight + up @ down).T)


def test_each_expert_takes_its_best_frames_and_never_padding():
    torch.manual_seed(0)
    mixture, x = shaken(Mixture(16, 4, experts=4, capacity=0.8)), torch.randn(1, 50, 16)
    expected, scores = torch.zeros_like(x), mixture.router(x[0, :20]).softmax(1)
    for expert, expert_scores in zip(mixture.experts, scores.T, strict=True):
        for weight, frame in zip(*expert_scores.topk(4), strict=True):
            expected[0, frame] += weight * expert(x[0, frame])
    assert_close(mixture(x, length_mask(torch.tensor([20]), 50)), expected)


def test_a_hypernetwork_writes_another_adapter_for_each_speaker_and_block():
    adapter, x = tiny("hypernetwork").decoder.adapter, torch.randn(1, 5, 16)
    ann, bob = torch.randn(2, 1, 1, 16)
    cases = (0, ann), (0, bob), (1, ann)
    first, *others = (adapter(block, x, None, speaker) for block, speaker in cases)
    assert all((first - other).abs().max() > 1e-2 for other in others)


@pytest.mark.parametrize("embeddings", [[], [[1.0]], [[1.0], [1.0, 2.0]], [[1.0]] * 3])
def test_a_card_needs_an_equally_long_embedding_for_each_speaker(embeddings):
    card = ModelCard(
        kind="acoustic",
        audio=USUAL_MELS,
        text=TextSettings(),
        phonemizer_version="",
        symbols=["a"],
        speakers=["ann", "bob"],
        speaker_embeddings=[[1.0], [2.0]],
        model=SIZES | {"speaker_encoder": "resemblyzer"},
    )
    assert build_acoustic(card).speaker_embeddings.shape == (2, 1)
    with pytest.raises(UserError, match=r"config\.json: speaker_embeddings"):
        build_acoustic(card.model_copy(update={"speaker_embeddings": embeddings}))
