"""HTML, and Markdown by way of HTML."""

import itertools
import re
import warnings
from collections.abc import Iterator

from bs4 import BeautifulSoup, NavigableString, PageElement, Tag
from markdown_it import MarkdownIt

from data.text.documents.parts import Break, Part, Prose
from utils.console import logger
from utils.errors import counted

_BREAKS = {
    **dict.fromkeys("h1 h2 h3 h4 h5 h6 hr".split(), Break.HEADING),
    **dict.fromkeys("li dt dd tr br".split(), Break.LINE),
    **dict.fromkeys(
        """
        address article aside blockquote body caption center details div dl figcaption figure footer
        header main ol p pre section summary table ul
        """.split(),
        Break.PARAGRAPH,
    ),
}
_NOT_SHOWN = set("title script style template noscript svg iframe object audio video rt rp".split())
_CONTROLS = {"nav", "button", "select", "textarea", "dialog"}
_ROLES_NOT_READ = re.compile(r"navigation|banner|contentinfo|pagebreak|noteref|backlink")
_CELL_BORDER = "\x1f"  # ASCII's separator of fields
_LINE = "data-markdown-line"
_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t]*\n(?=[\w-]+ ?[:=]).*?\n(?:\1|\.\.\.)[ \t]*(?=\n|\Z)", re.DOTALL
)
_FOOTNOTE_OR_CHECKBOX = re.compile(r"\[\^[\w-]+\]:?|(?<=[-*+] )\[[ xX]\] ")


def markdown_parts(text: str) -> Iterator[Part]:
    text = _FRONT_MATTER.sub(lambda matter: "\n" * matter[0].count("\n"), text)
    # People indent prose far more often than code, which they fence.
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("code")
    tokens = parser.parse(_FOOTNOTE_OR_CHECKBOX.sub("", text))
    for token in tokens:
        if token.map and token.nesting == 1:
            token.attrSet(_LINE, token.map[0] + 1)
    page = _parsed(parser.renderer.render(tokens, parser.options, {}))
    return _parts(page, "")


def html_parts(markup: str | bytes) -> Iterator[Part]:
    """The page's main text, where it marks one, and otherwise its whole body."""
    page = _parsed(markup)
    articles = page.select("article")
    main = page.select_one("main, [role=main]") or (articles[0] if len(articles) == 1 else None)
    for footer in page.select("body > footer"):
        footer.extract()
    return _parts(main or page, "")


def chapter_parts(markup: bytes, name: str) -> Iterator[Part]:
    return _parts(_parsed(markup), f"{name}, ")


def _parsed(markup: str | bytes) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore"):  # that XHTML is XML, or a text like an address
        return BeautifulSoup(markup, "html.parser")


def _parts(root: Tag, place_prefix: str) -> Iterator[Part]:
    code_blocks = root.select("pre > code")
    for code in code_blocks:
        code.extract()
    if code_blocks:
        logger.warning(f"Left out {counted(len(code_blocks), 'block')} of code.")
    pieces: list[str] = []
    line: object = 1
    item_number = ""  # waits for its item's first text, which may be in a paragraph of its own
    for item in _in_reading_order(root):
        if isinstance(item, int):
            item_number = f"{item}: "
        elif isinstance(item, str):
            if pieces or item.strip():
                pieces.append(item)
        elif isinstance(item, Tag):
            if not pieces and item.name in _BREAKS:
                line = item.get(_LINE) or item.sourceline
            elif pieces and item.name in ("td", "th"):
                pieces.append(_CELL_BORDER)
        else:
            cells = (" ".join(cell.split()) for cell in "".join(pieces).split(_CELL_BORDER))
            if text := ", ".join(filter(None, cells)):
                yield Prose(item_number + text, f"{place_prefix}line {line}")
                item_number = ""
            pieces = []
            yield item


def _in_reading_order(root: Tag) -> Iterator[str | Tag | Break | int]:
    """Each text, each tag as it opens, the breaks around blocks, and the numbers of lists' items.

    It keeps a stack of its own, since unclosed tags nest deeper than Python may recurse.
    """
    waiting: list[tuple[PageElement | Break, Iterator[int] | None]]
    waiting = [(Break.PARAGRAPH, None), (root, None)]
    while waiting:
        item, numbers = waiting.pop()
        if isinstance(item, Break):
            yield item
        elif type(item) is NavigableString:  # and not a comment or a declaration
            yield str(item)
        elif isinstance(item, Tag) and _is_read(item):
            if gap := _BREAKS.get(item.name):
                yield gap
                waiting.append((gap, None))
            yield item
            if item.name in ("ol", "ul"):
                numbers = _numbers_of(item)
            elif item.name == "li" and numbers:
                yield next(numbers)
            waiting += [(child, numbers) for child in reversed(item.contents)]


def _numbers_of(list_tag: Tag) -> Iterator[int] | None:
    start = str(list_tag.get("start", "1"))
    first = int(start) if re.fullmatch("[0-9]{1,9}", start) else 1
    return itertools.count(first) if list_tag.name == "ol" else None


def _is_read(tag: Tag) -> bool:
    is_hidden = tag.has_attr("hidden") or tag.get("aria-hidden") == "true"
    is_hidden = is_hidden or re.search(r"display:\s*none", str(tag.get("style", ""))) is not None
    roles = f"{tag.get('role', '')} {tag.get('epub:type', '')}"
    is_note_mark = tag.name == "sup" and tag.find("a", recursive=False) is not None
    is_furniture = tag.name in _NOT_SHOWN | _CONTROLS or _ROLES_NOT_READ.search(roles)
    return not (is_hidden or is_note_mark or is_furniture)
