"""A run continues with the settings that began it, unless the user changes them on purpose."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from utils.checkpoint_format import Checkpoint
from utils.console import logger
from utils.errors import UserError, some_of
from utils.run.inherited_settings import Config, validated, with_checkpoints_sizes
from utils.run.settings import RunSettings
from utils.settings import AUTO

_SHIPPED_RECIPES = Path(__file__).resolve().parents[2] / "Configs"
# Keys are given by their beginnings. The weights or the held-out clips depend on these.
_FIXED = ("text.", "dataset_params.loudness", "dataset_params.trim_silence", "dataset_params.val_")
# These do not change what is learnt, or else they must follow the hardware.
_FREE = (
    *("train_data", "val_data", "log_dir", "resume_from", "load_only_params", "text.dictionary"),
    *("epochs", "max_steps", "max_minutes", "max_bad_steps", "patience"),
    *("log_every", "validate_every", "save_every", "keep_checkpoints", "keep_models"),
    *("validation_samples", "scoring.", "best_by", "synthesis."),
    *("progress_bar", "trackers", "repo_id", "backup."),
    *("dataset_params.columns", "dataset_params.separator", "dataset_params.encoding"),
    *("dataset_params.sub_folders", "dataset_params.max_seconds", "dataset_params.cache_dir"),
    *("dataset_params.fixed_shapes", "dataset_params.loader_workers", "dataset_params.leave_out"),
)
# A shortage of memory or another machine may call for these, so an unfinished run accepts them.
_BATCHING = ("batch_size", "batch_seconds", "gradient_accumulation_steps")
_SCORING = ("scoring.clips", "scoring.recogniser", "synthesis.")


def config_for_resuming(
    config: Config, checkpoint: Checkpoint, config_path: Path, overridden: Collection[str]
) -> Config:
    """The config to continue with. `overridden` are the keys that `--set` gave.

    A change of what is learnt is refused, unless `resume_from` has named this checkpoint.
    """
    saved = checkpoint.state.config
    chooses_clips = "leave_out" in config.dataset_params.model_fields_set
    is_shipped = config_path.resolve().parent == _SHIPPED_RECIPES
    if is_shipped and checkpoint.state.first_version == 1:
        config = _with_recipe_of(checkpoint, config, config_path, overridden)
    # A run from before that key left nothing out, and goes on so unless it is set.
    dataset = {"leave_out": []} | saved["dataset_params"]
    saved = saved | {"dataset_params": dataset}
    if not chooses_clips and checkpoint.state.first_version == 1:
        as_before = config.dataset_params.model_copy(update={"leave_out": dataset["leave_out"]})
        config = config.model_copy(update={"dataset_params": as_before})
    config = _with_pretrained_model_of(checkpoint, config)
    config = with_checkpoints_sizes(config, checkpoint)

    # The card knows how the run read its text, also by keys that are younger than its config.
    saved_text = checkpoint.card.text.model_dump(mode="json") | saved["text"]
    changes = changed_keys(saved | {"text": saved_text}, config)
    free_keys = _FREE + config.free_keys + (() if _is_finished(checkpoint) else _BATCHING)
    learnt = {key: change for key, change in changes.items() if not key.startswith(free_keys)}
    fixed_keys = (*_FIXED, *config.fixed_keys, *config.size_sections)
    if refused := [change for key, change in learnt.items() if _is_among(key, fixed_keys)]:
        raise UserError(
            f"{checkpoint.folder} was trained with other settings: {'; '.join(refused)}.\n"
            "Restore them to continue, as -p with the run's own config.yml does, or set log_dir "
            "to a new folder to start another run."
        )
    if learnt and not config.resume_from:
        raise UserError(
            f"{checkpoint.folder} was trained with other settings: {'; '.join(learnt.values())}.\n"
            "  To begin a second run with them, add   --set log_dir=NEW_FOLDER\n"
            f"  To continue this run with them, add    --set resume_from={checkpoint.folder.name}\n"
            "  To continue it as it was, leave them out, or use -p with its own config.yml"
        )
    changes.pop("text.dictionary", None)  # which may have thousands of entries
    if changes:
        logger.info(f"Changed since the checkpoint: {some_of(changes.values(), 20)}")
    return config


def changes_validation(checkpoint: Checkpoint, config: RunSettings) -> bool:
    """Whether the same weights would now get another figure on the same clips."""
    keys = ("seed", *config.validation_keys, *(() if config.best_by == "loss" else _SCORING))
    return any(key.startswith(keys) for key in changed_keys(checkpoint.state.config, config))


def changed_keys(saved: Mapping[str, Any], config: BaseModel) -> dict[str, str]:
    """A description of each key that differs from a saved config. A moved file is no change."""
    return {
        key: f"{key} ({_shown(old)}, now {_shown(new)})"
        for key, old, new in _differences(saved, config, "")
    }


def _differences(
    saved: Mapping[str, Any], section: BaseModel | Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, Any, Any]]:
    values = dict(section)
    fields = type(section).model_fields if isinstance(section, BaseModel) else {}
    for name in values if fields else {**saved, **values}:
        key = prefix + name
        new = values.get(name)
        # A key that is younger than the checkpoint had its default.
        default = fields[name].get_default(call_default_factory=True) if fields else None
        if name not in saved and fields and fields[name].is_required():
            continue
        old = saved[name] if name in saved else to_jsonable_python(default)
        was_section = isinstance(old, Mapping) and key != "text.dictionary"
        if was_section and isinstance(new, BaseModel | Mapping):
            yield from _differences(old, new, f"{key}.")
        elif old != to_jsonable_python(new) and not (old and isinstance(new, Path)):
            yield key, old, to_jsonable_python(new)


def _shown(value: object) -> str:
    return "set" if isinstance(value, Mapping) else str(value).replace("None", "null")


def _is_among(key: str, beginnings: tuple[str, ...]) -> bool:
    """Whether the key is one of these, or lies within one. Only an end in `.` or `_` is open."""
    return any(
        key.startswith(start) if start.endswith((".", "_")) else f"{key}.".startswith(f"{start}.")
        for start in beginnings
    )


def _is_finished(checkpoint: Checkpoint) -> bool:
    saved = checkpoint.state.config
    position = checkpoint.state.position
    limits = ((saved["max_steps"], position["step"]), (saved["epochs"], position["epoch"]))
    return any(limit and reached >= limit for limit, reached in limits)


def _with_pretrained_model_of(checkpoint: Checkpoint, config: Config) -> Config:
    """Null and `auto` stand for the model that the run began with."""
    began_with = checkpoint.state.config["pretrained_model"]
    if config.pretrained_model is None or str(config.pretrained_model) == AUTO:
        return config.model_copy(update={"pretrained_model": began_with})
    if str(config.pretrained_model) != began_with:
        raise UserError(
            f"{checkpoint.folder} belongs to a run that did not start from this pretrained_model.\n"
            "Set log_dir to a new folder to start from it, or pretrained_model=null to continue."
        )
    return config


def _with_recipe_of(
    checkpoint: Checkpoint, config: Config, config_path: Path, overridden: Collection[str]
) -> Config:
    """The shipped recipes have changed since such a run began, so its stored one counts.

    The free keys and those given with `--set` are still the config's.
    """
    free_keys = _FREE + config.free_keys

    def merged(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        values = dict(stored)
        for name, value in wanted.items():
            key = prefix + name
            has_overrides = any(other.startswith(f"{key}.") for other in overridden)
            if key in overridden or f"{key}.".startswith(free_keys):
                values[name] = value
            elif isinstance(value, dict) and isinstance(stored.get(name), dict):
                values[name] = merged(stored[name], value, f"{key}.")
            elif has_overrides:
                values[name] = value
        return values

    wanted = config.model_dump(mode="json")
    for name in ("text", "synthesis"):  # whose unset keys are the model's
        wanted[name] = getattr(config, name).model_dump(mode="json", exclude_unset=True)
    stored = {key: value for key, value in checkpoint.state.config.items() if key in wanted}
    kept = validated(type(config), merged(stored, wanted, ""), str(checkpoint.folder))
    inherited: tuple[str, ...] = ("text.", "synthesis.")
    if config.pretrained_model:
        inherited += config.size_sections
    ignored = changed_keys(kept.model_dump(mode="json"), config)
    if changes := [change for key, change in ignored.items() if not key.startswith(inherited)]:
        logger.warning(
            f"{config_path} has changed since this run began: {some_of(changes)}. The run keeps "
            "its own settings; only --set changes them."
        )
    return kept
