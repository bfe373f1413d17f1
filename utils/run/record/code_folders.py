"""A run's `code/step_N/`: the code that trained from step N on. No model or backup holds it."""

import json
import zipfile
import zlib
from pathlib import Path

from utils.checkpoint_format import checkpoint_folders, step_of
from utils.console import logger
from utils.errors import NewerFormatError, UserError, some_of
from utils.files import read_versioned_json, remove, written_aside
from utils.run.record.code import Code, code_diffs, file_diffs
from utils.run.record.originals import git_commit, original_packages
from utils.run.user_files import CODE, set_aside

FORMAT_VERSION = 1
ABOUT, ARCHIVE, DIFF = "code.json", "code.zip", "packages.diff"
_SCRIPT_IN_ARCHIVE = "__script__"  # no module has this path, whatever the script is called


def keep_code(run_folder: Path, code: Code, step: int) -> None:
    """Notes the code that trains from `step` on, and says so if other code trained until then."""
    folder = run_folder / CODE / f"step_{step}"
    if later := [path for path in checkpoint_folders(run_folder, CODE) if step_of(path) > step]:
        set_aside(run_folder, later, f"The run goes on from step {step}")
    if folder.exists():  # of a launch that saved no step
        if _is_untouched(folder):
            remove(folder)
        else:
            set_aside(run_folder, [folder], "It was edited, and this launch's code replaces it")
    earlier_folders = checkpoint_folders(run_folder, CODE)
    earlier = read_code(earlier_folders[-1]) if earlier_folders else None
    changes = _changes(earlier, code) if earlier else []
    if changes:
        logger.warning(
            f"This run continues under changed code: {some_of(changes)}. The code until step "
            f"{step} is in {earlier_folders[-1]}, and the new in {folder}."
        )
    if changes or earlier is None:
        _write(folder, code)


def read_code(folder: Path) -> Code | None:
    """None, with a warning, for a damaged record, which is no reason to stop a run or a score."""
    try:
        about = read_versioned_json(folder / ABOUT, FORMAT_VERSION)
        with zipfile.ZipFile(folder / ARCHIVE) as archive:
            files = {name: archive.read(name).decode() for name in archive.namelist()}
        return Code(about["script"], files.pop(_SCRIPT_IN_ARCHIVE), files, about["versions"])
    except NewerFormatError:
        raise
    except (UserError, OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        logger.warning(f"The record of the code in {folder} cannot be read: {error}")
        return None


def _changes(earlier: Code, code: Code) -> list[str]:
    versions = [
        f"{name} {earlier.versions.get(name)} to {version}"
        for name, version in code.versions.items()
        if earlier.versions.get(name) != version
    ]
    return [*code_diffs(earlier, code), *versions]


def _write(folder: Path, code: Code) -> None:
    originals = original_packages(code.packages)
    about = {
        "format_version": FORMAT_VERSION,
        "script": code.script_name,
        "versions": code.versions,
        "commit": git_commit(),
        "diff_against": originals and originals.title,
    }
    with written_aside(folder) as aside:
        aside.mkdir()
        (aside / ABOUT).write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
        if code.script:
            (aside / code.script_name).write_text(code.script, encoding="utf-8", newline="\n")
        if originals and (diffs := file_diffs(originals.files, code.packages)):
            (aside / DIFF).write_text("".join(diffs.values()), encoding="utf-8", newline="\n")
        # Whole files, so that any two runs can be compared, with or without git.
        with zipfile.ZipFile(
            aside / ARCHIVE, "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for name, text in {_SCRIPT_IN_ARCHIVE: code.script, **code.modules}.items():
                archive.writestr(name, text)


def _is_untouched(folder: Path) -> bool:
    code = read_code(folder)
    if code is None:
        return False
    script = folder / code.script_name
    is_script_edited = script.is_file() and script.read_bytes() != code.script.encode()
    additions = {path.name for path in folder.iterdir()} - {ABOUT, ARCHIVE, DIFF, script.name}
    return not (is_script_edited or additions)
