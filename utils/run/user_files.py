"""Keeps a run from replacing or removing its inputs, or files that the user made or edited."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from utils.checkpoint_format import STATE, TrainingState, checkpoint_folders
from utils.console import logger
from utils.errors import UserError, some_of
from utils.files import PARTIAL, remove
from utils.model_folder import CARD
from utils.outputs import OutputFolder
from utils.run.settings import RunSettings

CONFIG, LOG = "config.yml", "train.log"
METRICS, LOCK, CODE = "metrics.jsonl", ".lock", "code"
USED_CONFIG = "config.used.yml"  # takes the place of a config.yml that the user has edited
# The folders in which a run replaces or removes files.
_REWRITTEN = ("model", "best", "models", "checkpoints", "samples", "train_data", "val_data", CODE)
_WRITTEN = (*_REWRITTEN, CONFIG, USED_CONFIG, LOG, METRICS, "backup.json")
# Of these, a run writes only the files with such names, so the user may keep others there.
_PATTERNS = {
    "models": ("step_*",),
    "checkpoints": ("step_*",),
    "samples": ("step_*",),
    CODE: ("step_*",),
    "train_data": ("**/manifest.jsonl", "**/rejected.jsonl", "**/report.html"),
    "val_data": ("**/manifest.jsonl", "**/rejected.jsonl", "**/report.html"),
}
_FIRST_LOG_LINE = re.compile(rb"[\d :,-]+ DEBUG Command: ")


def refuse_foreign_folder(folder: Path, config: RunSettings) -> None:
    """Stop unless the folder is a run's, or holds nothing that a run would replace."""
    remedy = "Set log_dir to a new folder."
    has_checkpoint = any((path / STATE).exists() for path in checkpoint_folders(folder))
    for key, source in _inputs(config, is_new=not has_checkpoint):
        if not has_checkpoint and source.resolve() == folder.resolve():
            raise UserError(f"log_dir and {key} are one folder, {folder}. {remedy}")
        if _is_rewritten(source, folder):
            raise UserError(
                f"{key} {source} lies where the run in {folder} writes its own files. "
                "Move it out of there, or set log_dir to a new folder."
            )
    if has_checkpoint:
        return
    if (folder / CARD).exists():  # whatever loads the run would find this before its model/
        raise UserError(f"log_dir {folder} holds a model's {CARD}, so it is no run. {remedy}")
    written = list(_written_paths(folder))  # first, since the main process may be beginning its log
    if written and not has_our_log(folder):
        names = some_of(str(path.relative_to(folder)) for path in written)
        raise UserError(f"log_dir {folder} is no run, and training would replace {names}. {remedy}")


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed run had half written. Other such files may be another command's."""
    patterns = [f".{name}.*{PARTIAL}" for name in (*_WRITTEN, "backup")]
    patterns += [f"{name}/**/.*{PARTIAL}" for name in (*_REWRITTEN, "corpus")]
    for leftover in [path for pattern in patterns for path in folder.glob(pattern)]:
        remove(leftover)


def write_config(folder: Path, config: RunSettings, before: TrainingState | None) -> None:
    """Write the resolved config, beside the user's if config.yml is not as the run left it."""
    text = _as_yaml(config.model_dump(mode="json") | {"log_dir": str(folder), "resume_from": None})
    outputs = OutputFolder(folder, "training")
    if before and _is_config_of(before, folder / CONFIG) and outputs.belongs_to_user(CONFIG):
        (folder / CONFIG).unlink()  # a backup brings no ledger, and early runs had none
    name = USED_CONFIG if outputs.belongs_to_user(CONFIG) else CONFIG
    if outputs.belongs_to_user(name):
        set_aside(folder, [folder / name], "It was edited")
    if (folder / name).exists() and (folder / name).read_bytes() == text.encode():
        return
    with outputs.writing(name) as aside:
        aside.write_bytes(text.encode())
    if name == USED_CONFIG:
        logger.info(f"{folder / CONFIG} was edited, so the settings in use are in {name}.")


def set_aside(run_folder: Path, paths: Iterable[Path], reason: str, copy: bool = False) -> Path:
    """Move or copy files and folders of a run to a new folder in its `set_aside/`."""
    now = time.strftime("%Y%m%d-%H%M%S")
    shelf = run_folder / "set_aside" / now
    if earlier := len(list(shelf.parent.glob(f"{now}*"))):
        shelf = shelf.with_name(f"{now}-{earlier + 1}")
    names = []
    for path in paths:
        names.append(path.relative_to(run_folder).as_posix().removeprefix("checkpoints/"))
        (shelf / names[-1]).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copy if copy else os.rename)(path, shelf / names[-1])
    logger.warning(f"{'Copied' if copy else 'Moved'} {', '.join(names)} to {shelf}. {reason}.")
    return shelf


def set_aside_additions(checkpoint: Path, newest: Path) -> None:
    """Before a checkpoint is pruned, move out whatever was put into it, such as an export."""
    if added := [path for path in checkpoint.iterdir() if not (newest / path.name).exists()]:
        set_aside(checkpoint.parent.parent, added, "The checkpoint around it is pruned")


def _inputs(config: RunSettings, is_new: bool) -> Iterator[tuple[str, Path]]:
    """Each file or folder that the config names for reading, with its key."""
    for key, value in config:
        is_read = key not in ("log_dir", "resume_from") and (is_new or key != "pretrained_model")
        for item in value if isinstance(value, list) else [value]:
            if is_read and isinstance(item, Path) and item.exists():
                yield key, item


def _is_rewritten(source: Path, folder: Path) -> bool:
    source = source.resolve()
    if any(source == (folder / name).resolve() for name in _REWRITTEN):
        return True
    return any(source.is_relative_to(path.resolve()) for path in _written_paths(folder))


def _written_paths(folder: Path) -> Iterator[Path]:
    """What is in the folder under the names that a run writes."""
    for name in _WRITTEN:
        path = folder / name
        if name in _PATTERNS and path.is_dir():
            yield from (found for pattern in _PATTERNS[name] for found in path.glob(pattern))
        elif os.path.lexists(path):
            yield path


def has_our_log(folder: Path) -> bool:
    if not (folder / LOG).is_file():
        return False
    with (folder / LOG).open("rb") as log:
        first_line = log.readline(100)
    return not first_line or bool(_FIRST_LOG_LINE.match(first_line))  # a full disk leaves it empty


def _is_config_of(state: TrainingState, path: Path) -> bool:
    """Whether the file holds this checkpoint's config as a run writes it, with no comment added."""

    def settings_in(text: bytes) -> bytes:
        return re.sub(rb"(?m)^(log_dir|resume_from): [^#\n]*\n", b"", text)

    expected = _as_yaml(state.config).encode()
    return path.is_file() and settings_in(path.read_bytes()) == settings_in(expected)


def _as_yaml(values: dict[str, object]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
