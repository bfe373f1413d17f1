"""The aligner that a run starts from."""

from pathlib import Path

from accelerate import Accelerator

from training.aligner.settings import AlignerRunSettings
from utils.pretrained import Pretrained, read_own_model


def load_pretrained(config: AlignerRunSettings, _: Accelerator) -> Pretrained:
    return read_own_model(Path(str(config.pretrained_model)), for_training=True)
