"""The model that an acoustic run starts from, and which of its tensors train."""

from dataclasses import replace
from pathlib import Path

from accelerate import Accelerator

from inference.formats.sources import read_model
from models.acoustic.model import AcousticModel
from training.acoustic.setup import AcousticRunSettings
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import AdapterCard
from utils.pretrained import Pretrained
from utils.run.parts import within


def starting_model(config: AcousticRunSettings, _: Accelerator) -> Pretrained:
    """The config's `pretrained_model`. For an adapter, its card has one, and no speakers yet."""
    source = config.pretrained_model
    stored = read_model(str(source), for_training=not config.load_only_params)
    card = stored.card
    if card.adapter:
        raise UserError(
            f"pretrained_model has an adapter already. Name its base, {card.adapter.base}; or, to "
            "train that adapter further, run its own command again."
        )
    if card.kind != "acoustic" or not config.adapter.is_used:
        return stored
    adapter = AdapterCard(
        base=str(source.resolve()) if isinstance(source, Path) else str(source),
        base_speakers=len(card.speakers),
        sizes=config.adapter.model_dump(),
    )
    adapter = adapter.model_copy(update={"base_digest": adapter.digest_of(stored.weights)})
    card = card.model_copy(update={"adapter": adapter, "speakers": [], "default_speaker_id": 0})
    return replace(stored, card=card, new=("adapter",))


def freeze(model: AcousticModel, adapter: AdapterCard | None, config: AcousticRunSettings) -> None:
    """Leave only what this run trains, and say how much that is. Call it before `prepare`."""
    parameters, unused = dict(model.named_parameters()), ["aligner"] * (not config.learns_durations)
    idle = [*unused, *config.optimizer_params.freeze]
    used = [name for name in parameters if name.split(".")[0] not in unused]
    for pattern in config.adapter.train_only:
        if not any(pattern in name for name in used):
            words = {word for name in used for word in name.split(".") if not word.isdigit()}
            raise UserError(
                f"adapter.train_only: no tensor's name contains '{pattern}'."
                f"{suggestion(pattern, words)} They are made of {some_of(sorted(words), 60)}."
            )
    for name, parameter in parameters.items():
        is_idle = any(within(name, part) for part in idle)
        parameter.requires_grad_(not is_idle and (adapter is None or adapter.owns(name)))
    trained = sum(own.numel() for own in parameters.values() if own.requires_grad)
    total = sum(own.numel() for own in parameters.values())
    if not trained:
        raise UserError("optimizer_params.freeze leaves nothing to train.")
    logger.info(f"Trainable: {trained:,} of {total:,} parameters, {trained / total:.2%}")
