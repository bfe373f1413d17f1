"""Tiny acoustic models, random input for them, and a way to train them."""

from typing import get_args

import torch
from support import IN_EVERY_RUN, call, recipe_arguments

from data.batches.acoustic import AcousticBatch, collate_acoustic
from models.acoustic.model import AcousticModel
from models.acoustic.settings import AcousticSettings, AdapterSettings, BlockType, Method
from utils.acoustic_inputs import Speech, Text
from utils.settings import USUAL_MELS

BLOCKS = get_args(BlockType)
METHODS = get_args(Method)
STACK = {"layers": 2, "inner_channels": 16, "kernel": 3, "dropout": 0}
SIZES = {
    "channels": 16,
    "attention": {"heads": 2, "window": 8, "summaries": 3, "hashes": 2},
    "encoder": STACK,
    "decoder": STACK,
    "predictors": {"channels": 8, "dropout": 0},
    "postnet": {"layers": 2, "channels": 8, "dropout": 0},
}
PROSODY = {"channels": 8, "components": 3, "style_tokens": 4, "dropout": 0, "blur": 0}
QUICK = [*IN_EVERY_RUN, "aligner_steps=10", "batch_size=2", "optimizer_params.warmup_steps=0"]


def tiny(adapter=None, prosody=None, **sizes):
    """A model with noise on every weight, since weights that start at zero would hide faults."""
    torch.manual_seed(0)
    settings = AcousticSettings(**SIZES | sizes, prosody=PROSODY | {"method": prosody})
    model = AcousticModel(settings, USUAL_MELS, 20, 2)
    if adapter:
        model.adapt(AdapterSettings(method=adapter, channels=4), 2)
    return shaken(model).eval()


def shaken(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return module


def utterance(tokens, seed=0, supervised=True):
    """A batch of one, with a gap at every fourth place and at the end."""
    torch.manual_seed(seed)
    ids = torch.randint(8, 20, (1, tokens))
    ids[:, ::4] = 2
    ids[:, 0] = 1
    ids[:, -1] = 3
    durations = torch.randint(2, 7, (1, tokens))
    durations[:, 4::8] = 0
    frames = int(durations.sum())
    text = Text(ids, ids.roll(1) % 8, torch.tensor([tokens]), torch.tensor([seed % 2]))
    speech = Speech(
        torch.randn(1, 80, frames) - 5,
        torch.tensor([frames]),
        100 + 100 * torch.rand(1, frames),
        torch.rand(1, frames) > 0.3,
        torch.randn(1, frames),
        durations if supervised else None,
    )
    return AcousticBatch([str(seed)], 1.0, 1.0, text, speech)


def together(*lengths, supervised=True):
    """Utterances of these lengths: a batch for each, and one batch of them all."""
    alone = [utterance(tokens, seed, supervised) for seed, tokens in enumerate(lengths)]
    return alone, collate_acoustic(alone)


def arguments(corpus, folder, *overrides, recipe="acoustic_small"):
    sizes = [] if recipe == "acoustic_adapter" else [f"model={SIZES}"]
    return recipe_arguments(recipe, corpus, folder, *sizes, *QUICK, *overrides)


def train(corpus, folder, *overrides, recipe="acoustic_small"):
    import train_acoustic

    return call(train_acoustic.main, *arguments(corpus, folder, *overrides, recipe=recipe))


def adapt(base, corpus, folder, *overrides):
    settings = f"pretrained_model={base}", "max_steps=2", "adapter.channels=2", *overrides
    return train(corpus, folder, *settings, recipe="acoustic_adapter")
