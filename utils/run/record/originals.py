"""Finds voxloop's packages as they were before the user edited them."""

import importlib.util
import subprocess
from pathlib import Path
from typing import NamedTuple

from utils.run.record.code import PACKAGES, TOOLKIT, Files, package_files


class Originals(NamedTuple):
    title: str
    files: Files


def original_packages(current: Files) -> Originals | None:
    """Those of the installed voxloop for a copy from `voxloop init`, and else those in git."""
    is_checkout = (TOOLKIT / "launcher.py").exists()
    installed = None if is_checkout else _installed_toolkit()
    if installed:
        return Originals("the installed voxloop", package_files(installed))
    return _in_git(current)


def git_commit() -> str | None:
    """With `-dirty` if files have changed since."""
    described = _git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    return described and described.strip()


def _installed_toolkit() -> Path | None:
    spec = importlib.util.find_spec("voxloop")
    toolkit = Path(spec.origin).with_name("toolkit") if spec and spec.origin else None
    return toolkit if toolkit and toolkit.is_dir() else None


def _in_git(current: Files) -> Originals | None:
    """An edit that was committed still counts, if the commit that it set out from is known."""
    commit = (_git("merge-base", "HEAD", "origin/HEAD") or _git("rev-parse", "HEAD") or "").strip()
    listing = commit and _git("ls-tree", "-r", "-z", "--name-only", commit, *PACKAGES)
    if not listing:
        return None
    changed = (_git("diff", "--name-only", "-z", "--no-renames", "--relative", commit) or "").split(
        "\0"
    )
    files = {}
    for name in listing.split("\0"):
        if name in current and name not in changed:
            files[name] = current[name]
        elif name.endswith(".py"):
            files[name] = _git("show", f"{commit}:./{name}") or ""
    return Originals(f"commit {commit}", files)


def _git(*arguments: str) -> str | None:
    """None without git, outside a repository, and after any other failure."""
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=TOOLKIT, capture_output=True, check=True, encoding="utf-8"
        )
    except (OSError, UnicodeDecodeError, subprocess.CalledProcessError):
        return None
    return result.stdout
