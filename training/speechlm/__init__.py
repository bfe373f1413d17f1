"""What train_speechlm.py needs."""

from training.speechlm.log import TokenLog
from training.speechlm.pretrained import load_pretrained
from training.speechlm.samples import log_samples
from training.speechlm.settings import SpeechLmRunSettings
from training.speechlm.setup import set_up

__all__ = ["SpeechLmRunSettings", "TokenLog", "load_pretrained", "log_samples", "set_up"]
