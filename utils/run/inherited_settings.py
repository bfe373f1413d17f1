"""What a run's config takes from the model that it starts from, or from its own checkpoint."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from utils.checkpoint_format import Checkpoint
from utils.config import flatten
from utils.console import logger
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained
from utils.run.settings import RunSettings
from utils.settings import NEWEST_READING

Config = TypeVar("Config", bound=RunSettings)


def with_checkpoints_sizes(config: Config, checkpoint: Checkpoint) -> Config:
    """A fine-tuned run has its pretrained model's sizes, and continues without that file."""
    saved = checkpoint.state.config
    sizes = {}
    if saved["pretrained_model"]:
        sizes = {name: saved[name] for name in config.size_sections if name in saved}
    return _inherit(config, checkpoint.card, sizes, str(checkpoint.folder))


def config_for_fine_tuning(config: Config, pretrained: Pretrained) -> Config:
    """`config` with the pretrained model's sizes."""
    # New transcripts are read by the newest rules, whichever the pretrained model had.
    text = pretrained.card.text.model_copy(update={"reading": NEWEST_READING})
    if "language" in config.text.model_fields_set:  # the model's region is of its own language
        text = text.model_copy(update={"region": None})
    card = pretrained.card.model_copy(update={"text": text})
    sizes = {"audio": card.audio.model_dump(), "model": card.model, **pretrained.sections}
    config = _inherit(config, card, sizes, "pretrained_model")

    old, new = card.text.model_dump(), config.text.model_dump()
    changes = {
        key: f"text.{key} ({old[key]}, now {new[key]})" for key in new if old[key] != new[key]
    }
    for key in ("dictionary", "reading", "region"):  # which change words, and not their symbols
        changes.pop(key, None)
    if card.text.languages == config.text.languages:  # then it is only the default among them
        changes.pop("language", None)
    if changes:
        logger.warning(
            f"pretrained_model read its text in another way: {'; '.join(changes.values())}. "
            "Its text encoder has that to learn; null keeps the model's own."
        )
    return config


def validated(recipe: type[Config], values: Mapping[str, Any], source: str) -> Config:
    """The config of these values, some of which came from `source`."""
    try:
        return recipe.model_validate(values)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UserError(f"{source} does not suit this recipe: {key} {fault['msg']}.") from None


def _inherit(config: Config, card: ModelCard, sizes: Mapping[str, Any], source: str) -> Config:
    """`config` with the sections in `sizes` replaced, and its null keys filled from `card`."""
    values = config.model_dump()
    for name in sizes.keys() & values.keys():
        values[name] = _with_free_keys_kept(sizes[name], values[name], name, config.free_keys)
    values["text"] = config.text.over(card.text)  # not dumped, so an unset language stays unset
    values["synthesis"] = config.synthesis.over(card.synthesis).model_dump()
    inherited = validated(type(config), values, source)

    written = flatten(config.model_dump(exclude_unset=True))
    now = flatten(inherited.model_dump())
    replaced = [f"{key} {now[key]}" for key in written if key in now and now[key] != written[key]]
    if replaced:
        logger.info(f"Taken from {source}, in place of the config's: {some_of(replaced, 20)}")
    return inherited


def _with_free_keys_kept(stored: Any, wanted: Any, section: str, free_keys: tuple[str, ...]) -> Any:
    """The `stored` section, with the `wanted` values of the keys that no weight depends on."""
    if not (isinstance(stored, Mapping) and isinstance(wanted, Mapping)):
        return stored
    merged = dict(stored)
    for name, value in wanted.items():
        key = f"{section}.{name}"
        if key.startswith(free_keys) or key.endswith("dropout"):
            merged[name] = value
        elif name in stored:
            merged[name] = _with_free_keys_kept(stored[name], value, key, free_keys)
    return merged
