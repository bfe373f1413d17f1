"""Each vocoder learns to follow its mel, and no longer does with another clip's mel."""

import math

import pytest
import torch
from toy_training import fit
from vocoders import config_of

from data.batches.segments import SegmentBatch, Segments
from models.vocoders.building import build_vocoder, vocoder_card
from train_vocoder import compute_losses
from utils.spectrograms import Spectrograms

HOP, FRAMES = 16, 12
SIGNS = torch.tensor([1, -1] * 4)
AUDIO = f"audio={{sample_rate: 8000, n_fft: 64, win_length: 64, hop_length: {HOP}, n_mels: 8}}"
TOY = [AUDIO, "audio.f_max=4000", "stft_sizes=[32, 64]"]
GANS = {
    "hifigan_small": "hifigan={channels: 32, upsample_rates: [4, 4], upsample_kernels: [8, 8], "
    "resblock_kernels: [3], resblock_dilations: [[1, 2]]}",
    "melgan_small": "melgan={channels: 32, upsample_rates: [4, 4], dilations: [1]}",
    "multiband_melgan_small": "melgan={channels: 32, upsample_rates: [4], dilations: [1]}",
    "parallel_wavegan_small": "parallel_wavegan={channels: 8, layers: 3, upsample_rates: [4, 4]}",
}
WAVEGRAD = (
    "wavegrad={channels: 16, upsample_rates: [8, 2], upsample_channels: [16, 16], "
    "downsample_channels: [8, 16], inference_schedule: {steps: 12, first: 0.01, last: 0.7}}"
)
WAVERNN = "wavernn={channels: 24, upsample_rates: [4], auxiliary_channels: 16, auxiliary_layers: 0"


def tones_and_hiss(count):
    """`(count, 1, samples)`: by turns a low tone with a random phase, and hiss."""
    angles = math.tau * (torch.arange(FRAMES * HOP) / 32 + torch.rand(count, 1, 1))
    audio = 0.1 * torch.randn(count, 1, FRAMES * HOP)
    audio[::2] = 0.2 * angles[::2].sin() + 0.1 * audio[::2]
    return audio


def offset_hiss(count):
    """`(count, 1, samples)`: by turns loud hiss above zero, and quiet hiss below it.

    No spectrum shows that sign, so a vocoder has to learn to tell it from the loudness.
    """
    audio = 0.01 * (torch.randn(count, 1, FRAMES * HOP) - 2)
    audio[::2] *= -10
    return audio


def trained(recipe, sizes, clips, steps):
    """The generator after some steps of its recipe, and the mels of eight new clips."""
    torch.manual_seed(0)
    config = config_of(f"vocoder_{recipe}", *TOY, f"model.{sizes}", tiny=False)
    generator = build_vocoder(vocoder_card(config.audio, config.model))
    spectrograms = Spectrograms(config.audio)

    def compute_loss(_):
        audio = clips(8)
        batch = SegmentBatch([], 1, 1, Segments(audio, spectrograms.mel(audio)))
        losses = compute_losses({"generator": generator}, spectrograms, config, batch)
        return losses.generator_loss(False, skip_zero_weights=True)

    fit(generator, config.optimizer_params, compute_loss, steps, rate=0.02)
    return generator, spectrograms.mel(clips(8))


def low_share(audio):
    """The share of the power in the lowest quarter of the spectrum."""
    power = torch.fft.rfft(audio[:, 0].detach()).abs().square()[:, 1:]
    return power[:, : 2 * FRAMES].sum() / power.sum()


@pytest.mark.parametrize("recipe", GANS)
def test_a_gan_generator_makes_what_its_mel_shows(recipe):
    generator, mel = trained(recipe, GANS[recipe], tones_and_hiss, steps=50)
    assert low_share(generator(mel[::2])) > 0.6
    assert low_share(generator(mel.roll(1, 0)[::2])) < 0.45


@pytest.mark.parametrize(
    ("recipe", "sizes"),
    [
        ("wavegrad_small", WAVEGRAD),
        ("wavernn_small", WAVERNN + ", output: logistic_mixture}"),
        ("wavernn_small", WAVERNN + ", output: gaussian}"),
        ("wavernn_small", WAVERNN + ", output: bits}"),
    ],
    ids=["wavegrad", "logistic_mixture", "gaussian", "bits"],
)
def test_a_sampling_vocoder_draws_the_residual_that_its_mel_shows(recipe, sizes):
    generator, mel = trained(recipe, sizes, offset_hiss, steps=40)
    assert (generator.synthesize(mel).mean(2)[:, 0].sign() == SIGNS).all()
    assert (generator.synthesize(mel.roll(1, 0)).mean(2)[:, 0].sign() != SIGNS).all()
