import math

import pytest
import torch

from models.vocoders.discriminators import Discriminators
from models.vocoders.losses import adversarial_loss, discriminator_loss, stft_loss


def test_the_stft_loss_of_a_gain_is_known_in_closed_form():
    audio = torch.randn(2, 1, 4096, generator=torch.Generator().manual_seed(0))
    assert stft_loss(audio, -audio) == 0
    assert stft_loss(audio, 0.25 * audio) == pytest.approx(0.75 + math.log(4), rel=1e-3)


def test_a_spectrogram_discriminator_tells_quiet_harmonics_from_noise():
    torch.manual_seed(0)
    phases = torch.arange(2048) * torch.arange(1, 20)[:, None] * 0.1
    real, fake = 0.003 * phases.sin().sum(0)[None, None], 0.01 * torch.randn(1, 1, 2048)
    judges = Discriminators(periods=[], channels=64, resolutions=[256])
    optimizer = torch.optim.Adam(judges.parameters(), 3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        discriminator_loss(*judges(real, torch.randn_like(fake) * 0.01)).backward()
        optimizer.step()
    on_real, on_fake = judges(real, fake.requires_grad_())
    assert on_real.scores[-1].mean() - on_fake.scores[-1].mean() > 0.7
    adversarial_loss(on_fake._replace(scores=on_fake.scores[-1:])).backward()
    assert fake.grad.abs().sum() > 0
