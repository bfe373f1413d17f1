"""Tells which layout a file or a folder has, and reads it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from data.layouts.audio_files import AudioFiles, audio_stem, folded, format_rank, is_audio, walk
from data.layouts.cells import find_separator
from data.layouts.cues import CUE_SUFFIXES, is_label_file
from data.layouts.fields import numbered_lines
from data.layouts.lists import read_list
from data.layouts.manifests import read_manifest
from data.layouts.sidecars import has_sidecars, is_document, is_vctk, read_sidecars, read_vctk
from data.layouts.timed_text import cue_files, read_timed_text
from data.layouts.toolkits import read_festvox, read_kaldi
from data.rows import Rejection, Row
from utils.errors import UserError, some_of
from utils.names import LIST_SUFFIXES
from utils.settings import DatasetSettings

# Best first: a list that people edit comes before a manifest that was made from it.
_LIST_NAMES = (
    *("metadata.csv", "metadata.tsv", "metadata.txt", "metadata.jsonl", "esd.list"),
    *("validated.tsv", "manifest.jsonl", "manifest.json", "txt.done.data"),
)
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_CUT = (
    "To cut recordings into clips: python prepare_data.py {} --out DIR, with --script TEXT_FILE if "
    "you have the text that is read, and otherwise with --transcribe"
)


def read_corpus(
    corpus: Path, settings: DatasetSettings, needs_text: bool = True
) -> list[Row | Rejection]:
    """Every clip that a folder or a list names, in its order, as a row or as a rejection.

    Without `needs_text`, bare audio is a corpus too. Its clips are rejected for lack of text.
    """
    path = Path(os.path.abspath(corpus))
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"The corpus {corpus} does not exist (looked from {Path.cwd()}).") from None
    except OSError as error:  # such as a link that leads back to itself
        raise UserError(f"Cannot read the corpus {corpus}: {error.strerror}.") from None
    if path.is_dir():
        rows = _read_folder(path, settings, needs_text)
    elif is_audio(path.name) and not needs_text:
        rows = read_sidecars(path.parent, [(path.parent, [path.name])], settings, needs_text)
    elif is_audio(path.name) or path.suffix.lower() in CUE_SUFFIXES or is_label_file(path):
        rows = _read_one_recording(path, settings)
    else:
        rows = _read_file(path, settings, needs_text)
    if not rows:
        raise UserError(f"There are no clips in {corpus}. docs/data.md shows the layouts.")
    return rows


def holds_a_corpus(folder: Path) -> bool:
    """Whether the folder has transcripts in any layout, which a new list there would hide."""
    try:
        rows = read_corpus(folder, DatasetSettings())
    except UserError:  # it is absent, or holds bare recordings at most
        return False
    return any(isinstance(row, Row) for row in rows)


def _read_one_recording(path: Path, settings: DatasetSettings) -> list[Row | Rejection]:
    """`path` is a recording or its timed text, and the other lies beside it."""
    folder = path.parent
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    recordings = sorted(filter(is_audio, names), key=format_rank)
    if is_audio(path.name):
        labels = [file for file in [path.with_suffix(".txt")] if is_label_file(file)]
        if files := labels or cue_files(folder, names).get(path.stem):
            return read_timed_text(path, files, "", settings)
        raise UserError(f"{path} has no subtitles or labels beside it.\n{_CUT.format(path)}")
    stems = folded(audio_stem(path.stem)), folded(Path(path.stem).stem)
    named = [name for stem in stems for name in recordings if folded(audio_stem(name)) == stem]
    if not (named or len(recordings) == 1):
        raise UserError(f"{path} has no recording of its name beside it, such as {path.stem}.mp4.")
    return read_timed_text(folder / (named or recordings)[0], [path], "", settings)


def _read_file(path: Path, settings: DatasetSettings, needs_text: bool) -> list[Row | Rejection]:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        raise UserError(f"{path} is not a text file. Save it as CSV (UTF-8), and give that.")
    if path.name in ("wav.scp", "text", "segments") and _is_kaldi(path.parent):
        return read_kaldi(path.parent, settings)
    if suffix == ".data":
        return read_festvox(path, settings)
    if suffix in (".jsonl", ".json", ".ndjson"):
        return read_manifest(path, settings)
    lines = list(numbered_lines(path, settings))
    return read_list(path, lines, AudioFiles(path.parent), settings, needs_text)


def _is_kaldi(folder: Path) -> bool:
    return (folder / "wav.scp").is_file() and (folder / "text").is_file()


def _read_known(
    folder: Path, names: list[str], settings: DatasetSettings, needs_text: bool
) -> list[Row | Rejection] | None:
    """The folder's clips, if a file in it says what its layout is."""
    by_lower_case = {name.lower(): name for name in names}
    if _is_kaldi(folder):
        return read_kaldi(folder, settings)
    if listed := next((name for name in _LIST_NAMES if name in by_lower_case), None):
        return _read_file(folder / by_lower_case[listed], settings, needs_text)
    if (folder / "etc" / "txt.done.data").is_file():
        return read_festvox(folder / "etc" / "txt.done.data", settings)
    return read_vctk(folder, settings) if is_vctk(folder) else None


def _read_folder(root: Path, settings: DatasetSettings, needs_text: bool) -> list[Row | Rejection]:
    """Corpora in sub-folders combine, and audio outside all of them needs transcripts beside it."""
    rows: list[Row | Rejection] = []
    corpora: list[Path] = []
    unreadable: dict[Path, UserError] = {}
    loose: list[tuple[Path, list[str]]] = []
    for folder, names in walk(root):
        if corpora and folder.is_relative_to(corpora[-1]):
            continue
        known = _read_known(folder, names, settings, needs_text)
        if known is None and not has_sidecars(folder, names):
            known = _read_lone_list(folder, names, settings, needs_text, unreadable)
        if known is not None and folder == root:
            return known
        if known is not None:
            rows += known
            corpora.append(folder)
        elif any(map(is_audio, names)):
            loose.append((folder, names))

    for folder, names in loose:
        for place in (*reversed(folder.parents), folder):
            if place in unreadable and not has_sidecars(folder, names):
                raise unreadable[place]
    if needs_text and loose and not rows and not any(has_sidecars(*folder) for folder in loose):
        workbooks = [path.name for path in root.iterdir() if path.suffix.lower() in _WORKBOOKS]
        remedy = f"Save {workbooks[0]} as CSV (UTF-8)." if workbooks else _CUT.format(root)
        raise UserError(f"{root} has audio, but no list of it and no .txt beside it.\n{remedy}")
    used = {row.audio for row in rows if isinstance(row, Row)}
    loose = [
        (folder, [name for name in names if folder / name not in used]) for folder, names in loose
    ]
    return rows + read_sidecars(root, loose, settings, needs_text)


def _read_lone_list(
    folder: Path,
    names: list[str],
    settings: DatasetSettings,
    needs_text: bool,
    unreadable: dict[Path, UserError],
) -> list[Row | Rejection] | None:
    """The clips of a list with an unusual file name, if the folder has exactly one such list.

    A file that cannot be read may be that list, or only a note; its error joins `unreadable`.
    """
    files = AudioFiles(folder)

    def reader(path: Path) -> Callable[[], list[Row | Rejection]] | None:
        """A function that returns the file's rows, or None if the file is no list."""
        if path.suffix.lower() in (".jsonl", ".json"):
            rows = read_manifest(path, settings)
            return rows.copy if any(isinstance(row, Row) for row in rows) else None
        lines = list(numbered_lines(path, settings))
        is_list = find_separator(lines, files.has, share=1 / 3)  # notes may mention a clip or two
        return partial(read_list, path, lines, files, settings, needs_text) if is_list else None

    lists = {}
    for name in names:
        if name.lower().endswith(LIST_SUFFIXES) and not is_document(name):
            try:
                if read := reader(folder / name):
                    lists[name] = read
            except UserError as error:
                unreadable.setdefault(folder, error)
    if len(lists) > 1:
        raise UserError(f"{folder} has several lists: {some_of(lists)}. Give the one to use.")
    return next((read() for read in lists.values()), None)
