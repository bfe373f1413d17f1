import math

import librosa
import numpy as np
import pytest
import torch

from models.vocoders.discriminators import DiscriminatorOutput, Discriminators
from models.vocoders.losses import (
    adversarial_loss,
    discriminator_loss,
    phase_loss,
    stft_loss,
    subband_loss,
)
from models.vocoders.pqmf import merge_bands


def test_the_stft_loss_of_a_gain_is_known_in_closed_form():
    audio = torch.randn(2, 1, 4096, generator=torch.Generator().manual_seed(0))
    assert stft_loss(audio, -audio) == 0
    assert stft_loss(audio, 0.25 * audio) == pytest.approx(0.75 + math.log(4), rel=1e-3)


def test_a_spectrogram_discriminator_tells_quiet_harmonics_from_noise():
    torch.manual_seed(0)
    phases = torch.arange(2048) * torch.arange(1, 20)[:, None] * 0.1
    real, fake = 0.003 * phases.sin().sum(0)[None, None], 0.01 * torch.randn(1, 1, 2048)
    discriminators = Discriminators(periods=[], channels=64, resolutions=[256])
    optimizer = torch.optim.Adam(discriminators.parameters(), 3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        discriminator_loss(*discriminators(real, torch.randn_like(fake) * 0.01)).backward()
        optimizer.step()
    on_real, on_fake = discriminators(real, fake.requires_grad_())
    assert on_real.scores[-1].mean() - on_fake.scores[-1].mean() > 0.7
    adversarial_loss(on_fake._replace(scores=on_fake.scores[-1:])).backward()
    assert fake.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("criterion", "of_discriminator", "of_generator"),
    [("least_squares", (1 + 1) / 2 + (4 + 0.25) / 2, (9 + 0.25) / 2), ("hinge", 0.5 + 0.75, 1.75)],
)
def test_the_adversarial_criteria_by_hand(criterion, of_discriminator, of_generator):
    real = DiscriminatorOutput([torch.tensor([2.0, 0.0])] * 3, [])
    fake = DiscriminatorOutput([torch.tensor([-2.0, 0.5])] * 3, [])
    assert discriminator_loss(real, fake, criterion) == 3 * of_discriminator
    assert adversarial_loss(fake, criterion) == 3 * of_generator


def test_the_subband_loss_counts_each_band_for_a_quarter():
    bands = torch.randn(2, 4, 8192, generator=torch.Generator().manual_seed(0))
    one_quieter = bands * torch.tensor([1, 1, 0.25, 1])[:, None]
    loss = subband_loss(merge_bands(bands), merge_bands(one_quieter))
    assert loss == pytest.approx(0.75 / 2 + math.log(4) / 4, rel=0.02)


def test_the_phase_loss_ignores_a_constant_phase_and_the_level():
    time = torch.arange(100_000.0, dtype=torch.float64)[None, None]
    assert phase_loss(torch.sin(0.3 * time), 0.1 * torch.sin(0.3 * time + 2)) < 0.02


def test_the_phase_loss_is_the_weighted_chord_between_librosas_phase_steps():
    real, noise = torch.randn(2, 1, 1, 8000, generator=torch.Generator().manual_seed(0))
    fake = real + 0.3 * noise
    target, generated = (librosa.stft(audio[0, 0].numpy(), n_fft=1024) for audio in (real, fake))
    expected = 0
    for axis in (0, 1):
        angles = np.diff(np.angle(generated), axis=axis) - np.diff(np.angle(target), axis=axis)
        weights = np.delete(np.abs(target), 0, axis) / np.abs(target).mean()
        expected += (2 * np.abs(np.sin(angles / 2)) * weights).mean()
    assert phase_loss(real, fake) == pytest.approx(expected, rel=1e-3)
