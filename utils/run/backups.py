"""Keeps a copy of a run in a Hugging Face repository, and brings it to a new machine.

What would prevent every backup stops the launch. After that, a failure never interrupts training:
the next save tries again, and the run ends in an error only if its last save was not sent.
"""

import json
import re
import secrets
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub.utils import disable_progress_bars

from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import NewerFormatError, UserError, some_of
from utils.files import PARTIAL, remove, write_text
from utils.hub_errors import explained, is_lasting
from utils.names import hub_address
from utils.run.backup_copies import remove_home_paths, restore_home_paths, stage
from utils.run.backup_repository import BackupRepository
from utils.run.corpus_archives import CORPUS, Packable, unpack
from utils.run.settings import RunSettings
from utils.run.user_files import CONFIG, METRICS
from utils.settings import DEMO, Settings

FORMAT_VERSION = 1
MARKER = "backup.json"
CORPUS_KEYS = ("train_data", "val_data")
_SECONDS_BETWEEN_TIMED_SAVES = 30 * 60
# Any other file in the run's folder on the hub is the user's, and is left alone.
_CHECKPOINT = re.compile(r"checkpoints/step_\d+/[^/]+")
_LATEST_SAVE = re.compile(rf"{_CHECKPOINT.pattern}|(model|best)/[^/]+|{CONFIG}|{METRICS}")
_KEPT_MODEL = re.compile(r"models/step_\d+/[^/]+")


class Marker(Settings):
    """The content of `backup.json`, in the run's folder and on the hub."""

    format_version: int = FORMAT_VERSION
    run: str  # a random id, which tells this run from another of its name
    step: int = 0  # of the hub's checkpoint
    went_back: bool = False  # by `resume_from`, since the last save that was sent


def missing_corpora(config: RunSettings, key: str) -> list[Path]:
    """The corpora of `train_data` or `val_data` that are not on this machine."""
    corpora = getattr(config, key) or []
    local = (corpus for corpus in corpora if str(corpus) != DEMO and not hub_address(corpus))
    return [corpus for corpus in local if not corpus.exists()]


class Backup:
    """The repository holds each run under its folder's name. Use it on the main process alone."""

    def __init__(self, folder: Path, config: RunSettings) -> None:
        assert config.repo_id
        self.corpora: dict[str, Packable] = {}  # by config key, for `backup.corpus`
        self._folder = folder
        self._config = config
        self._name = folder.resolve().name
        self._repository = BackupRepository(config.repo_id, self._name)
        self._address = self._repository.address
        self._lock = threading.Lock()
        self._waiting: tuple[Path, int] | None = None  # a staged copy of the run, and its step
        self._worker: threading.Thread | None = None
        self._offered_step: int | None = None
        self._queued_step = 0
        self._queued_at = time.monotonic()
        self._sent_step: int | None = None
        self._sent: set[tuple[str, int]] = set()  # each file's name and modification time
        self._superseded: set[str] = set()  # the hashes of large files that are yet to be freed
        disable_progress_bars()

    def fetch(self) -> None:
        """Check that backups can be made, and download the run or a corpus if it is not here."""
        saved = checkpoint_folders(self._folder)
        lacking = [
            key
            for key in CORPUS_KEYS
            if missing_corpora(self._config, key) and not (self._folder / CORPUS / key).exists()
        ]
        try:
            self._repository.create(self._config.backup.private)
            remote = self._remote_marker()
            if remote is None:
                runs = some_of(self._repository.folders_with(MARKER)) or "none"
                logger.info(f"{self._address} is new. Runs there: {runs}")
                return
            if saved:
                self._check_replaceable(remote, step_of(saved[-1]))
            self._fetch_corpora(lacking)
            if not saved:
                self._fetch_run(remote)
        except Exception as error:  # whatever the network, the hub or the disk can raise
            problem = f"Cannot use the backup {self._address}: {explained(error)}."
            if is_lasting(error):
                raise UserError(problem) from None
            if lacking or not saved:
                raise UserError(
                    f"{problem}\nIt may hold this run. Launch again when the hub can be reached, "
                    "or set repo_id to null to train without it."
                ) from None
            logger.warning(f"{problem} The next save tries again.")

    def offer(self) -> None:
        """Have the newest checkpoint and the models sent, if it is time for that.

        Checkpoints also come by the clock, every few minutes, and most of those are passed over.
        """
        step = step_of(checkpoint_folders(self._folder)[-1])
        is_first = self._offered_step is None
        self._offered_step = step
        if is_first and self._config.resume_from:  # a later launch must know it too
            self._write_marker(self._marker().model_copy(update={"went_back": True}))
        every = self._config.save_every
        is_overdue = time.monotonic() - self._queued_at >= _SECONDS_BETWEEN_TIMED_SAVES
        if is_first or is_overdue or step // every > self._queued_step // every:
            self._queue()

    def finish(self) -> None:
        """Send the last save, or fail."""
        is_run_failing = sys.exception() is not None
        if self._offered_step == self._sent_step:
            self._wait()
            return
        logger.info(f"Finishing the backup to {self._address}. Ctrl-C skips it.")
        if self._queued_step != self._offered_step:
            self._queue()
        self._wait()
        try:
            if self._offered_step != self._sent_step:  # one more try, whose error is wanted
                self._send(*self._staged())
        except Exception as error:
            problem = (
                f"Step {self._offered_step} is saved in {self._folder}, but not backed up to "
                f"{self._address}: {explained(error)}.\nThe same command sends it."
            )
            if not is_run_failing:
                raise UserError(problem) from None
            logger.warning(problem)  # the run's error is the one to end with

    def _queue(self) -> None:
        """Give the worker a copy of the run, in place of any that still waits."""
        try:
            staged, step = self._staged()
        except OSError as error:
            self._warn(error)
            return
        self._queued_step = step
        self._queued_at = time.monotonic()
        with self._lock:
            stale = self._waiting
            self._waiting = staged, step
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, daemon=True)
                self._worker.start()
        if stale:
            remove(stale[0])

    def _staged(self) -> tuple[Path, int]:
        checkpoint = checkpoint_folders(self._folder)[-1]
        staged = self._folder / f".backup.{secrets.token_hex(4)}{PARTIAL}"
        stage(self._folder, checkpoint, staged)
        return staged, step_of(checkpoint)

    def _wait(self) -> None:
        if worker := self._worker:
            worker.join()

    def _work(self) -> None:
        while True:
            with self._lock:
                waiting, self._waiting = self._waiting, None
                if waiting is None:
                    self._worker = None
                    return
            try:
                self._send(*waiting)
            except Exception as error:
                self._warn(error)

    def _warn(self, error: Exception) -> None:
        logger.warning(
            f"Cannot back up to {self._address}: {explained(error)}. The next save tries again."
        )

    def _send(self, staged: Path, step: int) -> None:
        try:
            self._commit(staged, step)
        finally:
            remove(staged)
        self._sent_step = step
        logger.info(f"Backed up step {step} to {self._address}")
        try:
            if self._superseded:
                self._repository.free(self._superseded)
                self._superseded.clear()
        except Exception as error:
            logger.warning(f"Cannot free earlier saves in {self._address}: {explained(error)}.")

    def _commit(self, staged: Path, step: int) -> None:
        """Send it all in one commit, so that the repository never holds half a checkpoint."""
        self._repository.create(self._config.backup.private)
        remote = self._remote_marker()
        if remote:
            self._check_replaceable(remote, step)
        remote_files = self._repository.files()
        marker = Marker(run=self._marker().run, step=step)
        write_text(staged / MARKER, marker.model_dump_json())
        remove_home_paths(staged)
        stale = [*filter(_CHECKPOINT.fullmatch, remote_files), *self._pack_corpora(staged)]

        paths = filter(Path.is_file, staged.rglob("*"))
        files = {path.relative_to(staged).as_posix(): path for path in paths}
        stamps = {(name, path.stat().st_mtime_ns) for name, path in files.items()}
        changed = {name: files[name] for name, _ in stamps - self._sent}
        deleted = [name for name in stale if name not in files]
        self._repository.commit(changed, deleted, f"{self._name}: step {step}")
        self._sent = stamps
        self._write_marker(marker)
        if remote and remote.step <= step:  # the later work that a run went back from is kept
            hashes = (remote_files[name] for name in remote_files if _LATEST_SAVE.fullmatch(name))
            self._superseded.update(filter(None, hashes))

    def _pack_corpora(self, staged: Path) -> list[str]:
        """Pack each corpus that the hub lacks. Returns the archives that these replace."""
        replaced = []
        for key, corpus in self.corpora.items() if self._config.backup.corpus else ():
            archives = self._archives(key)
            if archives and missing_corpora(self._config, key):  # the run reads the hub's copy
                continue
            name = f"{CORPUS}/{key}-{corpus.digest()}.tar"
            if name not in archives:
                corpus.pack(staged / name)
                replaced += archives
        return replaced

    def _archives(self, key: str) -> list[str]:
        archive = re.compile(rf"{CORPUS}/{key}-[0-9a-f]{{12}}\.tar")
        return list(filter(archive.fullmatch, self._repository.files()))

    def _fetch_corpora(self, keys: list[str]) -> None:
        for key in keys:
            for name in self._archives(key):
                logger.info(f"Fetching {key} from the backup {self._address}")
                with self._scratch() as aside:
                    archive = self._repository.download(name, Path(aside))
                    unpack(archive, self._folder / CORPUS / key)

    def _fetch_run(self, marker: Marker) -> None:
        """The checkpoint moves in last, so that a kill before that leads to fetching again."""
        logger.info(f"Fetching the backup {self._address}")
        with self._scratch() as aside:
            for name in filter(_LATEST_SAVE.fullmatch, self._repository.files()):
                self._repository.download(name, Path(aside))
            fetched = Path(aside, self._name)
            checkpoints = checkpoint_folders(fetched)
            for checkpoint in checkpoints:
                restore_home_paths(checkpoint, self._config.model_dump(mode="json"))
            self._write_marker(marker)
            (self._folder / "checkpoints").mkdir(exist_ok=True)
            others = [path for path in fetched.glob("*") if path.name != "checkpoints"]
            for path in (*others, *checkpoints):
                target = self._folder / path.relative_to(fetched)
                is_left_by_a_false_start = target.name == METRICS
                if is_left_by_a_false_start or not target.exists():
                    path.replace(target)

    def _remote_marker(self) -> Marker | None:
        """Look at the repository anew. `None` means that it holds no run of this name."""
        self._repository.refresh(must_be_private=self._config.backup.private)
        files = self._repository.files()
        if MARKER in files:
            with self._scratch() as aside:
                return _read_marker(self._repository.download(MARKER, Path(aside)))
        if taken := [name for name in files if _LATEST_SAVE.match(name) or _KEPT_MODEL.match(name)]:
            raise UserError(
                f"it would replace files that no backup wrote: {some_of(taken, 3)}. "
                "Change repo_id or log_dir"
            )
        return None

    def _check_replaceable(self, remote: Marker, step: int) -> None:
        local = self._marker()
        instead = (
            f"To continue the backup's run instead, move {self._folder} away, and launch again"
        )
        if remote.run != local.run:
            raise UserError(f"it holds another run of this name. Change repo_id. {instead}")
        is_going_back = self._config.resume_from and self._sent_step is None
        if remote.step > step and not (is_going_back or local.went_back):
            raise UserError(
                f"it is at step {remote.step}, ahead of this folder's {step}. To replace it, add "
                f"--set resume_from=step_{step}. {instead}"
            )

    def _marker(self) -> Marker:
        if not (self._folder / MARKER).exists():
            self._write_marker(Marker(run=secrets.token_hex(8)))
        return _read_marker(self._folder / MARKER)

    def _write_marker(self, marker: Marker) -> None:
        write_text(self._folder / MARKER, marker.model_dump_json())

    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix=".backup.", suffix=PARTIAL, dir=self._folder)


def _read_marker(path: Path) -> Marker:
    """The first markers have no `format_version`, and are of version 1."""
    try:
        values = json.loads(path.read_bytes())
        if values.get("format_version", 1) > FORMAT_VERSION:
            raise NewerFormatError(f"a later release wrote its {MARKER}. Update voxloop")
        return Marker.model_validate(values)
    except (ValueError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged. Restore it, or change repo_id") from None
