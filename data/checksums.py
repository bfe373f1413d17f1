"""Tells whether a cached file or flat folder still holds what was written.

After a power cut, a file may have its full size and hold zeros.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from utils.files import write_pieces


def mark_whole(path: Path) -> None:
    """Writes the checksum beside `path`, unless the cache has been deleted meanwhile."""
    with suppress(FileNotFoundError):
        write_pieces(_checksum_file(path), [_checksum(path)])


def is_whole(path: Path) -> bool:
    try:
        return _checksum_file(path).read_bytes() == _checksum(path).encode()
    except OSError:
        return False


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.checksum")


def _checksum(path: Path) -> str:
    checksum = hashlib.sha256()
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        with file.open("rb") as content:
            checksum.update(hashlib.file_digest(content, "sha256").digest())
    return checksum.hexdigest()
