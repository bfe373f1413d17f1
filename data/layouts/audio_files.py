"""Finds the audio file that a line names, however its path is spelled."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from data.rows import UnusableClipError
from utils.names import AUDIO_FOLDERS

# Best first: lossless audio, compressed audio, and then videos.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".wave", ".aiff", ".aif", ".aifc", ".w64", ".caf", ".sph", ".au", ".wv"),
    *(".ape", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".m4b", ".aac", ".wma", ".mka", ".weba"),
    *(".ac3", ".eac3", ".mp2", ".spx", ".3ga", ".amr", ".awb", ".mp4", ".webm", ".mkv", ".mov"),
    *(".m4v", ".3gp", ".3gpp", ".3g2", ".avi", ".ogv", ".wmv", ".flv", ".mpg", ".mpeg", ".mts"),
    *(".m2ts", ".ts"),
)

_LIST_FOLDERS = ("filelists", "lists", "manifests", "metadata")
_FROM_A_ROOT = re.compile(r"/|[A-Za-z]:/")
_REPEATED_SLASHES = re.compile(r"(?<=.)//+")

_File = tuple[tuple[str, ...], str]  # its folders below the root, and its name


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def audio_stem(name: str) -> str:
    """The name without its audio suffix. Any other dot is part of the name."""
    return name.rpartition(".")[0] if is_audio(name) else name


def format_rank(name: str) -> int:
    return AUDIO_SUFFIXES.index(os.path.splitext(name)[1].lower())


def folded(name: str) -> str:
    """A name without the differences that file systems ignore: letter case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder below `root` with its sorted files. Follows links; skips hidden ones and runs."""
    # A link to a folder above would bring in whatever lies beside the corpus.
    seen = set(map(str, Path(os.path.realpath(root)).parents))
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_run = "train.log" in files and os.path.exists(f"{folder}/train_data/report.html")
        if real in seen or is_run:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in files if not name.startswith("."))


class AudioFiles:
    """Finds the audio files in and below the folder of a list."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder_paths: dict[tuple[str, ...], Path] = {}
        self.found_elsewhere: set[Path] = set()  # in a folder that the line did not mention
        # A name that every folder has takes long to rank, and many lines may give it.
        self._search = lru_cache(maxsize=4096)(self._search_folders)

    def find(self, reference: str, speaker: str = "") -> Path:
        matches, elsewhere = self._search(_portable(reference), speaker)
        if len(matches) > 1:
            raise UnusableClipError(
                f"ambiguous audio: {reference!r} could be {matches[0]} or {matches[1]}; "
                "write its folder in the list"
            )
        if not matches:
            raise UnusableClipError(f"missing audio: nothing matches {reference!r} in {self.root}")
        if elsewhere:
            self.found_elsewhere.add(matches[0])
        return matches[0]

    def has(self, reference: str) -> bool:
        return bool(self._search(_portable(reference), "")[0])

    def unlisted(self, listed: set[str]) -> list[str]:
        """Files whose stems are not among `listed`, if the folder had to be searched anyway."""
        searched = self.__dict__.get("_by_stem", {})
        known = {_search_key(stem) for stem in listed}
        return [files[0][1] for stem, files in searched.items() if stem not in known]

    def _search_folders(self, path: str, speaker: str) -> tuple[list[Path], bool]:
        """The best matches, and whether they lie in other folders than the line says."""
        *folders, name = path.split("/")
        wanted = _distinctive_folders(tuple(folders))
        # Lists often lie a folder or two below the one that their paths start from.
        bases = [self.root, *self.root.parents[:2], Path.cwd()] if folders else [self.root]
        # A path such as `wavs/1.wav` fits any corpus, so this one is searched before those above.
        first, later = (bases, []) if wanted else (bases[:1], bases[1:])
        if found := _first_at(path, first):
            return [found], False
        named = self._namesakes(_search_key(audio_stem(name)), wanted, speaker)
        files = [file for file in named if _distinctive_folders(file[0]) == wanted]
        if not files:
            if found := _first_at(path, later):
                return [found], False
            # The corpus may have moved. But if the folder is there, the file is simply missing.
            if wanted and any(os.path.isdir(base / os.path.dirname(path)) for base in bases):
                return [], False
            files = [file for file in named if self._may_stand_for(file[0], wanted, speaker)]
        if not files and _FROM_A_ROOT.match(path) and not self._by_stem:
            return self._search_beside(folders, name, speaker)
        if len(files) > 1:
            files = _preferred(files, name, speaker)
        expected = {*wanted, folded(speaker)}
        elsewhere = any(set(_distinctive_folders(parts)) - expected for parts, _ in files)
        return [self._folder_paths[parts] / file for parts, file in files], elsewhere

    def _search_beside(
        self, folders: list[str], name: str, speaker: str
    ) -> tuple[list[Path], bool]:
        """For another machine's path, in a list whose folder has no audio but lies beside it."""
        tails = ("/".join([*folders[-count:], name]) for count in (3, 2, 1))
        found = next(filter(None, (_first_at(tail, [self.root.parent]) for tail in tails)), None)
        if found is None and self.root.name.lower() in _LIST_FOLDERS:
            return self._above._search("/".join([*folders, name]), speaker)
        return [found] if found else [], False

    @cached_property
    def _above(self) -> "AudioFiles":
        return AudioFiles(self.root.parent)

    def _namesakes(self, stem: str, wanted: tuple[str, ...], speaker: str) -> list[_File]:
        """The files of this stem that could be meant. Each of many speakers may have a `1.wav`."""
        files = self._by_stem.get(stem, [])
        if len(files) < 2 or not (wanted or folded(speaker) in self._folders):
            return files
        folder = wanted[-1] if wanted else folded(speaker)
        by_folder = self._by_stem_and_folder
        return by_folder.get((stem, ""), []) + by_folder.get((stem, folder), [])

    def _may_stand_for(self, parts: tuple[str, ...], wanted: tuple[str, ...], speaker: str) -> bool:
        """`ann/1.wav` is never `bob/1.wav`, nor the `1` of a speaker who has a folder."""
        folders = _distinctive_folders(parts)
        if folders and folded(speaker) in self._folders and folded(speaker) not in folders:
            return False
        shared = min(len(wanted), len(folders))
        return wanted[::-1][:shared] == folders[::-1][:shared]

    @cached_property
    def _folders(self) -> set[str]:
        places = {parts for files in self._by_stem.values() for parts, _ in files}
        return {folder for parts in places for folder in _distinctive_folders(parts)}

    @cached_property
    def _by_stem_and_folder(self) -> dict[tuple[str, str], list[_File]]:
        """Each file under each of its distinctive folders, or under "" if it has none."""
        index = defaultdict(list)
        for stem, files in self._by_stem.items():
            for file in files:
                for folder in set(_distinctive_folders(file[0])) or {""}:
                    index[stem, folder].append(file)
        return index

    @cached_property
    def _by_stem(self) -> dict[str, list[_File]]:
        index = defaultdict(list)
        for folder, names in walk(self.root):
            parts = folder.relative_to(self.root).parts
            self._folder_paths[parts] = folder
            for name in filter(is_audio, names):
                index[_search_key(audio_stem(name))].append((parts, name))
        return index


def _first_at(path: str, bases: list[Path]) -> Path | None:
    """The first file at exactly this path. A bare id is left to the search, which ranks folders."""
    if not is_audio(path) and "/" not in path:
        return None
    names = [path] if is_audio(path) else [path + suffix for suffix in AUDIO_SUFFIXES]
    candidates = (os.path.join(base, name) for base in bases for name in names)
    return next((Path(os.path.abspath(file)) for file in candidates if os.path.isfile(file)), None)


def _preferred(files: list[_File], name: str, speaker: str) -> list[_File]:
    """The files that fit best. Of one recording in several formats, only the best format."""

    def misfit(file: _File) -> tuple[int, ...]:
        parts, file_name = file
        return (
            folded(audio_stem(file_name)) != folded(audio_stem(name)),
            audio_stem(file_name) != audio_stem(name),
            folded(speaker) not in map(folded, parts),
            _folder_rank(parts),
            folded(file_name) != folded(name),
        )

    least = min(map(misfit, files))
    files = [file for file in files if misfit(file) == least]
    if len({(parts, audio_stem(file_name)) for parts, file_name in files}) > 1:
        return files
    return [min(files, key=lambda file: format_rank(file[1]))]


def _portable(reference: str) -> str:
    path = reference.strip().strip('"').replace("\\", "/")
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    return os.path.expanduser(_REPEATED_SLASHES.sub("/", path).replace("\0", ""))


def _search_key(stem: str) -> str:
    """Spreadsheets drop the zeros before a number, so `7` also finds `0007.wav`."""
    return stem.lstrip("0") if stem.isdigit() else folded(stem.strip())


@lru_cache(maxsize=4096)
def _distinctive_folders(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Leaves out folders such as `wavs`, which any corpus may have."""
    return tuple(name for name in map(folded, parts) if name not in (*AUDIO_FOLDERS, ".", ".."))


def _folder_rank(parts: tuple[str, ...]) -> int:
    top = folded(parts[0]) if parts else ""
    return AUDIO_FOLDERS.index(top) if top in AUDIO_FOLDERS else len(AUDIO_FOLDERS)
