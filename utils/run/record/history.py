"""How a run made one of its models: with which settings and code, and in how much time."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from utils.checkpoint_format import checkpoint_folders, read_state, step_of
from utils.config import flatten
from utils.errors import UserError
from utils.files import read_text
from utils.run.record.code import Code, code_diffs
from utils.run.record.code_folders import read_code
from utils.run.user_files import CODE, CONFIG, METRICS, USED_CONFIG, has_our_log

Record = dict[str, Any]  # a line of metrics.jsonl
Pairs = dict[str, tuple[Any, Any]]  # the first run's value and the second's

_PLACES = ("log_dir", "resume_from")  # which differ between any two runs


class RunHistory(NamedTuple):
    settings: dict[str, Any]  # by dotted key
    settings_step: int | None  # of their checkpoint, which is a later one if the model's is pruned
    seconds: float | None  # in training steps, without preparing, validating and saving
    code: Code | None  # the last that trained the model
    code_changes: list[int]  # the steps from which other code trained it


class Contrast(NamedTuple):
    settings: Pairs
    versions: Pairs
    code: dict[str, str] | None  # each file's diff, from the second's to the first's


def run_folder_of(model_folder: Path) -> Path | None:
    """The run that a model folder or a checkpoint lies in, if any."""
    around = model_folder.absolute()
    if around.parent.name in ("models", "checkpoints"):
        around = around.parent
    elif around.name not in ("model", "best"):
        return None
    run_folder = around.parent
    is_run = has_our_log(run_folder) or checkpoint_folders(run_folder)
    return run_folder if is_run or (run_folder / "train_data").is_dir() else None


def history_of(model_folder: Path, step: int) -> RunHistory | None:
    run_folder = run_folder_of(model_folder)
    if run_folder is None:
        return None
    config, config_step = _config_from(run_folder, step)
    if config is None:
        return None
    settings = {key: value for key, value in flatten(config).items() if key not in _PLACES}
    launches = launches_of(model_folder, step)
    code = read_code(launches[-1]) if launches else None
    changes = [step_of(path) for path in launches[1:]]
    seconds = _training_seconds(run_folder, step)
    return RunHistory(settings, config_step, seconds, code, changes)


def launches_of(model_folder: Path, step: int) -> list[Path]:
    """The folders of the code that trained a run's model, oldest first."""
    run_folder = run_folder_of(model_folder)
    folders = checkpoint_folders(run_folder, CODE) if run_folder else []
    return [folder for folder in folders if step_of(folder) < step]


def contrast_of(first: RunHistory, second: RunHistory) -> Contrast:
    settings = _differing(first.settings, second.settings)
    if first.code is None or second.code is None:
        return Contrast(settings, {}, None)
    versions = _differing(first.code.versions, second.code.versions)
    return Contrast(settings, versions, code_diffs(second.code, first.code))


def metric_records(run_folder: Path) -> list[Record]:
    file = run_folder / METRICS
    records = []
    for line in file.read_bytes().splitlines() if file.is_file() else []:
        with suppress(ValueError):  # the run may be writing the last line just now
            records.append(json.loads(line))
    return records


def _config_from(run_folder: Path, step: int) -> tuple[dict[str, Any] | None, int | None]:
    """That of the first checkpoint from `step` on, with its step, or else the run's config.yml."""
    for checkpoint in checkpoint_folders(run_folder):
        if step_of(checkpoint) >= step:
            with suppress(UserError):  # it is damaged, or was pruned just now
                return read_state(checkpoint).config, step_of(checkpoint)
    for file in (run_folder / USED_CONFIG, run_folder / CONFIG):
        if file.is_file():
            return yaml.safe_load(read_text(file)), None
    return None, None


def _training_seconds(run_folder: Path, step: int) -> float | None:
    """Each record has the mean time of the steps since the one before."""
    seconds = 0.0
    counted_steps = 0
    step_seconds = None
    for record in metric_records(run_folder):
        if counted_steps < step and record.get("perf/step_seconds"):
            step_seconds = record["perf/step_seconds"]
            reached = min(step, record["step"])
            seconds += step_seconds * (reached - counted_steps)
            counted_steps = reached
    return None if step_seconds is None else seconds + step_seconds * (step - counted_steps)


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> Pairs:
    pairs = {key: (first.get(key), second.get(key)) for key in {**first, **second}}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
