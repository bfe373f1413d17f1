import pytest
import torch
from accelerate import Accelerator
from support import RECIPE, TINY

from data.batches.speech import Example, collate
from models.layers.alignment import with_noise
from models.layers.sequences import length_mask
from models.vits.duration_discriminator import DurationDiscriminator
from models.vits.durations import DurationPass
from models.vits.model import Vits
from models.vocoders.losses import adversarial_loss, discriminator_loss
from train_vits import LossWeights, Recipe, backpropagate, stage_at
from training.vits import build_discriminators
from utils.config import load_config
from utils.run.optimizers import Optimizers
from utils.spectrograms import Spectrograms

CHANNELS = {"bert_en": 6, "bert_ja": 5, "style": 4}
OPTIONS = {
    "model.inputs.tones=true": "inputs.tones",
    "model.inputs.languages=true": "inputs.languages",
    "model.inputs.bert={en: a, ja: b}": "inputs.bert.ja",
    "model.inputs.style=resemblyzer": "inputs.style",
    "model.text_encoder.speaker_layer=0": "text_encoder.layers.speaker",
    "model.flow_type=transformer": "flow.couplings.1.transformer",
    "model.duration_predictor=both": "steady_durations",
    "model.posterior_input=mel": "posterior_encoder",
}


def network(*overrides):
    config = load_config(Recipe, RECIPE, [*TINY, *overrides])
    torch.manual_seed(0)
    vits = Vits(config.model, 50, 2, config.audio.bins, config.audio, 3, CHANNELS)
    with torch.no_grad():  # layers that start at zero would hide what lies behind them
        for parameter in vits.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return config, vits


def examples(config):
    spectrograms = Spectrograms(config.audio)
    clips = []
    for speaker, (tokens, frames, language) in enumerate([(9, 30, "en"), (5, 17, "ja")]):
        audio = 0.1 * torch.randn(1, frames * config.audio.hop_length)
        extras = {
            "tones": torch.randint(12, (tokens,)),
            "languages": torch.randint(3, (tokens,)),
            f"bert_{language}": torch.randn(tokens, CHANNELS[f"bert_{language}"]),
            "style": torch.randn(4),
        }
        ids = torch.randint(50, (tokens,))
        spectrogram = spectrograms.linear(audio[None])[0]
        clips.append(Example("clip", 1.0, ids, audio, spectrogram, speaker, extras))
    return clips


def reached(config, vits, discriminators, step=0):
    """The parameters to which one batch gives a gradient."""
    batch, spectrograms = collate(examples(config)), Spectrograms(config.audio)
    optimizers = Optimizers(Accelerator(cpu=True))
    for name, network in {"generator": vits, **discriminators}.items():
        optimizers.add(name, network, config.optimizer_of(name))
    backpropagate(optimizers, spectrograms, config, batch, stage_at(step, config, optimizers))
    gradients = {name: weight.grad for name, weight in vits.named_parameters()}
    return {name for name, gradient in gradients.items() if gradient is not None and gradient.any()}


@pytest.mark.parametrize(("option", "part"), OPTIONS.items())
def test_each_option_trains_alone(option, part):
    config, vits = network(option)
    moved = reached(config, vits, {})
    assert all(parameter.grad is not None for parameter in vits.parameters())  # as DDP needs
    assert any(name.startswith(part) and "weight" in name for name in moved)


def test_a_clip_speaks_the_same_beside_a_longer_one_in_another_language():
    config, vits = network(*OPTIONS)
    both = examples(config)
    latents = []
    for batch in map(collate, (both, both[1:])):
        speaker = vits.speaker_vectors(batch.speaker_ids)
        text = batch.tokens, batch.token_lengths, speaker
        draft = vits.eval().draft(*text, 1.0, 0.0, 0.0, 0.5, batch.extras)
        latents.append(draft.latent[-1, : draft.frame_lengths[-1]])
    torch.testing.assert_close(*latents)


def test_the_transformer_flow_inverts():
    _, vits = network("model.flow_type=transformer", "model.flow_layers=3")
    mask, speaker = length_mask(torch.tensor([12, 7]), 12), torch.randn(2, 1, 8)
    latent = torch.randn(2, 12, 8) * mask
    flowed = vits.eval().flow(latent, mask, speaker)
    assert not torch.allclose(flowed, latent, atol=0.01)
    torch.testing.assert_close(vits.flow.inverse(flowed, mask, speaker), latent)


@pytest.mark.parametrize(
    ("settings", "loss", "part"),
    [
        ("duration_discriminator.kind=conv", "duration_adversarial", "steady_durations"),
        ("duration_discriminator.kind=lstm", "duration_adversarial", "steady_durations"),
        (
            "duration_discriminator.kind=conv model.duration_predictor=stochastic",
            "duration_adversarial",
            "durations",
        ),
        ("wavlm_discriminator.model={}", "wavlm_adversarial", "decoder"),
        ("wavlm_discriminator.model={}", "wavlm_features", "decoder"),
    ],
)
def test_each_new_loss_reaches_the_generator_by_itself(wavlm, settings, loss, part):
    weights = [f"loss_weights.{name}={int(name == loss)}" for name in LossWeights.model_fields]
    overrides = ["model.duration_predictor=both", *settings.format(wavlm).split()]
    config, vits = network(*overrides, "adversarial_start=1", *weights)
    discriminators = build_discriminators(config)
    assert not reached(config, vits, discriminators, step=0)
    parts = {name.split(".")[0] for name in reached(config, vits, discriminators, step=1)}
    assert parts - {"posterior_encoder", "speakers"} == {part}
    for discriminator in discriminators.values():
        assert all(weight.grad is not None for weight in discriminator.parameters())
        assert not any("feature_extractor" in name for name in discriminator.state_dict())


@pytest.mark.parametrize("kind", ["conv", "lstm"])
def test_the_duration_discriminator_ignores_padding_and_learns_which_side_is_real(kind):
    torch.manual_seed(0)
    discriminator = DurationDiscriminator(8, 4, kind, 0.0)
    mask = length_mask(torch.tensor([6]), 9)
    states, speaker = torch.randn(1, 9, 8), torch.randn(1, 1, 4)
    padded = DurationPass(states, mask, speaker, torch.rand(1, 9, 1) + 1, torch.rand(1, 9, 1) - 1)
    exact = DurationPass(*(tensor[:, :6] for tensor in padded))
    torch.testing.assert_close(
        discriminator_loss(*discriminator(padded)), discriminator_loss(*discriminator(exact))
    )

    optimizer = torch.optim.Adam(discriminator.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        discriminator_loss(*discriminator(padded)).backward()
        optimizer.step()
    aligned, predicted = discriminator(padded)
    assert adversarial_loss(aligned) < 0.1 < 0.8 < adversarial_loss(predicted)


def test_alignment_noise_follows_each_clips_own_spread_and_fades(monkeypatch):
    torch.manual_seed(0)
    frames, tokens = length_mask(torch.tensor([200, 100]), 200), torch.ones(2, 50, 1, dtype=bool)
    scores = torch.randn(2, 200, 50) * torch.tensor([1.0, 30.0])[:, None, None] - 500
    scores[1, 100:] = 1e6
    noise = with_noise(scores, frames, tokens, 0.1) - scores
    assert noise[:, :100].std((1, 2)).tolist() == pytest.approx([0.1, 3.0], rel=0.05)

    scales = []
    monkeypatch.setattr("models.vits.model.with_noise", lambda *a: scales.append(a[3]) or a[0])
    config, vits = network("alignment_noise=0.01")
    for step in (0, 1000, 5000, 9000):
        reached(config, vits, {}, step)
    assert scales == pytest.approx([0.01, 0.01 - 2e-6 * 1000])
