"""Reads the documents of a text source."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from utils.errors import UserError
from utils.files import read_text

_SUFFIXES = (".txt", ".jsonl")


class Document(NamedTuple):
    id: str  # its file's name and its line
    text: str


def read_documents(source: Path, encoding: str | None = None) -> list[Document]:
    """Reads a file or a folder: the paragraphs of a .txt, and each line's `text` in a .jsonl."""
    within = (path for path in source.rglob("*") if not path.name.startswith("."))
    files = sorted(filter(Path.is_file, within)) if source.is_dir() else [source]
    if others := [file for file in files if file.suffix.lower() not in _SUFFIXES]:
        raise UserError(f"{others[0]} is in a text source, which takes only .txt and .jsonl files.")
    documents = []
    for file in files:
        content = read_text(file, encoding, "dataset_params.encoding")
        is_plain = file.suffix.lower() == ".txt"
        texts = _paragraphs(content) if is_plain else _records(content, file)
        documents += [Document(f"{file.name}:{line}", text) for line, text in texts if text.strip()]
    if not documents:
        raise UserError(f"{source} holds no text.")
    return documents


def _paragraphs(content: str) -> list[tuple[int, str]]:
    line = 1
    paragraphs = []
    for piece in re.split(r"(\n\s*\n)", content):
        paragraphs.append((line, piece.strip()))
        line += piece.count("\n")
    return paragraphs


def _records(content: str, file: Path) -> list[tuple[int, str]]:
    records = []
    for number, line in enumerate(content.split("\n"), 1):
        if not line.strip():
            continue
        try:
            text = json.loads(line, strict=False)["text"]
            text.encode()  # fails for anything but a string, and for half a surrogate pair
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            wanted = 'a JSON object such as {"text": "A document."}'
            raise UserError(f"{file}, line {number}: this is not {wanted}.") from None
        records.append((number, text))
    return records
