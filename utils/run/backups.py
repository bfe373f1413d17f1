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

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import disable_progress_bars

from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import UserError, some_of
from utils.files import PARTIAL, remove, write_text
from utils.run.corpus_archives import CORPUS, archive_name, pack, unpack
from utils.run.settings import RunSettings

# Holds a random `run`, which tells this run from another of its name, and in the hub its `step`.
MARKER = "backup.json"
_CORPORA = ("train_data", "val_data")
_TIMEOUT = 30


class Backup:
    """The repository holds each run under its folder's name. Use it on the main process alone."""

    def __init__(self, folder: Path, config: RunSettings) -> None:
        assert config.repo_id
        self._folder, self._config, self._repo = folder, config, config.repo_id
        self._name = folder.resolve().name
        self._address = f"hf://{self._repo}/{self._name}"
        self._way_back = (
            f"To continue the backup's run instead, move {folder} away, and launch again."
        )
        self._api, self._lock = HfApi(), threading.Lock()
        self._waiting: tuple[Path, int] | None = None
        self._worker: threading.Thread | None = None
        self._sent: set[tuple[str, int]] = set()
        self._goes_back = config.resume_from is not None
        disable_progress_bars()

    def fetch(self) -> None:
        """Download the run if the folder has no checkpoint, and any corpus that is not here."""
        lacks_run = not checkpoint_folders(self._folder)
        lacking = [
            key
            for key in _CORPORA
            if any(
                str(own) != "demo" and not own.exists() for own in getattr(self._config, key) or []
            )
            and not (self._folder / CORPUS / key).exists()
        ]
        if not (lacks_run or lacking):
            return
        anew = f" Training starts anew. {self._way_back}" if lacks_run else ""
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
                names = (own.rfilename for own in info.siblings or [])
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
                self._move_in(aside / self._name)

    def offer(self) -> None:
        """Have the newest checkpoint and the models sent, in place of any that still wait."""
        with self._warning("Cannot back up to"):
            checkpoint, staged = checkpoint_folders(self._folder)[-1], self._aside()
            models = checkpoint_folders(self._folder, "models")
            for folder in (checkpoint, self._folder / "model", self._folder / "best", *models):
                if folder.exists():
                    target = staged / folder.relative_to(self._folder)
                    shutil.copytree(folder, target, copy_function=_link)
            for name in ("config.yml", "metrics.jsonl"):
                if (self._folder / name).exists():
                    shutil.copy(self._folder / name, staged)
            with self._lock:
                stale, self._waiting = self._waiting, (staged, step_of(checkpoint))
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
        """One commit, so that the repository never holds half a checkpoint, or none."""
        private = self._config.backup.private
        self._api.create_repo(self._repo, private=private, exist_ok=True)
        info = self._api.model_info(self._repo, timeout=_TIMEOUT)
        if private and not info.private:
            raise UserError("it is public. Make it private, or set backup.private to false")
        there, marker = self._files(info), {"run": self._run_id(), "step": step}
        if MARKER in there:
            with self._scratch() as aside:
                theirs = json.loads(self._download(MARKER, info, aside).read_bytes())
            if theirs["run"] != marker["run"]:
                raise UserError(
                    f"it holds another run of this name. Change repo_id. {self._way_back}"
                )
            if theirs["step"] > step and not self._goes_back:
                raise UserError(
                    f"it is at step {theirs['step']}, ahead of this folder's {step}. "
                    + self._way_back
                )
        (staged / MARKER).write_text(json.dumps(marker), encoding="utf-8")

        stale = [name for name in there if name.startswith("checkpoints/")]
        for key in _CORPORA if self._config.backup.corpus else ():
            manifest = self._folder / key / "manifest.jsonl"
            if getattr(self._config, key) and (name := archive_name(manifest)) not in there:
                pack(manifest, staged / name)
                stale += [name for name in there if name.startswith(f"{CORPUS}/{key}-")]
        files = {p.relative_to(staged).as_posix(): p for p in staged.rglob("*") if p.is_file()}
        stamps = {(name, path.stat().st_mtime_ns) for name, path in files.items()}
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(f"{self._name}/{n}", files[n]) for n, _ in stamps - self._sent),
            *(CommitOperationDelete(f"{self._name}/{n}") for n in stale if n not in files),
        ]
        self._api.create_commit(self._repo, operations, commit_message=f"{self._name}: step {step}")
        self._sent, self._goes_back = stamps, False
        logger.info(f"Backed up step {step} to {self._address}")

    def _run_id(self) -> str:
        marker = self._folder / MARKER
        if not marker.exists():
            write_text(marker, json.dumps({"run": secrets.token_hex(8)}))
        return str(json.loads(marker.read_bytes())["run"])

    def _files(self, info: ModelInfo) -> list[str]:
        names, prefix = (file.rfilename for file in info.siblings or []), f"{self._name}/"
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def _download(self, name: str, info: ModelInfo, folder: Path) -> Path:
        place = f"{self._name}/{name}"
        return Path(
            self._api.hf_hub_download(self._repo, place, revision=info.sha, local_dir=folder)
        )

    def _move_in(self, fetched: Path) -> None:
        """The checkpoint comes last, so that a kill before that leads to fetching again."""
        (self._folder / "checkpoints").mkdir(exist_ok=True)
        others = [path for path in fetched.iterdir() if path.name != "checkpoints"]
        for path in (*others, *checkpoint_folders(fetched)):
            target = self._folder / path.relative_to(fetched)
            if not target.is_dir():
                path.replace(target)

    def _aside(self) -> Path:
        return self._folder / f".backup.{secrets.token_hex(4)}{PARTIAL}"

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        aside = self._aside()
        try:
            yield aside
        finally:
            remove(aside)

    @contextmanager
    def _warning(self, what: str, then: str = " The next save tries again.") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the network, the hub or the disk can raise
            reason = str(error).strip().partition("\n")[0][:300].rstrip(".") or repr(error)
            status = getattr(getattr(error, "response", None), "status_code", None)
            remedy = " Run `hf auth login` with a token that may write." * (status in (401, 403))
            logger.warning(f"{what} {self._address}: {reason}.{remedy}{then}")


def _link(source: str, target: str) -> None:
    """A link keeps a file that training replaces or prunes meanwhile, and costs no time."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
