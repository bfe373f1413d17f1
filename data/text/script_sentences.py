"""The sentences of a script that someone reads aloud, however its file is laid out."""

import re
import statistics
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from data.text.cleaning import visible_text
from data.text.sentence_ends import CLAUSE_MARKS, awaits_a_name, sentence_starts
from utils.errors import UserError
from utils.files import read_text

MAX_SCRIPT_BYTES = 3_000_000

_MAX_WRAPPED_WIDTH = 120
_FULL_SHARE = 0.85  # of the width, from which a line may have been wrapped
# What begins a heading or an item of a list, and is not read.
_LINE_MARK = re.compile(r"^\s*(?:#{1,6}|[-*+•>]|\d{1,5}[.)])\s+|^\s*[\w-]*\d[\w-]*[\t|]")
EMPHASIS = re.compile(r"(?<!\w)[*_]+(?=\S)|(?<=\S)[*_]+(?!\w)")
_UNSPACED_LETTER = re.compile("[\u3000-\u9fff\uff00-\uffef]")


class ScriptSentence(NamedTuple):
    text: str
    line: int  # on which it begins


def script_text(path: Path, encoding: str | None) -> str:
    if path.is_file() and path.stat().st_size > MAX_SCRIPT_BYTES:
        raise UserError(
            f"{path} is over {MAX_SCRIPT_BYTES:,} bytes. Give each chapter its own text."
        )
    return read_text(path, encoding, "dataset_params.encoding")


def script_sentences(script: str, masked: Callable[[str], str] = str) -> list[ScriptSentence]:
    """Hard-wrapped lines are joined. A heading or a prompt on a line of its own stays apart.

    `masked` hides the full stops that end no sentence, as `Wording.masked` does.
    """
    sentences = []
    for paragraph in _paragraphs(script):
        line_starts = list(accumulate((len(line.text) for line in paragraph), initial=0))
        text = "".join(line.text for line in paragraph)
        for start, sentence in sentence_starts(masked(text)):
            line = paragraph[bisect_right(line_starts, start) - 1].line
            sentences.append(ScriptSentence(text[start : start + len(sentence)], line))
    return sentences


def joined(first: str, second: str) -> str:
    """Two pieces of text with a space between them, unless their script writes none."""
    return first + second if _UNSPACED_LETTER.match(first[-1:]) else f"{first} {second}".strip()


def _paragraphs(script: str) -> Iterator[list[ScriptSentence]]:
    """The lines that belong together, each with the space that parts it from the next."""
    lines = [visible_text(_LINE_MARK.sub("", line)).strip() for line in script.split("\n")]
    is_marked = [bool(re.match(r"\s*#", line)) for line in script.split("\n")]
    lengths = [len(line) for line in lines if line]
    width = statistics.quantiles(lengths, n=10)[-1] if len(lengths) > 1 else 0
    paragraph: list[ScriptSentence] = []
    for index, line in enumerate(lines):
        following = lines[index + 1] if index + 1 < len(lines) else ""
        if text := " ".join(EMPHASIS.sub("", line).split()):
            paragraph.append(ScriptSentence(joined(text, "x")[:-1], index + 1))
        if paragraph and (is_marked[index] or not _runs_on(line, following, width)):
            yield paragraph
            paragraph = []


def _runs_on(line: str, following: str, width: float) -> bool:
    if not (line and following):
        return False
    if following[0].islower() or line[-1] in CLAUSE_MARKS or awaits_a_name(line + " "):
        return True
    is_full = len(line) + len(following.split()[0]) >= _FULL_SHARE * width
    return is_full and width <= _MAX_WRAPPED_WIDTH
