"""Finds the audio file that a line names, however its path is spelled."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from data.rows import UnusableClipError
from utils.names import AUDIO_FOLDERS

# Best first. The last ones cannot be decoded, but finding them gives a better message.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".wave", ".aiff", ".aif", ".w64", ".caf", ".sph", ".au"),
    *(".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".mp4", ".webm"),
)


_File = tuple[tuple[str, ...], str]  # its folders below the root, and its name


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def folded(name: str) -> str:
    """A name without the differences that file systems ignore: letter case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder below `root` with its files, sorted, through links, and without hidden ones."""
    seen = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in files if not name.startswith("."))


class AudioFiles:
    """The audio in and below the folder of a list."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, reference: str, speaker: str = "") -> Path:
        path = _portable(reference)
        if found := self._at(path, self.root):
            return found
        matches = self._matches(path, speaker)
        if len(matches) > 1:
            raise UnusableClipError(
                f"ambiguous audio: {reference!r} could be {matches[0]} or {matches[1]}; "
                "write its folder in the list"
            )
        if found := matches[0] if matches else self._from_above(path):
            return found
        raise UnusableClipError(f"missing audio: nothing matches {reference!r} in {self.root}")

    def has(self, reference: str) -> bool:
        path = _portable(reference)
        return bool(self._at(path, self.root) or self._from_above(path) or self._matches(path, ""))

    def unlisted(self, listed: set[str]) -> list[str]:
        """Files whose stems are not among `listed`, if the folder had to be searched anyway."""
        searched = self.__dict__.get("_by_stem", {})
        known = {_key(stem) for stem in listed}
        return [files[0][1] for stem, files in searched.items() if stem not in known]

    def _at(self, path: str, base: Path) -> Path | None:
        """The file at exactly this path. A bare id is left to the search, which ranks folders."""
        if is_audio(path):
            names = [path]
        else:
            names = [path + suffix for suffix in AUDIO_SUFFIXES] if "/" in path else []
        found = (name for name in names if os.path.isfile(os.path.join(base, name)))
        return next((Path(os.path.abspath(base / name)) for name in found), None)

    def _from_above(self, path: str) -> Path | None:
        """Lists often lie a folder or two below the one that their paths start from."""
        bases = [*self.root.parents[:2], Path.cwd()] if "/" in path else []
        return next((found for base in bases if (found := self._at(path, base))), None)

    def _matches(self, path: str, speaker: str) -> list[Path]:
        *folders, name = path.split("/")
        wanted = _own_folders(folders)
        # The corpus may have moved, but `ann/1.wav` must never stand in for a missing `bob/1.wav`.
        files = [
            (parts, file)
            for parts, file in self._by_stem.get(_key(_stem(name)), [])
            if all(a == b for a, b in zip(wanted[::-1], _own_folders(parts)[::-1], strict=False))
        ]
        if len(files) > 1:
            files = _preferred(files, wanted, name, speaker)
        return [Path(self.root, *parts, file) for parts, file in files]

    @cached_property
    def _by_stem(self) -> dict[str, list[_File]]:
        index = defaultdict(list)
        for folder, names in walk(self.root):
            parts = folder.relative_to(self.root).parts
            for name in filter(is_audio, names):
                index[_key(_stem(name))].append((parts, name))
        return index


def _preferred(files: list[_File], folders: list[str], name: str, speaker: str) -> list[_File]:
    """The files that fit best. Of one recording in several formats, only the best format."""

    def misfit(file: _File) -> tuple[int, ...]:
        parts, own_name = file
        return (
            folded(_stem(own_name)) != folded(_stem(name)),
            _stem(own_name) != _stem(name),
            _own_folders(parts) != folders,
            folded(speaker) not in map(folded, parts),
            _folder_rank(parts),
            folded(own_name) != folded(name),
        )

    least = min(map(misfit, files))
    files = [file for file in files if misfit(file) == least]
    if len({(parts, _stem(own_name)) for parts, own_name in files}) > 1:
        return files
    return [min(files, key=lambda file: AUDIO_SUFFIXES.index(os.path.splitext(file[1])[1].lower()))]


def _stem(name: str) -> str:
    return os.path.splitext(name)[0] if is_audio(name) else name


def _portable(reference: str) -> str:
    path = reference.strip().strip('"').replace("\\", "/")
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    return os.path.expanduser(re.sub(r"(?<=.)/+", "/", path).replace("\0", ""))


def _key(stem: str) -> str:
    """Spreadsheets drop the zeros before a number, so `7` also finds `0007.wav`."""
    return stem.lstrip("0") if stem.isdigit() else folded(stem.strip())


def _own_folders(parts: tuple[str, ...] | list[str]) -> list[str]:
    return [name for part in parts if (name := folded(part)) not in (*AUDIO_FOLDERS, ".", "..")]


def _folder_rank(parts: tuple[str, ...]) -> int:
    top = folded(parts[0]) if parts else ""
    return AUDIO_FOLDERS.index(top) if top in AUDIO_FOLDERS else len(AUDIO_FOLDERS)
