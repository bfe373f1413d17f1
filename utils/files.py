"""Reading text that people wrote, and writing files so that a crash never leaves half of one."""

import codecs
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import charset_normalizer
from safetensors import SafetensorError
from soundfile import LibsndfileError

from utils.errors import NewerFormatError, UserError

PARTIAL = ".partial"
# libsndfile writes the end of such a file as it closes it, and ignores a failure to do so.
_COMPRESSED_AUDIO = (".flac", ".ogg")

_MAX_ASIDE_LETTERS = 56  # of four bytes at most, so that the name stays within 255
_MAX_JSON_DEPTH = 50
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_COMMON_ENCODINGS = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "big5", "cp949"]


def read_text(path: Path, encoding: str | None = None, setting: str | None = None) -> str:
    """The file's text, with `\\n` for every line end.

    `encoding` is for files that are not UTF-8 and have no byte-order mark. Legacy encodings cannot
    be told apart with certainty, so the error offers a guess for the key `setting` to confirm.
    """
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return decoded_text(raw, path, encoding, setting)


def decoded_text(
    raw: bytes, path: Path | str, encoding: str | None = None, setting: str | None = None
) -> str:
    """`read_text` for bytes that have been read already. `path` names them in errors."""
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)), None)
    is_utf8 = raw.decode(errors="ignore").encode() == raw and 20 * raw.count(b"\0") < len(raw)
    chosen = marked or (None if is_utf8 and not raw.isascii() else encoding) or "utf-8"
    try:
        text = raw.decode(chosen)
        if "\0" not in text:  # valid in UTF-8, but the sign of UTF-16 or of no text at all
            return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        line = text.count("\n", 0, text.index("\0")) + 1
        if is_utf8:
            raise UserError(f"{path}, line {line} has a NUL character. Remove it.")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
    remedy = "Save it as UTF-8"
    if setting:
        candidates = [*_COMMON_ENCODINGS, "utf_16_le", "utf_16_be"]
        guess = charset_normalizer.from_bytes(raw, cp_isolation=candidates).best()
        remedy += f", or name its encoding in {setting}"
        remedy += f" (it looks like {guess.encoding})" if guess else ""
    raise UserError(f"{path}, line {line}: this is not {chosen} text. {remedy}.")


def read_json(path: Path, text: str | None = None) -> dict[str, Any]:
    """The JSON object in a file. `text` is the object, where it is only a part of the file."""
    too_deep = UserError(f"{path} is nested more than {_MAX_JSON_DEPTH} deep, so it is damaged.")
    try:
        content = json.loads(read_text(path) if text is None else text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except ValueError:
        raise UserError(f"{path} has a number of thousands of digits, so it is damaged.") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold one JSON object, in braces.")
    if _depth(content) > _MAX_JSON_DEPTH:  # whatever walks it next would run out of stack
        raise too_deep
    return content


def _depth(content: dict[str, Any]) -> int:
    depth = 0
    level: list[Any] = [content]
    while level:
        depth += 1
        items = chain.from_iterable(
            nest.values() if isinstance(nest, dict) else nest for nest in level
        )
        level = [item for item in items if isinstance(item, dict | list)]
    return depth


def read_versioned_json(path: Path, newest: int, text: str | None = None) -> dict[str, Any]:
    """`read_json` for a file of ours, which is refused if its format is newer than this code."""
    content = read_json(path, text)
    if not isinstance(content.get("format_version"), int):
        raise UserError(f"{path} has no format_version, so voxloop did not write it.")
    if content["format_version"] > newest:
        raise NewerFormatError(
            f"{path} has format version {content['format_version']}, and this voxloop reads up to "
            f"{newest}. Update voxloop."
        )
    return content


@contextmanager
def written_aside(target: Path, durable: bool = True) -> Iterator[Path]:
    """Give a path at which to write a file or a flat folder, and move it to `target` on success.

    A folder that exists already has its files replaced one by one. `durable` waits for the disk, so
    that a power cut cannot leave the name without the content.
    """
    aside = target.with_name(f".{target.name[:_MAX_ASIDE_LETTERS]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield aside
        if target.suffix.lower() in _COMPRESSED_AUDIO and aside.is_file():
            _check_room(aside)
        files = sorted(aside.iterdir()) if aside.is_dir() else [aside]
        for file in files if durable else []:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if aside.is_dir() and target.is_dir():
            for file in files:
                file.replace(target / file.name)
        else:
            aside.replace(target)
    except (OSError, SafetensorError, LibsndfileError) as error:
        reason = getattr(error, "strerror", None) or _write_failure(aside) or error
        raise UserError(f"Cannot write {target}: {reason}. Earlier files are intact.") from None
    finally:
        remove(aside)


def _write_failure(aside: Path) -> str | None:
    """The system's reason, found by one more write, since libsndfile and NumPy do not tell it."""
    try:
        _check_room(aside / PARTIAL if aside.is_dir() else aside)
    except OSError as error:
        return error.strerror
    return None


def _check_room(file: Path) -> None:
    """Raises the system's error if the file cannot grow by a byte."""
    with file.open("ab", buffering=0) as handle:
        size = handle.tell()
        handle.write(b"\0")
        handle.truncate(size)


def write_text(target: Path, text: str) -> None:
    with written_aside(target) as aside:
        aside.write_text(text, encoding="utf-8", newline="\n")


def write_pieces(target: Path, pieces: Iterable[str]) -> None:
    """Write text that can be made again, without waiting for the disk."""
    with written_aside(target, durable=False) as aside:
        stream_text(aside, pieces)


def stream_text(path: Path, pieces: Iterable[str]) -> None:
    """Write straight to `path`. File names in a legacy encoding become escapes."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(pieces)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
