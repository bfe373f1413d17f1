"""The settings that a run takes from the model that it starts or continues from."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from utils.config import flatten
from utils.console import logger
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.run.settings import RunSettings

Config = TypeVar("Config", bound=RunSettings)

_CHOICES = (
    "dropout",
    "inference_schedule",
    "fold_samples",
    "fold_overlap",
    "flow_steps",
    "text_guidance",
    "max_contrast",
)


def inherit(config: Config, card: ModelCard, sizes: Mapping[str, Any], source: str) -> Config:
    """`config` with the sections in `sizes` replaced, and its null keys filled from `card`."""
    own = config.model_dump()
    values = own | {name: _keep_choices(sizes[name], own[name]) for name in sizes if name in own}
    values["text"] = config.text.over(card.text).model_dump()
    values["synthesis"] = config.synthesis.over(card.synthesis).model_dump()
    try:
        inherited = type(config).model_validate(values)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise UserError(f"{source} does not suit this recipe: {key} {fault['msg']}.") from None
    written, now = flatten(config.model_dump(exclude_unset=True)), flatten(inherited.model_dump())
    if replaced := [f"{k} {now[k]}" for k in written if k in now and now[k] != written[k]]:
        logger.info(f"Taken from {source}, in place of the config's: {some_of(replaced, 20)}")
    return inherited


def _keep_choices(stored: Any, own: Any) -> Any:
    """Some keys stand among the sizes, but no weight depends on them."""
    if not (isinstance(stored, Mapping) and isinstance(own, Mapping)):
        return stored
    merged = {key: _keep_choices(value, own.get(key)) for key, value in stored.items()}
    return merged | {key: value for key, value in own.items() if key.endswith(_CHOICES)}
