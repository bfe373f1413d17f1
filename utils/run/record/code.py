"""The code that a launch runs, and the lines in which two such codes differ."""

import ast
import difflib
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

TOOLKIT = Path(__file__).resolve().parents[3]
PACKAGES = ("data", "inference", "models", "training", "utils")

Files = Mapping[str, str]  # each text by its path from the script's or the toolkit's folder


class Code(NamedTuple):
    script_name: str
    script: str
    modules: Files  # the packages' files, and the user's that the script imports
    versions: Mapping[str, str | None] = {}

    @property
    def packages(self) -> Files:
        return {
            name: text for name, text in self.modules.items() if name.partition("/")[0] in PACKAGES
        }


def running_code(script: Path) -> Code:
    """Call it as a launch begins, since people go on to edit the files for their next one."""
    text = source_of(script) if script.is_file() else ""  # a notebook's cell has no file
    return Code(script.name, text, package_files() | _imported_neighbours(text, script.parent))


def package_files(toolkit: Path = TOOLKIT) -> dict[str, str]:
    files = (file for package in PACKAGES for file in (toolkit / package).rglob("[!.]*.py"))
    return {
        file.relative_to(toolkit).as_posix(): source_of(file)
        for file in sorted(files)
        if _is_readable(file)
    }


def code_diffs(old: Code, new: Code) -> dict[str, str]:
    """The diff of each file that differs. The scripts are compared whatever their names."""
    diffs = file_diffs(old.modules, new.modules)
    if old.script == new.script:
        return diffs
    script_diff = _diff(old.script, new.script, old.script_name, new.script_name)
    return {new.script_name: script_diff} | diffs


def file_diffs(old: Files, new: Files) -> dict[str, str]:
    """Each in the form that `git apply` and `patch -p1` take."""
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return {name: _diff(old.get(name), new.get(name), name, name) for name in names}


def _diff(old: str | None, new: str | None, old_name: str, new_name: str) -> str:
    lines = difflib.unified_diff(
        _lines_of(old),
        _lines_of(new),
        "/dev/null" if old is None else f"a/{old_name}",
        "/dev/null" if new is None else f"b/{new_name}",
    )
    no_line_end = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + no_line_end for line in lines)


def _lines_of(text: str | None) -> list[str]:
    """Unlike `splitlines`, this does not divide at the line separators within a string."""
    return io.StringIO(text or "", newline="\n").readlines()


def source_of(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace")


def _is_readable(file: Path) -> bool:
    """Unlike a link that leads nowhere, which does no harm while nothing imports it."""
    return os.path.isfile(file) and os.access(file, os.R_OK)


def _imported_neighbours(script: str, folder: Path) -> dict[str, str]:
    """The modules and packages beside a script that it imports, also through each other."""
    found: dict[str, str] = {}
    unread = [script]
    while unread:
        for name in set(_imported_names(unread.pop())) - set(PACKAGES):
            for file in [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/[!.]*.py")]:
                path = file.relative_to(folder).as_posix()
                if path not in found and _is_readable(file):
                    found[path] = source_of(file)
                    unread.append(found[path])
    return found


def _imported_names(source: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # in a package's file that nothing imports
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
