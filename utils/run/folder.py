"""The run folder: its name, its lock, its log, and the checkpoint that it continues from."""

import importlib.metadata
import logging
import platform
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import filelock
from accelerate import Accelerator
from torch import nn

from utils.checkpoint_format import Checkpoint, checkpoint_folders, newest_state, read_checkpoint
from utils.config import ConfigSource, flatten, load_config
from utils.console import allow_bars, logger
from utils.errors import NewerFormatError, UserError, naming_disk_faults
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained
from utils.run.backups import CORPUS_KEYS, Backup, missing_corpora
from utils.run.changed_settings import changes_validation, config_for_resuming
from utils.run.corpus_archives import CORPUS, MANIFEST
from utils.run.hardware.accelerator import evaluating, start_accelerator
from utils.run.hardware.processes import in_turn, leave_together, naming_a_lost_process
from utils.run.inherited_settings import Config, config_for_fine_tuning
from utils.run.location import OpenFolder, choose_folder
from utils.run.log_faults import LogFile, outlasting_the_screen
from utils.run.record.code import Code, running_code
from utils.run.record.originals import git_commit
from utils.run.settings import RunSettings
from utils.run.user_files import LOCK, LOG, refuse_foreign_folder, remove_leftovers

Config_co = TypeVar("Config_co", bound=RunSettings, covariant=True)

_LIBRARIES = ("torch", "torchaudio", "accelerate", "numpy", "safetensors", "soundfile", "soxr")


@dataclass
class Validation:
    """What becomes known about a run's validation as its corpus is read."""

    has_clips: bool = True
    has_changed: bool = False  # since the checkpoint, so that earlier figures do not compare


@dataclass(frozen=True)
class Run(Generic[Config_co]):
    folder: Path
    config: Config_co  # with what it takes from `inherited`
    accelerator: Accelerator
    checkpoint: Checkpoint | None  # the checkpoint to continue from
    pretrained: Pretrained | None  # the model to start from, if there is no checkpoint
    code: Code  # as it was when the launch began
    backup: Backup | None  # with a `repo_id`, on the main process
    open_folder: OpenFolder | None = None  # on the main process
    resume_request: Path | None = None  # `resume_from` as it was given, even if it is spent
    validation: Validation = field(default_factory=Validation)

    @property
    def inherited(self) -> ModelCard | None:
        """The card of the checkpoint, or else of the pretrained model."""
        origin = self.checkpoint or self.pretrained
        return origin.card if origin else None

    @property
    def validates(self) -> bool:
        return self.config.validate_every is not None and self.validation.has_clips

    @property
    def validates_before_training(self) -> bool:
        """Whether to validate before the first step, so that the curves show where they began."""
        return self.checkpoint is None and self.validates

    def require_folder(self) -> None:
        """Stop if the run folder was moved. Call before writing into it."""
        if self.open_folder:
            self.open_folder.require_in_place()

    def evaluating(self, *networks: nn.Module) -> AbstractContextManager[None]:
        """No dropout, no gradients, and the same noise in every validation."""
        return evaluating(*networks, seed=self.config.seed)


@contextmanager
def open_run(
    recipe: type[Config],
    config_path: Path,
    overrides: Sequence[str],
    load_pretrained: Callable[[Config, Accelerator], Pretrained | None],
) -> Iterator[Run[Config]]:
    """Read the config, start Accelerate, and lock the run folder until the block ends.

    `load_pretrained` is called if the config names a `pretrained_model` and the run is new.
    """
    script_frame = sys._getframe(2)  # past this function and its `__enter__`
    code = running_code(Path(script_frame.f_code.co_filename))
    config = load_config(recipe, config_path, overrides)
    accelerator = start_accelerator(config)
    allow_bars(config.progress_bar)
    overridden = flatten(ConfigSource(None, overrides).values).keys()
    resume_request = config.resume_from
    with naming_disk_faults():
        folder, log_dir = choose_folder(config, config_path, overridden)
        config = _without_spent_resume_from(config.model_copy(update={"log_dir": log_dir}), folder)
        if not config.repo_id:  # before a mistyped corpus leaves a folder behind
            _with_corpora_found(config, folder)
        refuse_foreign_folder(folder, config)
    open_folder = None
    backup = Backup(folder, config) if config.repo_id and accelerator.is_main_process else None
    with (
        outlasting_the_screen(),
        naming_disk_faults(),
        naming_a_lost_process(),
        ExitStack() as stack,
    ):
        with in_turn(accelerator.is_main_process):
            if accelerator.is_main_process:
                stack.enter_context(_locked(folder))
                stack.enter_context(_logging_to(folder / LOG))
                open_folder = stack.enter_context(_naming_a_move(folder))
                remove_leftovers(folder)
                if backup:
                    backup.fetch()
                    stack.enter_context(_finishing(backup))
            config = _with_corpora_found(config, folder)
            config = _without_spent_resume_from(config, folder)  # the backup may have spent it
            checkpoint = _choose_checkpoint(folder, config.resume_from)
        pretrained = None
        validation = Validation()
        if checkpoint:
            _check_kind(checkpoint.card, config, f"{folder} holds a run", "Set log_dir to another.")
            config = config_for_resuming(config, checkpoint, config_path, overridden)
            validation.has_changed = changes_validation(checkpoint, config)
        elif config.pretrained_model:
            with in_turn(accelerator.is_local_main_process):  # it may fill a cache
                pretrained = load_pretrained(config, accelerator)
        if pretrained:
            _check_kind(pretrained.card, config, "pretrained_model is", "Name another.")
            config = config_for_fine_tuning(config, pretrained)
        yield Run(
            folder,
            config,
            accelerator,
            checkpoint,
            pretrained,
            code,
            backup,
            open_folder,
            resume_request,
            validation,
        )
    leave_together()
    accelerator.end_training()


def _check_kind(card: ModelCard, config: RunSettings, subject: str, remedy: str) -> None:
    if card.kind != config.kind:
        raise UserError(
            f"{subject} of kind '{card.kind}', and this trains '{config.kind}'. {remedy}"
        )


def _with_corpora_found(config: Config, folder: Path) -> Config:
    """A corpus that is not on this machine may have come with the backup."""
    for key in CORPUS_KEYS:
        if missing := missing_corpora(config, key):
            copy = folder / CORPUS / key / MANIFEST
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


@contextmanager
def _naming_a_move(folder: Path) -> Iterator[OpenFolder]:
    """A write that fails because the folder was moved just then ends in the same plain message."""
    open_folder = OpenFolder(folder)
    try:
        yield open_folder
    except (OSError, UserError):
        open_folder.require_in_place()
        raise


def _without_spent_resume_from(config: Config, folder: Path) -> Config:
    """`resume_from` goes back once. It is spent if the newest checkpoint was trained under it."""
    state = newest_state(folder) if config.resume_from else None
    if state is None or state.config["resume_from"] != str(config.resume_from):
        return config
    logger.info(
        f"The run has gone back to {config.resume_from} already, and continues from its newest "
        "checkpoint. To go back once more, give resume_from as another path to that folder."
    )
    return config.model_copy(update={"resume_from": None})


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


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process, even after SIGKILL."""
    lock = filelock.FileLock(folder / LOCK)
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
    handler = LogFile(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES)
    logger.debug(f"Command: {shlex.join(sys.argv)}")
    logger.debug(f"Git commit {git_commit()}; Python {platform.python_version()}, {versions}")
    try:
        yield
    except Exception as error:
        logger.debug(f"The run failed: {error}", exc_info=not isinstance(error, UserError))
        raise
    finally:
        logger.removeHandler(handler)
        handler.close()
