import math

import numpy as np
import pytest
import torch
from scipy import stats
from vocoders import card_of, untrained

from models.vocoders.building import build_vocoder


@pytest.fixture
def model():
    return untrained("vocoder_wavegrad", "model.wavegrad.envelope=false").model


def test_it_has_coquis_size():
    from TTS.vocoder.configs import WavegradConfig
    from TTS.vocoder.models.wavegrad import Wavegrad

    config = WavegradConfig()
    config.model_params.use_weight_norm = False
    networks = build_vocoder(card_of("vocoder_wavegrad", tiny=False)), Wavegrad(config)
    actual, expected = (sum(map(torch.numel, network.parameters())) for network in networks)
    assert actual == expected


def test_levels_are_continuous_and_even_over_the_training_steps():
    schedule = "model.wavegrad.training_schedule.betas=[0.01, 0.1, 0.5]"
    levels = untrained("vocoder_wavegrad", schedule).model.draw_levels(5000).numpy()
    edges = np.sqrt([0.99 * 0.9 * 0.5, 0.99 * 0.9, 0.99, 1])
    assert stats.kstest(levels, lambda x: np.interp(x, edges, np.linspace(0, 1, 4))).pvalue > 0.01


def test_the_loss_is_zero_for_a_network_that_knows_the_audio(model):
    audio, mel = 0.1 * torch.randn(8, 1, 1024), torch.zeros(8, 80, 4)
    assert model(mel, audio).item() == pytest.approx(math.sqrt(2 / math.pi), abs=0.03)

    def knowing(_, noisy, level):
        level = level[:, None, None]
        return (noisy - level * audio) / (1 - level**2).sqrt()

    model.predict_noise = knowing
    assert model(mel, audio) < 1e-3


@pytest.mark.parametrize("steps", [1000, 200])
def test_sampling_with_the_ideal_denoiser_gives_the_data_distribution(model, steps):
    """For Gaussian data, the best guess of the noise is known in closed form."""
    mean, deviation = 0.2, 0.1

    def ideal(_, noisy, level):
        variance = 1 - level**2
        return variance.sqrt() * (noisy - level * mean) / ((level * deviation) ** 2 + variance)

    model.predict_noise = ideal
    audio = model.synthesize(torch.zeros(1, 80, 40), np.geomspace(1e-6, 0.2, steps).tolist())
    assert audio.mean() == pytest.approx(mean, abs=0.005)
    assert audio.std() == pytest.approx(deviation, rel=0.05)


@pytest.mark.parametrize(
    "schedule", [[0.1], [0.02, 0.4, 0.9], np.linspace(1e-3, 0.19, 50).tolist()]
)
def test_an_untrained_model_with_an_envelope_whispers_its_mel_by_any_schedule(schedule):
    vocoder = untrained("vocoder_wavegrad")
    vocoder.model.schedule = schedule
    noise = 0.01 * torch.randn(8192)
    assert vocoder.copy(noise).std() == pytest.approx(0.01, rel=0.2)


def test_the_prediction_depends_on_the_mel_the_audio_and_the_level(model):
    torch.nn.init.normal_(model.output.weight)
    inputs = [torch.randn(1, 80, 4), torch.randn(1, 1, 1024), torch.tensor([0.9])]
    noise = model.predict_noise(*(tensor.requires_grad_() for tensor in inputs))
    noise.square().sum().backward()
    assert all(tensor.grad.any() for tensor in [*inputs, *model.parameters()])
