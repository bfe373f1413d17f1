"""A run's clips and their manifest in one file, since the hub limits the files in a folder."""

import hashlib
import io
import json
import os
import tarfile
from pathlib import Path
from typing import Any

from utils.files import written_aside

CORPUS = "corpus"  # the folder of the archives in a backup, and of their content in a run
MANIFEST = "manifest.jsonl"


def archive_name(manifest: Path) -> str:
    """A name that changes with the clips and their texts, but not with where they lie."""
    listing, files = _portable(manifest)
    sizes = json.dumps([file.stat().st_size for file in files.values()]).encode()
    return f"{CORPUS}/{manifest.parent.name}-{hashlib.sha256(listing + sizes).hexdigest()[:12]}.tar"


def pack(manifest: Path, archive: Path) -> None:
    listing, files = _portable(manifest)
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w", dereference=True) as tar:
        entry = tarfile.TarInfo(MANIFEST)
        entry.size = len(listing)
        tar.addfile(entry, io.BytesIO(listing))
        for name, file in files.items():
            tar.add(file, name)


def unpack(archive: Path, folder: Path) -> None:
    with written_aside(folder, durable=False) as aside, tarfile.open(archive) as tar:
        tar.extractall(aside, filter="data")


def _portable(manifest: Path) -> tuple[bytes, dict[str, Path]]:
    """The manifest with relative paths, and the audio file that each path stands for."""
    with manifest.open(encoding="utf-8") as lines:
        records: list[dict[str, Any]] = list(map(json.loads, lines))
    shared = os.path.commonpath([os.path.dirname(record["audio"]) for record in records])
    files = {}
    for record in records:
        audio = Path(record["audio"])
        record["audio"] = f"audio/{audio.relative_to(shared).as_posix()}"
        files[record["audio"]] = audio
    return "".join(json.dumps(record) + "\n" for record in records).encode(), files
