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
from utils.settings import AUTO

Config = TypeVar("Config", bound=RunSettings)

_ALWAYS_FIXED = ("text.", "dataset_params.loudness", "dataset_params.trim_silence")
_ALWAYS_FREE = ("text.dictionary",)


def config_for_resuming(config: Config, checkpoint: Checkpoint) -> Config:
    """The config to continue with. One that the checkpoint's weights do not suit is refused."""
    saved = checkpoint.state.config
    sizes = {}
    if saved.get("pretrained_model"):  # a fine-tuned run continues without that model's file
        sizes = {name: saved[name] for name in config.size_sections if name in saved}
    config = _inherit(config, checkpoint.card, sizes, str(checkpoint.folder))

    changes = _changes(saved, config)
    fixed_keys = (*_ALWAYS_FIXED, *config.fixed_keys, *(f"{key}." for key in config.size_sections))
    if refused := [change for key, change in changes.items() if key.startswith(fixed_keys)]:
        raise UserError(
            f"{checkpoint.folder} was trained with other settings: {'; '.join(refused)}.\n"
            "Restore them to continue, as -p with the run's own config.yml does, or set log_dir "
            "to a new folder to start another run."
        )
    names_a_model = config.pretrained_model and str(config.pretrained_model) != AUTO
    if names_a_model and "pretrained_model" in changes:
        raise UserError(
            f"{checkpoint.folder} belongs to a run that did not start from this pretrained_model.\n"
            "Set log_dir to a new folder to start from it, or pretrained_model=null to continue."
        )
    if changes:
        logger.info(f"Changed since the checkpoint: {'; '.join(changes.values())}")
    return config


def config_for_fine_tuning(config: Config, pretrained: Pretrained) -> Config:
    """`config` with the pretrained model's sizes."""
    card = pretrained.card
    sizes = {"audio": card.audio.model_dump(), "model": card.model, **pretrained.sections}
    config = _inherit(config, card, sizes, "pretrained_model")

    changes = _changes({"text": card.text.model_dump()}, config)
    if card.text.languages == config.text.languages:  # then it is only the default among them
        changes.pop("text.language", None)
    if changes:
        logger.warning(
            f"pretrained_model read its text in another way: {'; '.join(changes.values())}. "
            "Its text encoder has that to learn; null keeps the model's own."
        )
    return config


def _inherit(config: Config, card: ModelCard, sizes: Mapping[str, Any], source: str) -> Config:
    """`config` with the sections in `sizes` replaced, and its null keys filled from `card`."""
    values = config.model_dump()
    for name in sizes.keys() & values.keys():
        values[name] = _with_free_keys_kept(sizes[name], values[name], name, config.free_keys)
    values["text"] = config.text.over(card.text)  # not dumped, so an unset language stays unset
    values["synthesis"] = config.synthesis.over(card.synthesis).model_dump()
    try:
        inherited = type(config).model_validate(values)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UserError(f"{source} does not suit this recipe: {key} {fault['msg']}.") from None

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


def _changes(saved: Mapping[str, Any], config: RunSettings) -> dict[str, str]:
    """A description of each key that differs. Keys that only one side knows are not changes."""
    old = flatten(saved)
    new = flatten(config.model_dump(mode="json"))
    for side in (old, new):  # so that a section differs from a null in its place
        side |= {".".join(key.split(".")[:2]): "set" for key in side if key.count(".") > 1}
    free_keys = _ALWAYS_FREE + config.free_keys
    return {
        key: f"{key} ({old[key]}, now {new[key]})".replace("None", "null")
        for key in new
        if key in old and old[key] != new[key] and not key.startswith(free_keys)
    }
