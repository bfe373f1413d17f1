"""A user's pronunciation dictionary on disk: a `word|pronunciation` on each line."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from utils.errors import UserError
from utils.files import read_text

_SEPARATORS = ("|\t", ";", ",")  # a comma comes last, since a pronunciation may well hold one
_QUOTED = r'"(?:[^"]|"")*+"'
_COMMENT = re.compile(r"(?:^|\s)#(?!\d)")  # none begins in "C#" or "number #1"
_WORD_HEADINGS = re.compile(
    "words?|terms?|texts?|tokens?|graphemes?|spellings?|written|original|surface|source|from"
    "|entry|key|name|phrase|abbreviation|acronym|wort|mot|palabra|слово|単語|表記|词语?|单词"
)
_PRONUNCIATION_HEADINGS = re.compile(
    "pronunciations?|pron|phonemes?|phones|phonetics?|ipa|arpabet|pinyin|readings?|respellings?"
    "|replacements?|replace with|alias|spoken( form| as)?|say( as)?|sounds like|transcription"
    "|expansion|target|to|value|aussprache|prononciation|pronunciación|произношение|読み方?|发音|读音"
)


def read_dictionary(path: Path) -> dict[str, str]:
    """A tab, a semicolon or a comma may stand for the bar. A header may name the columns."""
    lines = list(_lines(path))
    separators = _separators([line for _, line in lines[:100]])
    rows = [(number, line, _cells(line, separators)) for number, line in lines]
    rows = [(number, line, cells) for number, line, cells in rows if not _is_remark(cells)]
    columns, width = (0, 1), 2
    if rows and (named := _named_columns(rows[0][2])):
        columns, width = named, len(rows.pop(0)[2])
    entries: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    for number, line, cells in rows:
        word, pronunciation = (cells[column] if column < len(cells) else "" for column in columns)
        if len(cells) > width or not (word and pronunciation):
            raise UserError(
                f"{path}, line {number}: write it as word{separators[0]}pronunciation, "
                f"not {line[:60]!r}."
            )
        first = first_lines.setdefault(word, number)
        if entries.setdefault(word, pronunciation) != pronunciation:
            raise UserError(f"{path}, line {number}: {word!r} is on line {first} too. Keep one.")
    if not entries:
        raise UserError(f"{path} holds no entry. Write a word|pronunciation on each line.")
    return entries


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank, nor comments, nor Excel's `sep=;`."""
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).split("\n"), 1):
        # Joining files leaves byte-order marks in the middle, and DOS a Ctrl-Z at the end.
        line = line.lstrip("\ufeff").rstrip("\x1a")
        if not re.fullmatch(r"\s*(#.*)?|sep=.", line):
            yield number, line


def _separators(lines: list[str]) -> str:
    """Those that divide the most lines."""

    def divided_lines(separators: str) -> int:
        return sum(len(_cells(line, separators)) > 1 for line in lines)

    return max(_SEPARATORS, key=divided_lines)


def _cells(line: str, separators: str) -> list[str]:
    """The line's cells, without quotes, a comment, or the empty columns of a spreadsheet."""
    between = re.escape(separators)
    cell = re.compile(rf"[^\S\t]*+(?:({_QUOTED})[^\S\t]*(?=[#{between}]|$)|([^{between}]*))")
    # Tabs that line up the columns count as one separator, and beside another as none.
    gap = re.compile(rf"\s*[{between}]\s*")
    cells = []
    place = len(line) - len(line.lstrip())
    while match := cell.match(line, place):
        quoted, bare = match.groups()
        if quoted:
            cells.append(quoted[1:-1].replace('""', '"'))
        elif comment := _COMMENT.search(bare):
            cells.append(bare[: comment.start()])
            break
        else:
            cells.append(bare)
        if not (separator := gap.match(line, match.end())):
            break
        place = separator.end()
    cells = [" ".join(cell.split()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_remark(cells: list[str]) -> bool:
    """Whether a row is a spreadsheet's empty one, or a comment that a spreadsheet has quoted."""
    return not cells or (len(cells) == 1 and cells[0].startswith("#"))


def _named_columns(cells: list[str]) -> tuple[int, int] | None:
    """The columns of the words and of the pronunciations, if these cells are a header."""
    names = [cell.lower().replace("_", " ") for cell in cells]
    words, pronunciations = (
        [column for column, name in enumerate(names) if headings.fullmatch(name)]
        for headings in (_WORD_HEADINGS, _PRONUNCIATION_HEADINGS)
    )
    return (words[0], pronunciations[0]) if words and pronunciations else None
