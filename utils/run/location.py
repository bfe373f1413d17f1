"""Which folder a launch belongs to, also after the run or its corpus was moved."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from utils.checkpoint_format import TrainingState, checkpoint_folders, newest_state
from utils.console import logger
from utils.errors import UserError, some_of
from utils.names import LIST_SUFFIXES, corpus_name, hub_address
from utils.run.settings import RunSettings
from utils.run.user_files import CONFIG, LOG, USED_CONFIG
from utils.settings import DEMO

_RUNS = Path("runs")


def choose_folder(
    config: RunSettings, config_path: Path, overridden: Collection[str]
) -> tuple[Path, Path | None]:
    """The run folder, and the `log_dir` to remember: None if the folder is named by default."""
    is_a_runs_config = config_path.name in (CONFIG, USED_CONFIG) and "log_dir" not in overridden
    if is_a_runs_config and (state := newest_state(config_path.parent)):
        folder = _folder_of_config(config, config_path, state)
        return folder, folder if state.config["log_dir"] else None
    if config.log_dir:
        return config.log_dir, config.log_dir
    return _default_folder(config, config_path), None


class OpenFolder:
    """A run folder that may be renamed while the run holds its log open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._log_status = os.stat(path / LOG)
        self._status = os.stat(path)

    @property
    def has_moved(self) -> bool:
        return not _is_file_of(self._status, self._path)

    def find(self) -> Path | None:
        """Where the folder is now, unless it was deleted or went to another disk."""
        if not self.has_moved:
            return self._path
        files = (Path(file.path) for file in psutil.Process().open_files())
        return next((path.parent for path in files if _is_file_of(self._log_status, path)), None)

    def require_in_place(self) -> None:
        """Stop before a write would begin a second folder under the old name."""
        if not self.has_moved:
            return
        if found := self.find():
            raise UserError(
                f"The run folder {self._path} was moved to {found}, so training stopped. "
                f"To continue, add --set log_dir={found}"
            )
        raise UserError(
            f"The run folder {self._path} is gone, so training stopped. If you moved it, set "
            "log_dir to its new place to continue."
        )


def _is_file_of(status: os.stat_result, path: Path) -> bool:
    try:
        return os.path.samestat(status, os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def _folder_of_config(config: RunSettings, config_path: Path, state: TrainingState) -> Path:
    """A run's own config.yml continues that run, wherever it lies by now."""
    here = config_path.parent
    if config.log_dir is None:
        return here
    if config.log_dir.resolve() == here.resolve():
        return config.log_dir
    written = state.folder or state.config["log_dir"]
    is_as_written = config.log_dir == Path(written) if written else config.log_dir.parent == _RUNS
    if not is_as_written:
        raise UserError(
            f"{config_path} belongs to the run in {here}, but its log_dir is {config.log_dir}. Add "
            f"--set log_dir={here} to continue that run, or --set log_dir={config.log_dir}"
        )
    logger.info(f"This run was moved or copied from {config.log_dir}, and continues in {here}.")
    return here


def _default_folder(config: RunSettings, config_path: Path) -> Path:
    """`runs/<recipe>-<corpus>`, or the recipe's run that began under another name of the corpus."""
    corpora = "+".join(corpus_name(corpus) for corpus in config.train_data)
    folder = _RUNS / _safe(f"{config_path.stem}-{corpora}")
    if checkpoint_folders(folder) or config.resume_from:
        return folder
    others = sorted(_RUNS.glob(f"{_safe(config_path.stem)}-*"))
    earlier = [other for other in others if _trained_on_these_corpora(other, config)]
    if len(earlier) > 1:
        raise UserError(
            f"Several runs may have trained on this corpus: {some_of(map(str, earlier))}. Set "
            f"log_dir to the one to continue, or to {folder} for a new run."
        )
    if earlier:
        logger.info(
            f"{earlier[0]} seems to have trained on this corpus under another name, and "
            f"continues. For a new run, add --set log_dir={folder}"
        )
    return earlier[0] if earlier else folder


def _safe(name: str) -> str:
    return re.sub(r"[^\w+.-]", "_", name)[:100]


def _trained_on_these_corpora(folder: Path, config: RunSettings) -> bool:
    """A first guess, from the files' names. Their sound is checked once the corpus is read."""
    try:
        state = newest_state(folder)
    except UserError:  # a later release's run is no reason to refuse this one
        return False
    if state is None or state.config["log_dir"]:
        return False
    before = [Path(corpus) for corpus in state.config["train_data"]]
    if list(map(Path.resolve, before)) == list(map(Path.resolve, config.train_data)):
        return True
    if all(corpus.exists() or str(corpus) == DEMO or hub_address(corpus) for corpus in before):
        return False
    trained = [
        stem for path in folder.glob("train_data/**/manifest.jsonl") for stem in _stems(path)
    ]
    present = {name for corpus in config.train_data for name in _names_in(corpus)}
    return bool(trained) and 2 * sum(stem in present for stem in trained) >= len(trained)


def _stems(manifest: Path) -> Iterator[str]:
    for line in manifest.read_bytes().splitlines():
        with suppress(ValueError, KeyError):
            yield Path(json.loads(line)["audio"]).stem


def _names_in(corpus: Path) -> Iterator[str]:
    """The stems of a folder's files, or of all that a list may name as a file."""
    if corpus.is_file() and corpus.suffix.lower() in LIST_SUFFIXES:
        cells = re.split(r'[|,;\t"\r\n]', corpus.read_text(encoding="utf-8", errors="replace"))
        yield from (name for cell in cells for name in (cell, Path(cell).stem))
    for _, _, names in os.walk(corpus):
        yield from (Path(name).stem for name in names)
    yield corpus.stem
