from unittest import mock

import pytest
import torch
from support import RECIPE, ROOT, TINY
from torch.testing import assert_close

from models.layers.sequences import length_mask
from models.vits.losses import kl_loss, pace_loss
from models.vits.model import Vits
from models.vocoders.discriminators import Discriminators
from train_vits import Recipe
from utils.config import load_config


def tiny_vits(*overrides, speakers=2):
    torch.manual_seed(0)
    model = Vits(load_config(Recipe, RECIPE, [*TINY, *overrides]).model, 166, speakers, 513).eval()
    for parameter in model.parameters():  # layers that start at zero would hide faults
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return model


def millions(network):
    return round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 1)


def test_the_recipes_have_the_published_sizes():
    medium = load_config(Recipe, ROOT / "Configs/vits.yml")
    large = load_config(Recipe, ROOT / "Configs/vits_large.yml")
    with torch.device("meta"):
        assert millions(Vits(medium.model, 166, 1, 513)) == 23.7
        assert millions(Vits(large.model, 166, 1, 513)) == 36.3
        assert millions(Discriminators(**medium.discriminator.model_dump())) == 46.7


@pytest.mark.parametrize("predictor", ["stochastic", "deterministic"])
def test_padding_changes_nothing(predictor):
    model = tiny_vits(f"model.duration_predictor={predictor}")
    tokens, spectrogram = torch.randint(160, (1, 15)), torch.rand(1, 513, 50)

    def forward(tokens, spectrogram):
        no_noise = {"randn": torch.zeros, "rand": torch.zeros, "randn_like": torch.zeros_like}
        inputs = tokens, torch.tensor([9]), spectrogram, torch.tensor([31]), torch.tensor([1])
        with mock.patch.multiple(torch, **no_noise):
            out = model(*inputs, 8)
        kl = kl_loss(out.flowed, out.posterior, out.prior, out.frame_mask)
        return out.audio, out.alignment[:, :31, :9], out.duration_loss, kl

    assert_close(forward(tokens, spectrogram), forward(tokens[:, :9], spectrogram[..., :31]))


def test_durations_do_not_train_the_text_encoder_or_the_speakers():
    model = tiny_vits()
    text = torch.randint(160, (1, 9)), torch.tensor([9])
    spectrogram = torch.rand(1, 513, 31), torch.tensor([31])
    model(*text, *spectrogram, torch.tensor([0]), 8).duration_loss.backward()
    reached = [name for name, weight in model.named_parameters() if weight.grad is not None]
    assert {name.split(".")[0] for name in reached} == {"durations"}


def test_the_flow_inverts():
    model, x = tiny_vits(), torch.randn(2, 12, 8)
    mask, speaker = length_mask(torch.tensor([12, 7]), 12), torch.randn(2, 1, 8)
    flowed = model.flow(x * mask, mask, speaker)
    assert not torch.allclose(flowed, x * mask, atol=1e-3)
    assert_close(model.flow.inverse(flowed, mask, speaker), x * mask)


def test_synthesis_gives_every_token_a_frame_and_every_frame_a_token():
    lengths = torch.tensor([11, 6])
    speech = tiny_vits().synthesize(torch.randint(160, (2, 11)), lengths, torch.tensor([0, 1]))
    assert torch.equal((speech.alignment.sum(1) > 0).sum(1), lengths)
    assert torch.equal(speech.alignment.sum((1, 2)).long(), speech.frame_lengths)
    assert speech.audio.shape[2] == 256 * speech.frame_lengths.max()


def test_spectral_norm_bounds_every_layer():
    discriminators = Discriminators([2], 64, "spectral")
    for _ in range(30):  # each pass refines the estimate
        discriminators(torch.randn(1, 1, 300), torch.randn(1, 1, 300))
    for stack in discriminators.stacks:
        for conv in stack.convs:
            norm = torch.linalg.matrix_norm(conv.weight.detach().flatten(1), 2)
            assert norm == pytest.approx(1, abs=0.05)


def test_the_pace_loss_is_least_at_the_mean_duration():
    durations = torch.tensor([1.0, 1, 1, 9, 0]).view(1, -1, 1)
    predictions = torch.linspace(0.5, 6, 56)
    losses = [
        pace_loss(frames.log().expand(1, 5, 1), durations, durations > 0) for frames in predictions
    ]
    assert predictions[torch.stack(losses).argmin()] + 0.5 == pytest.approx(3)
