"""EPUB: a ZIP file whose package lists its chapters, in XHTML, in their order."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree import ElementTree

from data.text.documents.parts import Break, Part
from data.text.documents.web_pages import chapter_parts
from utils.errors import UserError

_ENCRYPTION = "META-INF/encryption.xml"


def epub_parts(content: bytes, max_bytes: int) -> Iterator[Part]:
    """`max_bytes` limits the chapters together, once unpacked."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            chapters = _chapters(book, max_bytes)
            if sum(book.getinfo(name).file_size for name in chapters) > max_bytes:
                raise UserError(f"its chapters hold over {max_bytes // 2**20} MB. Divide the book.")
            for name in chapters:
                yield from chapter_parts(book.read(name), name)
                yield Break.HEADING
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, RuntimeError) as error:
        raise UserError(f"this is no EPUB, or it is damaged ({error}).") from None
    except KeyError as missing:
        raise UserError(f"this EPUB lacks a part ({missing.args[0]}).") from None


def _chapters(book: zipfile.ZipFile, max_bytes: int) -> list[str]:
    """The files to read, without the table of contents and such asides as notes and covers."""

    def elements(file: str, name: str) -> list[ElementTree.Element]:
        with book.open(file) as xml:
            return ElementTree.fromstring(xml.read(max_bytes)).findall(f".//{{*}}{name}")

    packages = [root.attrib["full-path"] for root in elements("META-INF/container.xml", "rootfile")]
    if not packages:
        raise KeyError("rootfile, in META-INF/container.xml")
    items = {item.get("id"): item for item in elements(packages[0], "item")}
    chapters = []
    for reference in elements(packages[0], "itemref"):
        item = items[reference.get("idref")]
        is_contents = "nav" in item.get("properties", "").split()
        is_text = "html" in item.get("media-type", "html")
        if is_text and not is_contents and reference.get("linear") != "no":
            path = posixpath.join(posixpath.dirname(packages[0]), unquote(item.attrib["href"]))
            chapters.append(posixpath.normpath(path))
    if _ENCRYPTION in book.namelist():  # which may also list nothing but fonts
        locked = {unquote(file.get("URI", "")) for file in elements(_ENCRYPTION, "CipherReference")}
        if not locked.isdisjoint(chapters):
            raise UserError("its chapters are encrypted (DRM). Use a copy without that.")
    return chapters
