"""Plain text, whose paragraphs may be wrapped over many lines or stand on one line each."""

import re
import statistics
from collections.abc import Iterator

from data.text.cleaning import visible_text
from data.text.documents.parts import Break, Part, Prose
from data.text.reading.markup import BULLET, HEADING_MARK, SCENE_BREAK, is_heading_in_capitals
from data.text.script_sentences import joined
from data.text.sentence_ends import CLAUSE_MARKS, CLOSERS, SENTENCE_MARKS, awaits_a_name

_WRAPPED_WIDTHS = range(20, 121)  # lines that are usually longer or shorter were not wrapped
_FULL_SHARE = 0.7  # of the width, from which a line may have been wrapped
_NUMBERED_ITEM = re.compile(r"\s*\d{1,3}[.)] ")
_ENDS_SENTENCE = re.compile(rf"[{SENTENCE_MARKS}…:][{CLOSERS}*_]*\Z")


def plain_parts(text: str) -> Iterator[Part]:
    lines = visible_text(text).split("\n")
    width = _usual_width(lines)
    paragraph: list[str] = []
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if not line.strip():
            yield Break.PARAGRAPH
            continue
        if re.fullmatch(SCENE_BREAK, line):
            yield Break.HEADING
            continue
        is_heading = not paragraph and _is_heading(line, following)
        paragraph.append(line)
        if is_heading or not _runs_on(line, following, width):
            prose = Prose(_unwrapped(paragraph), f"line {number - len(paragraph) + 1}")
            ending = Break.PARAGRAPH if width >= _WRAPPED_WIDTHS.stop else Break.LINE
            yield from (Break.HEADING, prose, Break.HEADING) if is_heading else (prose, ending)
            paragraph = []


def symbol_lines(text: str) -> Iterator[Part]:
    """For a voice that is given its symbols themselves, with a sentence on each line."""
    for number, line in enumerate(text.splitlines(), 1):
        yield from (Prose(line, f"line {number}"), Break.SENTENCE)


def _usual_width(lines: list[str]) -> int:
    lengths = [len(line) for line in lines if line.strip()]
    if len(lengths) < 2:
        return 0
    return round(statistics.quantiles(lengths, n=10, method="inclusive")[-1])


def _is_heading(line: str, following: str) -> bool:
    return bool(re.match(HEADING_MARK, line)) or is_heading_in_capitals(line, following)


def _runs_on(line: str, following: str, width: int) -> bool:
    """Whether `following` continues the paragraph of `line`."""
    begins_anew = re.match(f"{HEADING_MARK}|{BULLET}|(?:{SCENE_BREAK})$", following)
    ends_sentence = _ENDS_SENTENCE.search(line.rstrip()) and not awaits_a_name(line + " ")
    is_item = _NUMBERED_ITEM.match(following) and (ends_sentence or _NUMBERED_ITEM.match(line))
    if not following.strip() or begins_anew or is_item:
        return False
    if following.lstrip()[0].islower() or line.rstrip()[-1] in CLAUSE_MARKS.replace(":", ""):
        return True
    is_full = len(line) + len(following.split()[0]) >= _FULL_SHARE * width
    return awaits_a_name(line + " ") or (is_full and width in _WRAPPED_WIDTHS)


def _unwrapped(lines: list[str]) -> str:
    """The lines as one, without the mark of a heading, an item or a quotation."""
    first = re.sub(f"^(?:{HEADING_MARK}|{BULLET})", "", lines[0])
    words = [re.sub(r"^(?:> ?)+(?![\d=])", "", line).strip() for line in (first, *lines[1:])]
    # A line that ends in a hyphen was wrapped within a word such as "well-known".
    pieces = (line if re.search(r"\w-$", line) else joined(line, "x")[:-1] for line in words)
    return "".join(pieces).strip()
