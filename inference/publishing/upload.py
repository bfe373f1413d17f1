"""Sends a model's files to a repository of the hub, in one commit, and replaces nobody's work."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelInfo
from huggingface_hub.errors import RepositoryNotFoundError

from inference.formats.hub import parse_address
from inference.publishing.card import README, is_unedited_card
from inference.publishing.repository import is_exported_file
from utils.console import logger
from utils.errors import UserError, some_of
from utils.hub_errors import explained

# The hub's website begins a repository with a card that holds only its licence.
_BARE_CARD = re.compile(r"\s*(---\s+license:[^\n]*\s+---)?\s*")
_TIMEOUT_SECONDS = 30


class Upload:
    """Building it looks at the repository, so that a refusal comes before the slow work."""

    def __init__(self, address: str, may_be_public: bool) -> None:
        place = parse_address(address)
        if place.type != "model" or place.path_in_repo or place.revision or "/" not in place.id:
            raise UserError(f"-o {address}: name a whole model repository, as hf://owner/name.")
        self.repo_id = place.id
        self._address = address
        self._may_be_public = may_be_public
        self._api = HfApi()
        with self._naming_failures(), suppress(RepositoryNotFoundError):
            self._replaceable_files(self._listing())

    def send(self, folder: Path) -> None:
        files = {path.name: path for path in sorted(folder.iterdir())}
        with self._naming_failures():
            self._api.create_repo(self.repo_id, private=not self._may_be_public, exist_ok=True)
            listing = self._listing()
            stale = [name for name in self._replaceable_files(listing) if name not in files]
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                *(CommitOperationAdd(name, path) for name, path in files.items()),
                *map(CommitOperationDelete, stale),
            ]
            self._api.create_commit(
                self.repo_id, operations, commit_message="Add the model", parent_commit=listing.sha
            )
        logger.info(
            f"Uploaded {self._address}, which is {'private' if listing.private else 'public'}."
        )
        if self._may_be_public and listing.private:
            logger.warning("It was private, and may hold more. Make it public in its settings.")

    def _listing(self) -> ModelInfo:
        return self._api.model_info(self.repo_id, timeout=_TIMEOUT_SECONDS)

    def _replaceable_files(self, listing: ModelInfo) -> list[str]:
        """The files of an earlier export. Refuses a repository that this one must not go to."""
        if not (listing.private or self._may_be_public):
            raise UserError("it is public. Add --public if everyone may have this model")
        names = [file.rfilename for file in listing.siblings or []]
        taken = [name for name in names if is_exported_file(name)]
        card = self._card_text(listing) if README in names else ""
        if is_unedited_card(card) or (not taken and _BARE_CARD.fullmatch(card)):
            return taken
        found = some_of([README, *taken] if card else taken)
        raise UserError(
            f"it would replace files that export.py did not write, or whose card was edited since: "
            f"{found}. Choose another name, or export to a folder and upload what you want of it"
        )

    def _card_text(self, listing: ModelInfo) -> str:
        with TemporaryDirectory() as scratch:
            file = self._api.hf_hub_download(
                self.repo_id, README, revision=listing.sha, local_dir=scratch
            )
            return Path(file).read_text(encoding="utf-8", errors="replace")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the network, the hub or the disk can raise
            raise UserError(f"Cannot upload to {self._address}: {explained(error)}.") from None
