"""What train_acoustic.py needs."""

from training.acoustic.pretrained import load_pretrained
from training.acoustic.samples import log_samples_and_scores
from training.acoustic.settings import AcousticRunSettings
from training.acoustic.setup import set_up
from training.acoustic.teacher_mels import write_teacher_mels

__all__ = [
    "AcousticRunSettings",
    "load_pretrained",
    "log_samples_and_scores",
    "set_up",
    "write_teacher_mels",
]
