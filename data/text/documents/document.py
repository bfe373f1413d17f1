"""A text or a file of any supported format, as a `Document`."""

import re
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from data.text.documents.epub import epub_parts
from data.text.documents.parts import Part
from data.text.documents.plain import plain_parts, symbol_lines
from data.text.documents.ssml import is_ssml, ssml_parts
from data.text.documents.web_pages import html_parts, markdown_parts
from utils.errors import UserError
from utils.files import decoded_text
from utils.settings import TextSettings

TextFormat = Literal["text", "markdown", "html", "epub", "ssml"]
MAX_TEXT_BYTES = 20 * 2**20  # about 400 hours of speech
MAX_EPUB_BYTES = 500 * 2**20  # with its pictures

_FORMAT_OF_SUFFIX: dict[str, TextFormat] = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".epub": "epub",
    ".ssml": "ssml",
}
_NOT_READ = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".mobi", ".azw3")
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", re.IGNORECASE)


class Document(NamedTuple):
    parts: list[Part]
    name: str = ""  # of its file, for errors


def format_of(path: Path) -> TextFormat | None:
    """The format that a file's name shows, if it shows one."""
    if path.suffix.lower() in _NOT_READ:
        raise UserError(f"{path}: save it as plain text, Markdown, HTML or EPUB.")
    return _FORMAT_OF_SUFFIX.get(path.suffix.lower())


def text_document(
    text: str, settings: TextSettings, text_format: TextFormat | None = None
) -> Document:
    """For a voice with these `settings`. Without a format, SSML and HTML show by their start."""
    if len(text) > MAX_TEXT_BYTES:
        raise UserError(f"The text has over {MAX_TEXT_BYTES:,} characters. Divide it.")
    if text_format not in (None, "text", "markdown", "html", "ssml"):
        raise UserError(f"'{text_format}' is no format of a text: text, markdown, html or ssml.")
    if text_format == "ssml" or (text_format is None and is_ssml(text)):
        return Document(ssml_parts(text, settings.language))
    if text_format == "html" or (text_format is None and _HTML_START.match(text)):
        return Document(list(html_parts(text)))
    if text_format == "markdown":
        return Document(list(markdown_parts(text)))
    return Document(
        list(symbol_lines(text) if settings.phonemizer == "none" else plain_parts(text))
    )


def read_content(file: BinaryIO, name: str, text_format: TextFormat | None) -> bytes:
    """All of a file or of standard input, unless it is too long."""
    limit = MAX_EPUB_BYTES if text_format == "epub" else MAX_TEXT_BYTES
    content = file.read(limit + 1)
    if len(content) > limit:
        raise UserError(f"{name} is larger than {limit // 2**20} MB. Divide it.")
    return content


def file_document(
    content: bytes, name: str, settings: TextSettings, text_format: TextFormat | None
) -> Document:
    # HTML and the chapters of an EPUB may name their own encoding.
    text = "" if text_format in ("epub", "html") else decoded_text(content, name)
    try:
        if text_format == "epub":
            return Document(list(epub_parts(content, MAX_TEXT_BYTES)), name)
        if text_format == "html":
            return Document(list(html_parts(content)), name)
        return text_document(text, settings, text_format)._replace(name=name)
    except UserError as error:
        separator = ", " if error.message.startswith("line ") else ": "
        raise UserError(name + separator + error.message) from None
