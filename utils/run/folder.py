"""The run folder: its name, its lock, its log, and the checkpoint that it continues from."""

import importlib.metadata
import logging
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import filelock
from accelerate import Accelerator

from utils.checkpoint_format import Checkpoint, checkpoint_folders, read_checkpoint
from utils.config import flatten
from utils.console import allow_bars, logger
from utils.errors import NewerFormatError, UserError
from utils.files import PARTIAL, remove
from utils.model_folder import ModelCard
from utils.names import corpus_name
from utils.pretrained import Pretrained, read_own_model
from utils.run.backups import Backup
from utils.run.corpus_archives import CORPUS, MANIFEST
from utils.run.hardware.processes import in_turn, leave_together, naming_a_lost_process
from utils.run.inherited_settings import Config, inherit
from utils.run.settings import RunSettings
from utils.settings import AUTO

Config_co = TypeVar("Config_co", bound=RunSettings, covariant=True)

# Weights that were trained with one value of these are meaningless with another.
_FIXED = (
    "audio.",
    "text.",
    "model.",
    "adapter.",
    "lora.",
    "discriminator.",
    "duration_discriminator.",
    "wavlm_discriminator.",
    "dataset_params.loudness",
    "dataset_params.trim_silence",
)
_MENDABLE = (
    "text.dictionary",
    "model.pauses.",
    "model.quick.flow_steps",
    "model.quick.text_guidance",
    "model.quick.max_contrast",
    "model.wavegrad.inference_schedule.",
    "model.wavernn.fold_",
)
_SIZES = ("audio", "model", "discriminator", "duration_discriminator", "wavlm_discriminator")
_LIBRARIES = ("torch", "torchaudio", "accelerate", "numpy", "safetensors", "soundfile", "soxr")


@dataclass(frozen=True)
class Run(Generic[Config_co]):
    folder: Path
    config: Config_co  # with what it takes from `inherited`
    accelerator: Accelerator
    checkpoint: Checkpoint | None  # the one to continue from
    inherited: ModelCard | None  # of that checkpoint, or else of `pretrained_model`
    pretrained: Pretrained | None = None  # unless there is a checkpoint
    backup: Backup | None = None  # with a `repo_id`, on the main process


def _own_model(config: RunSettings, _: Accelerator) -> Pretrained:
    return read_own_model(Path(str(config.pretrained_model)), for_training=True)


@contextmanager
def open_run(
    config: Config,
    recipe: Path,
    accelerator: Accelerator,
    kind: str,
    read_pretrained: Callable[[Config, Accelerator], Pretrained | None] = _own_model,
) -> Iterator[Run[Config]]:
    """Take the run folder for this process, and refuse a config that cannot continue its run."""
    allow_bars(config.progress_bar)
    names = "+".join(corpus_name(corpus) for corpus in config.train_data)
    folder = config.log_dir or Path(
        "runs", re.sub(r"[^\w+.-]", "_", f"{recipe.stem}-{names}")[:100]
    )
    if not config.repo_id:  # before a mistyped corpus leaves a folder behind
        _with_corpora_found(config, folder)
    backup = Backup(folder, config) if config.repo_id and accelerator.is_main_process else None
    with naming_a_lost_process(), ExitStack() as stack:
        with in_turn(accelerator.is_main_process):
            if accelerator.is_main_process:
                stack.enter_context(_locked(folder))
                stack.enter_context(_logging_to(folder / "train.log"))
                for leftover in list(folder.glob(f"**/.*{PARTIAL}")):
                    remove(leftover)
                if backup:
                    backup.fetch()
                    stack.enter_context(_finishing(backup))
            config = _with_corpora_found(config, folder)
            checkpoint = _choose_checkpoint(folder, config.resume_from)
        stored = None
        if config.pretrained_model and not checkpoint:
            with in_turn(accelerator.is_local_main_process):  # it may fill a cache
                stored = read_pretrained(config, accelerator)
        if checkpoint:
            _check_kind(checkpoint.card, kind, f"{folder} holds a run", "Set log_dir to another.")
            # A fine-tuned run continues without its pretrained file, which gave it these sizes.
            sizes = {k: v for k, v in checkpoint.state.config.items() if k in _SIZES}
            sizes = sizes if checkpoint.state.config.get("pretrained_model") else {}
            config = inherit(config, checkpoint.card, sizes, str(checkpoint.folder))
            _check_resumable(checkpoint, config)
            yield Run(folder, config, accelerator, checkpoint, checkpoint.card, backup=backup)
        elif stored:
            _check_kind(stored.card, kind, "pretrained_model is", "Name another.")
            sizes = {"audio": stored.card.audio.model_dump(), "model": stored.card.model}
            config = inherit(config, stored.card, sizes | dict(stored.sections), "pretrained_model")
            _warn_of_another_front_end(stored.card, config)
            yield Run(folder, config, accelerator, None, stored.card, stored, backup)
        else:
            yield Run(folder, config, accelerator, None, None, backup=backup)
    leave_together()
    accelerator.end_training()


def _check_kind(card: ModelCard, kind: str, subject: str, remedy: str) -> None:
    if card.kind != kind:
        raise UserError(f"{subject} of kind '{card.kind}', and this trains '{kind}'. {remedy}")


def _with_corpora_found(config: Config, folder: Path) -> Config:
    """A corpus that is not on this machine may have come with the backup."""
    for key in ("train_data", "val_data"):
        corpora, copy = getattr(config, key) or [], folder / CORPUS / key / MANIFEST
        if missing := [own for own in corpora if str(own) != "demo" and not own.exists()]:
            if not (config.repo_id and copy.exists()):
                raise UserError(f"{key}: {missing[0]} does not exist (looked from {Path.cwd()}).")
            logger.info(f"{key}: {missing[0]} does not exist, so the backup's copy is used.")
            config = config.model_copy(update={key: [copy]})
    return config


@contextmanager
def _finishing(backup: Backup) -> Iterator[None]:
    """The last checkpoint is sent after an error too, but not after a second Ctrl-C."""
    try:
        yield
    except Exception:
        backup.finish()
        raise
    backup.finish()


def _choose_checkpoint(folder: Path, resume_from: Path | None) -> Checkpoint | None:
    if resume_from:
        places = (folder / "checkpoints" / resume_from, folder / resume_from, resume_from)
        found = next((place for place in places if place.is_dir()), None)
        if found is None:
            present = ", ".join(path.name for path in checkpoint_folders(folder)) or "none"
            raise UserError(f"resume_from: {resume_from} does not exist. In {folder}: {present}.")
        return read_checkpoint(found)
    candidates = checkpoint_folders(folder)
    for candidate in reversed(candidates):
        try:
            return read_checkpoint(candidate)
        except NewerFormatError:
            raise
        except UserError as error:
            logger.warning(f"Cannot continue from {candidate}: {error.message}")
    if candidates:
        raise UserError(f"No checkpoint in {folder} is whole. Set log_dir to start a new run.")
    return None


def _changes(before: Mapping[str, Any], config: RunSettings) -> dict[str, str]:
    """Each key that differs, described. Keys that only one side knows are not changes."""
    old, new = flatten(before), flatten(config.model_dump(mode="json"))
    for side in (old, new):  # so that a section differs from a null in its place
        side |= {".".join(key.split(".")[:2]): "set" for key in side if key.count(".") > 1}
    return {
        key: f"{key} ({old[key]}, now {new[key]})".replace("None", "null")
        for key in new
        if key in old and old[key] != new[key] and not key.startswith(_MENDABLE)
    }


def _fixed(changes: Mapping[str, str]) -> Sequence[str]:
    return [text for key, text in changes.items() if key.startswith(_FIXED)]


def _check_resumable(checkpoint: Checkpoint, config: RunSettings) -> None:
    changes = _changes(checkpoint.state.config, config)
    if fixed := _fixed(changes):
        raise UserError(
            f"{checkpoint.folder} was trained with other settings: {'; '.join(fixed)}.\n"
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


def _warn_of_another_front_end(card: ModelCard, config: RunSettings) -> None:
    changes = _changes({"text": card.text.model_dump()}, config)
    if card.text.languages == config.text.languages:  # then it is only the default among them
        changes.pop("text.language", None)
    if changes:
        logger.warning(
            f"pretrained_model read its text in another way: {'; '.join(changes.values())}. "
            "Its text encoder has that to learn; null keeps the model's own."
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process, even after SIGKILL."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=6)  # a killed run's loader workers keep it for up to five seconds
    except filelock.Timeout:
        raise UserError(f"Another run is using {folder}. Stop it, or set log_dir.") from None
    except OSError as error:
        raise UserError(f"log_dir: cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES)
    logger.debug(f"Command: {shlex.join(sys.argv)}")
    logger.debug(f"Git commit {_git_commit()}; Python {platform.python_version()}, {versions}")
    try:
        yield
    except Exception as error:
        logger.debug(f"The run failed: {error}", exc_info=not isinstance(error, UserError))
        raise
    finally:
        logger.removeHandler(handler)
        handler.close()


def _git_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return result.stdout.decode().strip()
