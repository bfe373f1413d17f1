"""The versions of voxloop and of what it runs on."""

import importlib.metadata
import platform
from functools import cache
from pathlib import Path

VERSION = Path(__file__).with_name("version.txt").read_text(encoding="ascii").strip()


@cache
def installed_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def versions_with(espeak_version: str) -> dict[str, str | None]:
    """Those that can change what a model learns or says. Only `data` can ask espeak-ng for its."""
    return {
        "voxloop": VERSION,
        "python": platform.python_version(),
        "torch": installed_version("torch"),
        "accelerate": installed_version("accelerate"),
        "espeak-ng": espeak_version.removeprefix("espeak-ng "),
    }
