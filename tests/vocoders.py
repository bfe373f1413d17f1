"""Tiny vocoders, and a way to train them."""

import soundfile
import torch
from support import IN_EVERY_RUN, RATE, ROOT, call, recipe_arguments, spoken

from data.demo import SENTENCES
from inference.vocoder import Vocoder
from models.vocoders.building import build_vocoder, vocoder_card
from utils.config import load_config

TINY = {
    "vocoder": "model.source_filter={channels: 16, layers: 1, pitch_channels: 8, pitch_layers: 1}",
    "vocoder_vocos_small": "model.vocos={channels: 16, inner_channels: 16, layers: 1}",
    "vocoder_vocos": "model.vocos={channels: 16, inner_channels: 16, layers: 1}",
    "vocoder_hifigan_v1": "model.hifigan.channels=16",
    "vocoder_hifigan_v2": "model.hifigan.channels=16",
    "vocoder_hifigan_v3": "model.hifigan.channels=16",
    "vocoder_melgan": "model.melgan.channels=32",
    "vocoder_multiband_melgan": "model.melgan.channels=32",
    "vocoder_parallel_wavegan": "model.parallel_wavegan={channels: 4, layers: 3}",
    "vocoder_wavegrad": "model.wavegrad={channels: 8, upsample_channels: [8, 8, 4, 4, 4], "
    "downsample_channels: [4, 4, 4, 8, 8], inference_schedule: {steps: 3}}",
    "vocoder_wavernn": "model.wavernn={channels: 8, auxiliary_channels: 8, auxiliary_layers: 1, "
    "fold_samples: 200, fold_overlap: 40}",
}
# Each small recipe has the network of one of those, so only its own settings need a test.
SMALL = {
    "vocoder_hifigan_small": "vocoder_hifigan_v3",
    "vocoder_melgan_small": "vocoder_melgan",
    "vocoder_multiband_melgan_small": "vocoder_multiband_melgan",
    "vocoder_parallel_wavegan_small": "vocoder_parallel_wavegan",
    "vocoder_wavegrad_small": "vocoder_wavegrad",
    "vocoder_wavernn_small": "vocoder_wavernn",
}
GANS = [name for name in TINY if not name.endswith(("vocoder", "wavegrad", "wavernn"))]
QUICK = [
    "discriminator={channels: 64}",
    "discriminator_optimizer_params.start_step=0",
    "adversarial_start=0",
    "segment_frames=8",
    "batch_size=2",
    "validation_segments=1",
    *IN_EVERY_RUN,
]


def config_of(recipe, *overrides, tiny=True):
    import train_vocoder

    sizes = [TINY[recipe], *QUICK] if tiny else []
    return load_config(train_vocoder.Recipe, ROOT / f"Configs/{recipe}.yml", [*sizes, *overrides])


def card_of(recipe, *overrides, tiny=True):
    config = config_of(recipe, *overrides, tiny=tiny)
    return vocoder_card(config.audio, config.model)


def untrained(recipe, *overrides):
    torch.manual_seed(0)
    card = card_of(recipe, *overrides)
    return Vocoder(build_vocoder(card).eval(), card.audio)


def arguments(recipe, corpus, folder, *overrides):
    settings = [TINY[SMALL.get(recipe, recipe)], *QUICK]
    if "wavernn" in recipe:  # it takes a step for each sample
        settings.append("segment_frames=2")
    return recipe_arguments(recipe, corpus, folder, *settings, *overrides)


def train(recipe, corpus, folder, *overrides):
    import train_vocoder

    return call(train_vocoder.main, *arguments(recipe, corpus, folder, *overrides))


def sentence(number=0):
    """One of the demo's sentences, as `(samples,)` at `RATE`."""
    return torch.from_numpy(spoken(SENTENCES[number])).float()


def write_audio(path, audio, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate)
    return path
