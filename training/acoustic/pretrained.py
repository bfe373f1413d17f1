"""The acoustic model that a run starts from."""

from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator

from inference.formats.sources import read_model
from training.acoustic.settings import AcousticRunSettings
from utils.errors import UserError
from utils.model_folder import AdapterCard
from utils.pretrained import Pretrained


def load_pretrained(config: AcousticRunSettings, _: Accelerator) -> Pretrained:
    """The config's `pretrained_model`. To be adapted, it gets an adapter card and no speakers."""
    source = config.pretrained_model
    pretrained = read_model(str(source), for_training=not config.load_only_params)
    card = pretrained.card
    if card.adapter:
        raise UserError(
            f"pretrained_model has an adapter already. Name its base, {card.adapter.base}; or, to "
            "train that adapter further, run its own command again."
        )
    if card.kind != "acoustic" or not config.adapter.is_used:
        return pretrained
    adapter = AdapterCard(
        base=str(source.resolve()) if isinstance(source, Path) else str(source),
        base_speakers=len(card.speakers),
        sizes=config.adapter.model_dump(),
    )
    adapter = adapter.model_copy(update={"base_digest": adapter.digest_of(pretrained.weights)})
    card = card.model_copy(update={"adapter": adapter, "speakers": [], "default_speaker_id": 0})
    return replace(pretrained, card=card, new=("adapter",))
