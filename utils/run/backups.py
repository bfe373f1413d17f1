"""Keeps a copy of a run in a Hugging Face repository, and brings it to a new machine.

Nothing here ends a run: a failure is a warning, and the next save tries again.
"""

import json
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import disable_progress_bars

from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import UserError, some_of
from utils.files import PARTIAL, remove, write_text
from utils.run.corpus_archives import CORPUS, archive_name, pack, unpack
from utils.run.settings import RunSettings
from utils.settings import DEMO

# Its random `run` id tells this run from another of its name. The hub's copy adds the `step`.
MARKER = "backup.json"
CORPUS_KEYS = ("train_data", "val_data")
_TIMEOUT = 30
_LOG_IN = " Run `hf auth login` with a token that may write."


def missing_corpora(config: RunSettings, key: str) -> list[Path]:
    """The corpora of `train_data` or `val_data` that are not on this machine."""
    corpora = getattr(config, key) or []
    return [corpus for corpus in corpora if str(corpus) != DEMO and not corpus.exists()]


class Backup:
    """The repository holds each run under its folder's name. Use it on the main process alone."""

    def __init__(self, folder: Path, config: RunSettings) -> None:
        assert config.repo_id
        self._folder = folder
        self._config = config
        self._repo = config.repo_id
        self._name = folder.resolve().name
        self._address = f"hf://{self._repo}/{self._name}"
        self._how_to_continue = (
            f"To continue the backup's run instead, move {folder} away, and launch again."
        )
        self._api = HfApi()
        self._lock = threading.Lock()
        self._waiting: tuple[Path, int] | None = None  # a staged copy of the run, and its step
        self._worker: threading.Thread | None = None
        self._sent: set[tuple[str, int]] = set()  # each file's name and modification time
        self._goes_back = config.resume_from is not None
        disable_progress_bars()

    def fetch(self) -> None:
        """Download the run if the folder has no checkpoint, and any corpus that is not here."""
        lacks_run = not checkpoint_folders(self._folder)
        lacking = [
            key
            for key in CORPUS_KEYS
            if missing_corpora(self._config, key) and not (self._folder / CORPUS / key).exists()
        ]
        if not (lacks_run or lacking):
            return
        anew = f" Training starts anew. {self._how_to_continue}" if lacks_run else ""
        with self._warning("Cannot look for a backup in", anew), self._scratch() as aside:
            try:
                info = self._api.model_info(self._repo, timeout=_TIMEOUT)
            except RepositoryNotFoundError:
                if not get_token():  # a private repository looks absent to strangers
                    raise UserError("you are not logged in. Run `hf auth login`") from None
                logger.info(f"There is no backup yet, or no access to it: {self._address}")
                return
            files = self._files(info)
            if MARKER not in files:
                names = (file.rfilename for file in info.siblings or [])
                runs = [name.split("/")[0] for name in names if name.endswith(f"/{MARKER}")]
                logger.info(f"{self._address} is new. Runs there: {some_of(runs) or 'none'}")
                return
            logger.info(f"Fetching the backup {self._address}")
            for key in lacking:
                for name in (name for name in files if name.startswith(f"{CORPUS}/{key}-")):
                    unpack(self._download(name, info, aside), self._folder / CORPUS / key)
            if lacks_run:
                for name in files:
                    if not name.startswith((f"{CORPUS}/", "models/")):
                        self._download(name, info, aside)
                self._move_in(Path(aside, self._name))

    def offer(self) -> None:
        """Have the newest checkpoint and the models sent, in place of any that still wait."""
        with self._warning("Cannot back up to"):
            checkpoint = checkpoint_folders(self._folder)[-1]
            staged = self._folder / f".backup.{secrets.token_hex(4)}{PARTIAL}"
            models = checkpoint_folders(self._folder, "models")
            for folder in (checkpoint, self._folder / "model", self._folder / "best", *models):
                if folder.exists():
                    target = staged / folder.relative_to(self._folder)
                    shutil.copytree(folder, target, copy_function=_link)
            for name in ("config.yml", "metrics.jsonl"):
                if (self._folder / name).exists():
                    shutil.copy(self._folder / name, staged)
            with self._lock:
                stale = self._waiting
                self._waiting = staged, step_of(checkpoint)
                if self._worker is None:
                    self._worker = threading.Thread(target=self._work, daemon=True)
                    self._worker.start()
            if stale:
                remove(stale[0])

    def finish(self) -> None:
        if worker := self._worker:
            logger.info(f"Finishing the backup to {self._address}. Ctrl-C skips it.")
            worker.join()

    def _work(self) -> None:
        while True:
            with self._lock:
                waiting, self._waiting = self._waiting, None
                if waiting is None:
                    self._worker = None
                    return
            with self._warning("Cannot back up to"):
                try:
                    self._send(*waiting)
                finally:
                    remove(waiting[0])

    def _send(self, staged: Path, step: int) -> None:
        """Send it all in one commit, so that the repository never holds half a checkpoint."""
        private = self._config.backup.private
        self._api.create_repo(self._repo, private=private, exist_ok=True)
        info = self._api.model_info(self._repo, timeout=_TIMEOUT)
        if private and not info.private:
            raise UserError("it is public. Make it private, or set backup.private to false")
        remote_files = self._files(info)
        marker = {"run": self._run_id(), "step": step}
        if MARKER in remote_files:
            with self._scratch() as aside:
                remote_marker = json.loads(self._download(MARKER, info, aside).read_bytes())
            if remote_marker["run"] != marker["run"]:
                raise UserError(
                    f"it holds another run of this name. Change repo_id. {self._how_to_continue}"
                )
            if remote_marker["step"] > step and not self._goes_back:
                raise UserError(
                    f"it is at step {remote_marker['step']}, ahead of this folder's {step}. "
                    + self._how_to_continue
                )
        (staged / MARKER).write_text(json.dumps(marker), encoding="utf-8")

        stale = [name for name in remote_files if name.startswith("checkpoints/")]
        for key in CORPUS_KEYS if self._config.backup.corpus else ():
            manifest = self._folder / key / "manifest.jsonl"
            if getattr(self._config, key) and (name := archive_name(manifest)) not in remote_files:
                pack(manifest, staged / name)
                stale += [name for name in remote_files if name.startswith(f"{CORPUS}/{key}-")]
        paths = filter(Path.is_file, staged.rglob("*"))
        files = {path.relative_to(staged).as_posix(): path for path in paths}
        stamps = {(name, path.stat().st_mtime_ns) for name, path in files.items()}
        changed = (name for name, _ in stamps - self._sent)
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(f"{self._name}/{name}", files[name]) for name in changed),
            *(CommitOperationDelete(f"{self._name}/{name}") for name in stale if name not in files),
        ]
        self._api.create_commit(self._repo, operations, commit_message=f"{self._name}: step {step}")
        self._sent = stamps
        self._goes_back = False
        logger.info(f"Backed up step {step} to {self._address}")

    def _run_id(self) -> str:
        marker = self._folder / MARKER
        if not marker.exists():
            write_text(marker, json.dumps({"run": secrets.token_hex(8)}))
        return str(json.loads(marker.read_bytes())["run"])

    def _files(self, info: ModelInfo) -> list[str]:
        prefix = f"{self._name}/"
        names = (file.rfilename for file in info.siblings or [])
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def _download(self, name: str, info: ModelInfo, folder: str) -> Path:
        place = f"{self._name}/{name}"
        file = self._api.hf_hub_download(self._repo, place, revision=info.sha, local_dir=folder)
        return Path(file)

    def _move_in(self, fetched: Path) -> None:
        """The checkpoint comes last, so that a kill before that leads to fetching again."""
        (self._folder / "checkpoints").mkdir(exist_ok=True)
        others = [path for path in fetched.iterdir() if path.name != "checkpoints"]
        for path in (*others, *checkpoint_folders(fetched)):
            target = self._folder / path.relative_to(fetched)
            if not target.is_dir():
                path.replace(target)

    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix=".backup.", suffix=PARTIAL, dir=self._folder)

    @contextmanager
    def _warning(self, what: str, then: str = " The next save tries again.") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the network, the hub or the disk can raise
            reason = str(error).strip().partition("\n")[0][:300].rstrip(".") or repr(error)
            status = getattr(getattr(error, "response", None), "status_code", None)
            remedy = _LOG_IN if status in (401, 403) else ""
            logger.warning(f"{what} {self._address}: {reason}.{remedy}{then}")


def _link(source: str, target: str) -> None:
    """A link keeps a file that training replaces or prunes meanwhile, and costs no time."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
