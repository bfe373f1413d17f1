"""What a user calls a corpus."""

import os
from pathlib import Path

# Where corpora keep their audio, in the order in which to look.
AUDIO_FOLDERS = ("wavs", "wav", "", "raw", "clips", "audio", "audios", "flac", "data")
_STOCK_NAMES = {
    *AUDIO_FOLDERS,
    *("metadata", "manifest", "esd", "list", "filelists", "etc", "txt", "txt.done"),
    *("train", "val", "valid", "validation", "validated", "dev", "test"),
}


def is_stock_name(name: str) -> bool:
    """Whether any corpus might have a file or a folder of this name."""
    return name.lower() in _STOCK_NAMES


def corpus_name(corpus: Path) -> str:
    """The last name in the path that is the corpus's own."""
    path = Path(os.path.abspath(corpus))
    names = [path.stem if path.is_file() else path.name, *reversed(path.parent.parts[1:])]
    return next((name for name in names if not is_stock_name(name)), names[0] or "corpus")
