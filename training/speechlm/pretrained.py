"""The speech language model or the text model that a run starts from."""

import re
from pathlib import Path

from accelerate import Accelerator

from inference.formats.hub import local_card
from inference.formats.sources import read_model
from models.speechlm.settings import SpeechLmSettings
from training.speechlm.settings import SpeechLmRunSettings
from utils.checkpoint_format import section
from utils.errors import UserError
from utils.model_folder import BaseModelNote, ModelCard, has_our_card
from utils.names import model_name
from utils.pretrained import Pretrained
from utils.settings import HUB

KEY = "pretrained_model"


def load_pretrained(config: SpeechLmRunSettings, _: Accelerator) -> Pretrained:
    """A model of ours; or a text model's card alone, since transformers will read its weights."""
    source = str(config.pretrained_model)
    if re.fullmatch(r"[\w-]+/[\w.-]+", source) and not Path(source).parent.exists():
        raise UserError(f"{KEY}: {source} does not exist. On the hub, it would be {HUB}{source}.")
    stored_card = local_card(source)
    if stored_card is None or has_our_card(stored_card.parent):
        pretrained = read_model(source, for_training=True)
        if not config.load_only_params and section("unpackaged/", pretrained.training):
            raise UserError(f"{source} was trained with lora, so set load_only_params to true.")
        return pretrained
    card = ModelCard(
        kind="speechlm",
        audio=config.audio,
        text=config.text,
        phonemizer_version="",
        symbols=[],
        speakers=[],
        model=SpeechLmSettings(
            codec=config.model.codec, interleaved=config.model.interleaved
        ).model_dump(),
        base_models=[
            BaseModelNote(source=source if source.startswith(HUB) else model_name(source))
        ],
    )
    return Pretrained(source, card, {})
