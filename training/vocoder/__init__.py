"""What train_vocoder.py needs."""

from training.vocoder.pretrained import load_pretrained
from training.vocoder.samples import log_samples_and_scores
from training.vocoder.settings import VocoderRunSettings
from training.vocoder.setup import build_discriminators, set_up

__all__ = [
    "VocoderRunSettings",
    "build_discriminators",
    "load_pretrained",
    "log_samples_and_scores",
    "set_up",
]
