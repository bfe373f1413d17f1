"""A run's clips and their manifest in one file, since the hub limits the files in a folder."""

import shutil
import tarfile
from pathlib import Path
from typing import Protocol

from utils.errors import UserError
from utils.files import written_aside

CORPUS = "corpus"  # the folder of the archives in a backup, and of their content in a run
MANIFEST = "manifest.jsonl"


class Packable(Protocol):
    """Clips that can become an archive. Packing decodes audio, so `data` has the class."""

    def digest(self) -> str: ...
    def pack(self, archive: Path) -> None: ...


def unpack(archive: Path, folder: Path) -> None:
    """Copy out the content of plain files, so that no link, owner or mode comes with them."""
    with written_aside(folder, durable=False) as aside, tarfile.open(archive) as tar:
        for member in tar:
            target = (aside / member.name).resolve()
            content = tar.extractfile(member) if member.isfile() else None
            if content is None or not target.is_relative_to(aside.resolve()):
                raise UserError(
                    f"{archive.name} holds '{member.name}', which is no plain file inside the "
                    "corpus. Copy the corpus to this machine instead"
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
