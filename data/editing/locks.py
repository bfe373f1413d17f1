"""Makes the servers that edit one corpus take turns."""

import os
from pathlib import Path

import filelock

from data.cache import cache_root, digest


def lock_of(path: Path) -> filelock.BaseFileLock:
    """The lock on a file that is read and then replaced. It leaves nothing in the corpus."""
    return filelock.FileLock(cache_root() / "locks" / digest(os.path.realpath(path)))
