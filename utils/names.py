"""What a user calls a corpus or a model."""

import os
from pathlib import Path

# Where corpora keep their audio, in the order in which to look.
AUDIO_FOLDERS = ("wavs", "wav", "", "raw", "clips", "audio", "audios", "flac", "data")
LIST_SUFFIXES = (".csv", ".tsv", ".psv", ".list", ".lst", ".txt", ".jsonl", ".json")
_STOCK_NAMES = {
    *AUDIO_FOLDERS,
    *("metadata", "manifest", "esd", "list", "filelists", "etc", "txt", "txt.done"),
    *("train", "val", "valid", "validation", "validated", "dev", "test"),
}


def hub_address(corpus: Path) -> str | None:
    """The `hf://` address that a corpus stands for. A path keeps only one of its slashes."""
    return "hf://" + "/".join(corpus.parts[1:]) if corpus.parts[:1] == ("hf:",) else None


def is_stock_name(name: str) -> bool:
    """Whether any corpus might have a file or a folder of this name."""
    return name.lower() in _STOCK_NAMES


def corpus_name(corpus: Path) -> str:
    """The last name in the path that is particular to this corpus, unlike `wavs` or `train`."""
    path = Path(os.path.abspath(corpus))
    # A corpus that is only in a backup must get the name that it had.
    has_list_suffix = path.suffix.lower() in (*LIST_SUFFIXES, ".parquet")
    is_list = path.is_file() or (has_list_suffix and not path.exists())
    names = [path.stem if is_list else path.name, *reversed(path.parent.parts[1:])]
    return next((name for name in names if not is_stock_name(name)), names[0] or "corpus")


def model_name(source: str) -> str:
    """A model's last name, which stays the same when a model from the hub is kept in a folder."""
    return Path(source).name
