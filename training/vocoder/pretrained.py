"""The vocoder that a run starts from."""

from accelerate import Accelerator

from inference.formats.sources import read_model
from training.vocoder.settings import VocoderRunSettings
from utils.console import logger
from utils.pretrained import Pretrained


def load_pretrained(config: VocoderRunSettings, _: Accelerator) -> Pretrained:
    pretrained = read_model(str(config.pretrained_model), for_training=True)
    if pretrained.card.kind == "vocoder" and not pretrained.card.model.get(config.model.name):
        logger.warning(
            f"pretrained_model is a {', '.join(pretrained.card.model)}, and this recipe's rates "
            f"and losses are for a {config.model.name}. Its own recipe in Configs/ suits it better."
        )
    return pretrained
