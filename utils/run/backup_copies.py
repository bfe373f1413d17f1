"""The copy of a run that a backup sends, which holds no home path, and its way back."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from utils.checkpoint_format import STATE, checkpoint_folders
from utils.files import write_text
from utils.model_folder import ADAPTER, CARD, read_tensors, read_texts
from utils.private_paths import values_with_home_of, values_without_home, without_home
from utils.run.user_files import CONFIG, METRICS


def stage(run: Path, checkpoint: Path, staged: Path) -> None:
    """Copy what a backup holds to `staged`, quickly, so that training can go on."""
    for folder in (checkpoint, run / "model", run / "best", *checkpoint_folders(run, "models")):
        if folder.exists():
            shutil.copytree(folder, staged / folder.relative_to(run), copy_function=_link)
    for name in (CONFIG, METRICS):
        if (run / name).exists():
            shutil.copy(run / name, staged)


def remove_home_paths(staged: Path) -> None:
    """Files are replaced and never edited, since they may be links to the run's."""
    if (staged / CONFIG).exists():
        write_text(staged / CONFIG, without_home((staged / CONFIG).read_text(encoding="utf-8")))
    for path in (*staged.rglob(STATE), *staged.rglob(CARD)):
        if shareable := _json_without_home(path.read_text(encoding="utf-8")):
            write_text(path, shareable)
    for path in list(staged.rglob(ADAPTER)):  # earlier releases stored the base's whole path
        if shareable := _json_without_home(read_texts(path)[CARD]):
            tensors = read_tensors(path)
            path.unlink()
            save_file(tensors, path, metadata={CARD: shareable})


def restore_home_paths(checkpoint: Path, config: dict[str, Any]) -> None:
    """Spell a fetched checkpoint's paths as `config` does, or they would count as changed."""
    state = json.loads((checkpoint / STATE).read_bytes())
    state["config"] = values_with_home_of(config, state["config"])
    write_text(checkpoint / STATE, json.dumps(state))


def _json_without_home(text: str) -> str | None:
    """`None` if the text needs no change."""
    values = json.loads(text)
    shareable = values_without_home(values)
    return None if shareable == values else json.dumps(shareable, indent=2)


def _link(source: str, target: str) -> None:
    """A link keeps a file that training replaces or prunes meanwhile, and costs no time."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
