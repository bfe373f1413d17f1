"""What train_vits.py needs, for VITS and for the quick voice."""

from training.vits.discriminators import build_discriminators
from training.vits.pretrained import load_pretrained
from training.vits.quick_batches import QuickBatch
from training.vits.samples import log_samples_and_scores
from training.vits.settings import VitsRunSettings
from training.vits.setup import set_up

__all__ = [
    "QuickBatch",
    "VitsRunSettings",
    "build_discriminators",
    "load_pretrained",
    "log_samples_and_scores",
    "set_up",
]
