"""One run's folder in a Hugging Face repository, which may hold much else."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo

from utils.errors import UserError

_TIMEOUT_SECONDS = 30


class BackupRepository:
    """Files are named from the run's folder, as in `model/config.json`."""

    def __init__(self, repo_id: str, run_name: str) -> None:
        self.address = f"hf://{repo_id}/{run_name}"
        self._repo = repo_id
        self._prefix = f"{run_name}/"
        self._api = HfApi()
        self._info = ModelInfo(id=repo_id)  # as of the last `refresh`

    def create(self, private: bool) -> None:
        """Make the repository if there is none, and fail unless the token may write to it."""
        self._api.create_repo(self._repo, private=private, exist_ok=True)
        # This is the first request of every commit. For a small file, it stores nothing.
        trial = CommitOperationAdd(f"{self._prefix}trial.txt", b"trial")
        self._api.preupload_lfs_files(self._repo, [trial])

    def refresh(self, must_be_private: bool) -> None:
        self._info = self._listing()
        if must_be_private and not self._info.private:
            raise UserError("it is public. Make it private, or set backup.private to false")

    def files(self) -> dict[str, str | None]:
        """The run's files. Each large one, which counts towards the storage, has its SHA-256."""
        return {
            file.rfilename.removeprefix(self._prefix): file.lfs.sha256 if file.lfs else None
            for file in self._info.siblings or []
            if file.rfilename.startswith(self._prefix)
        }

    def folders_with(self, name: str) -> list[str]:
        """The folders of the whole repository that hold a file of this name."""
        paths = (file.rfilename.rpartition("/") for file in self._info.siblings or [])
        return [folder for folder, _, file_name in paths if file_name == name]

    def download(self, name: str, folder: Path) -> Path:
        """Download a file to `folder/<run's name>/<name>`."""
        file = self._api.hf_hub_download(
            self._repo, self._prefix + name, revision=self._info.sha, local_dir=folder
        )
        return Path(file)

    def commit(self, added: Mapping[str, Path], deleted: Iterable[str], message: str) -> None:
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(self._prefix + name, path) for name, path in added.items()),
            *(CommitOperationDelete(self._prefix + name) for name in deleted),
        ]
        self._api.create_commit(self._repo, operations, commit_message=message)

    def free(self, hashes: set[str]) -> None:
        """Delete these large files for good, but none that a branch, tag or pull request holds.

        A commit only hides a file, which still counts towards the account's storage.
        """
        refs = self._api.list_repo_refs(self._repo, include_pull_requests=True)
        heads = {
            ref.target_commit for ref in refs.branches + refs.tags + (refs.pull_requests or [])
        }
        files = (file for head in heads for file in self._listing(head).siblings or [])
        unused = hashes - {file.lfs.sha256 for file in files if file.lfs}
        stored = self._api.list_lfs_files(self._repo)
        freed = [
            file
            for file in stored
            if file.file_oid in unused and file.filename.startswith(self._prefix)
        ]
        # Rewriting would change the ids of commits, which people may have pinned for other files.
        self._api.permanently_delete_lfs_files(self._repo, freed, rewrite_history=False)

    def _listing(self, commit: str | None = None) -> ModelInfo:
        return self._api.model_info(
            self._repo, revision=commit, files_metadata=True, timeout=_TIMEOUT_SECONDS
        )
