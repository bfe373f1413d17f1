"""What train_aligner.py needs."""

from training.aligner.pretrained import load_pretrained
from training.aligner.samples import log_alignments
from training.aligner.settings import AlignerRunSettings
from training.aligner.setup import set_up

__all__ = ["AlignerRunSettings", "load_pretrained", "log_alignments", "set_up"]
