"""Keeps a command from replacing its inputs, or any file that the user made or edited."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from utils.errors import UserError, some_of
from utils.files import stream_text, write_pieces, written_aside

# Characters that a path gives a meaning, or that Windows forbids in a name.
_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]|^\.')
# File systems allow 255 bytes. The rest is left for a digest and a suffix.
_MAX_STEM_BYTES = 200


def refuse_replacing_inputs(option: str, output: Path, inputs: Iterable[Path | str | None]) -> None:
    """Stops if `output` is one of the `inputs`, also through a link or in another letter case."""
    if not os.path.exists(output):
        return
    for source in inputs:
        if source is not None and os.path.exists(source) and os.path.samefile(output, source):
            raise UserError(f"{option} {output} would replace the input {source}. Choose another.")


def safe_stem(name: str) -> str:
    """A file's stem for a user's name, such as a clip's id, that cannot lead out of a folder.

    An ordinary name is kept. Any other gets a digest, so that no two names share a stem.
    """
    encoded = _UNSAFE_CHARACTERS.sub("_", name).encode()
    stem = encoded[:_MAX_STEM_BYTES].decode(errors="ignore")
    if name and stem == name:
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{stem}-{digest[:8]}"


class OutputFolder:
    """A folder in which a command chooses the files' names, and where users keep files too.

    A hidden ledger holds a digest of each file that the command wrote. A file may be replaced or
    removed only while it still has that digest.
    """

    def __init__(self, folder: Path, command: str) -> None:
        self.folder = folder
        self._command = command
        self._ledger = folder / f".written-by-{Path(command).stem}.jsonl"
        self._digests = _read_ledger(self._ledger)
        self._written_now: dict[str, str] = {}

    def wrote(self, name: str) -> bool:
        """Whether the command ever wrote a file of this name, which may be edited by now."""
        return name in self._digests

    def has_just_written(self, name: str) -> bool:
        return name in self._written_now

    def belongs_to_user(self, name: str) -> bool:
        """Whether there is a file of this name that the user made or edited."""
        path = self.folder / name
        if not os.path.lexists(path):
            return False
        is_plain_file = path.is_file() and not path.is_symlink()
        return not (is_plain_file and self.wrote(name) and _digest(path) in self._digests[name])

    def refuse_replacing(self, names: Iterable[str]) -> None:
        """Stops if any of these files is the user's. Call it before the work begins."""
        if taken := [name for name in names if self.belongs_to_user(name)]:
            raise UserError(
                f"{self.folder} holds files that {self._command} did not write, or that were "
                f"edited since: {some_of(taken)}. Move them away, or choose another folder."
            )

    @contextmanager
    def writing(self, name: str, durable: bool = False) -> Iterator[Path]:
        """Gives a path at which to write, and moves the file to `name` on success."""
        with written_aside(self.folder / name, durable) as aside:
            yield aside
            self.refuse_replacing([name])
            digest = _digest(aside)
            # Noted before the move, so that a kill never leaves a file that seems to be the user's.
            with self._ledger.open("a", encoding="utf-8") as ledger:
                ledger.write("\n" + _ledger_line(name, digest))
            self._digests.setdefault(name, set()).add(digest)
        self._written_now[name] = digest

    def write_text(self, name: str, pieces: Iterable[str]) -> None:
        """Waits for the disk, since a file that a power cut has spoilt would look edited."""
        with self.writing(name, durable=True) as aside:
            stream_text(aside, pieces)

    def remove_stale(self) -> list[str]:
        """Removes what only earlier commands wrote. Edited files stay, and are returned."""
        entries = list(self._written_now.items())
        edited = []
        for name in sorted(self._digests.keys() - self._written_now.keys()):
            if self.belongs_to_user(name):
                edited.append(name)
                entries += [(name, digest) for digest in sorted(self._digests[name])]
            else:
                (self.folder / name).unlink(missing_ok=True)
        if self._digests:
            write_pieces(self._ledger, (_ledger_line(*entry) for entry in entries))
        return edited


def _ledger_line(name: str, digest: str) -> str:
    return json.dumps({"name": name, "sha256": digest}) + "\n"


def _read_ledger(path: Path) -> dict[str, set[str]]:
    """Each name's digests. A file whose line a crash tore simply counts as the user's."""
    digests: dict[str, set[str]] = {}
    for line in path.read_bytes().splitlines() if os.path.isfile(path) else []:
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            if Path(entry["name"]).name == entry["name"]:  # a folder may come from someone else
                digests.setdefault(entry["name"], set()).add(entry["sha256"])
    return digests


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
