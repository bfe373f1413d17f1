"""Piper's trainer is the textbook formulation: plain convolutions and two discriminator passes."""

import pytest
import torch
from accelerate import Accelerator
from piper_reference import copy_weights, paired_parameters, piper, shared_noise
from support import ROOT

from data.batches.speech import Example, collate
from inference.formats.vits.names import discriminator_names, generator_names
from models.vits.model import Vits
from models.vocoders.discriminators import Discriminators
from train_vits import Recipe, backpropagate, stage_at
from utils.config import load_config
from utils.run.optimizers import Optimizers
from utils.spectrograms import Spectrograms

NO_DROPOUT = ["model.text_encoder.dropout=0", "model.duration_dropout=0"]
PAPER_DECODER = {
    "gin_channels": 256,
    "resblock": "1",
    "resblock_kernel_sizes": (3, 7, 11),
    "resblock_dilation_sizes": ((1, 3, 5),) * 3,
    "upsample_rates": (8, 8, 2, 2),
    "upsample_kernel_sizes": (16, 16, 4, 4),
    "upsample_initial_channel": 512,
}
SPEAKERS = {"num_speakers": 3}
DETERMINISTIC = ["model.duration_predictor=deterministic"]
CASES = {
    "medium": ("vits.yml", [], {}),
    "large, several speakers": ("vits_large.yml", [], SPEAKERS | PAPER_DECODER),
    "deterministic durations": ("vits.yml", DETERMINISTIC, SPEAKERS | {"use_sdp": False}),
}


@pytest.fixture(scope="module", params=CASES)
def twins(request):
    recipe, overrides, settings = CASES[request.param]
    overrides = [*overrides, *NO_DROPOUT, "segment_frames=8"]
    config = load_config(Recipe, ROOT / "Configs" / recipe, overrides)
    torch.manual_seed(0)
    peer = piper(segment_size=8 * 256, **settings).eval()
    generator = Vits(config.model, 166, settings.get("num_speakers", 1), config.audio.bins)
    discriminator = Discriminators(**config.discriminator.model_dump())
    pairs = paired_parameters(peer.model_g, generator, generator_names)
    pairs |= paired_parameters(peer.model_d, discriminator, discriminator_names)
    copy_weights(pairs)
    return config, peer, generator, discriminator, pairs


def random_batch(spectrograms):
    examples = []
    for speaker, (tokens, frames) in enumerate([(13, 41), (7, 26)]):
        audio = 0.1 * torch.randn(1, frames * 256)
        spectrogram = spectrograms.linear(audio[None])[0]
        ids = torch.randint(160, (tokens,))
        examples.append(Example("", 1.0, ids, audio, spectrogram, speaker))
    return collate(examples)


def test_the_tuned_step_gives_pipers_losses_and_gradients(twins):
    from piper.train.vits.dataset import Batch

    config, peer, generator, discriminator, pairs = twins
    spectrograms = Spectrograms(config.audio)
    batch = random_batch(spectrograms)

    sound = batch.spectrogram, batch.frame_lengths, batch.audio, None
    piper_batch = Batch(batch.tokens, batch.token_lengths, *sound, batch.speaker_ids)
    with shared_noise(time_major=False):
        generator_loss, discriminator_loss, expected = peer._compute_loss(piper_batch)
    generator_loss.backward()
    peer.model_d.zero_grad()
    discriminator_loss.backward()
    optimizers = Optimizers(Accelerator(cpu=True))
    optimizers.add("generator", generator.train(), config.optimizer_params)
    optimizers.add("discriminator", discriminator, config.discriminator_optimizer_params)
    stage = stage_at(0, config, optimizers)
    with shared_noise(time_major=True):
        losses = backpropagate(optimizers, spectrograms, config, batch, stage)

    expected["fm"] /= 2  # Piper keeps this weight inside the loss
    for loss, name in zip(losses.values(), ["mel", "kl", "dur", "gen", "fm", "disc"], strict=True):
        assert float(loss) == pytest.approx(float(expected[name]), rel=1e-4), name
    for name, (weight, reference) in pairs.items():
        error = (weight.grad.flatten() - reference.grad.flatten()).norm()
        assert error <= 2e-3 * reference.grad.norm() + 1e-5, name


def test_synthesis_matches_piper_with_the_same_noise(twins):
    _, peer, generator, _, _ = twins
    tokens, lengths, speakers = torch.randint(160, (1, 19)), torch.tensor([19]), torch.tensor([0])
    with shared_noise(time_major=False), torch.no_grad():
        expected = peer(tokens, lengths, [0.667, 1 / 0.5, 0.8], sid=speakers)
    with shared_noise(time_major=True):
        speech = generator.eval().synthesize(tokens, lengths, speakers, speed=0.5)
    torch.testing.assert_close(speech.audio, expected, atol=1e-5, rtol=0)
