"""Writes a model's repository to a folder, or uploads it."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from inference.formats.export_files import COMMAND
from inference.publishing.card import README
from inference.publishing.repository import Publication, gather_repository, is_exported_file
from inference.publishing.upload import Upload
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import CARD, WEIGHTS
from utils.names import hub_address
from utils.outputs import OutputFolder
from utils.pretrained import Pretrained
from utils.run.user_files import has_our_log


def publish(stored: Pretrained, publication: Publication, out: Path, may_be_public: bool) -> None:
    """`out` is a folder, or `hf://owner/name`."""
    address = hub_address(out)
    with TemporaryDirectory() as scratch:
        gathered = Path(scratch)
        if address:
            upload = Upload(address, may_be_public)
            gather_repository(stored, publication, out.name, upload.repo_id, gathered)
            upload.send(gathered)
        else:
            outputs = _outputs_in(out)
            gather_repository(stored, publication, out.resolve().name, None, gathered)
            _copy(gathered, outputs)
    if publication.licence is None:
        logger.info(
            "Its card states no licence. Give one with --licence; a base model's applies too."
        )


def _outputs_in(folder: Path) -> OutputFolder:
    if has_our_log(folder):
        raise UserError(f"-o {folder} is a run folder. Choose a new folder.")
    outputs = OutputFolder(folder, COMMAND)
    outputs.refuse_replacing([CARD, WEIGHTS, README])
    return outputs


def _copy(gathered: Path, outputs: OutputFolder) -> None:
    files = sorted(gathered.iterdir())
    names = [file.name for file in files]
    outputs.refuse_replacing(names)
    for file in files:
        with outputs.writing(file.name, durable=True) as aside:
            shutil.copyfile(file, aside)
    for file in outputs.folder.iterdir():
        is_stale = is_exported_file(file.name) and file.name not in names
        if is_stale and not outputs.belongs_to_user(file.name):
            file.unlink()  # of an earlier export, and perhaps of another voice
    logger.info(f"Wrote {outputs.folder}. Its {README} shows how to run it.")
