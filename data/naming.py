"""Gives the rows of combined corpora ids that differ, and speakers that are spelled one way."""

import os
import unicodedata
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from data.rows import Rejection, Row, is_removed
from utils.console import logger
from utils.names import corpus_name, is_stock_name

DEFAULT_SPEAKER = "default"


def without_repeats(rows: list[Row | Rejection]) -> list[Row | Rejection]:
    """Reject each row whose audio an earlier row has, and doubt the earlier if they disagree."""
    rows = list(rows)
    first_indices: dict[tuple[str, object], int] = {}
    for index, row in enumerate(rows):
        if isinstance(row, Rejection):
            continue
        first_index = first_indices.setdefault((str(row.audio), row.span), index)
        first = rows[first_index]
        if first_index != index and isinstance(first, Row):
            reason = f"duplicate: {first.source}, line {first.line} has this audio"
            rows[index] = row.rejected(reason)
            if first.text != row.text:
                doubt = f"duplicate: line {row.line} gives this audio the text {row.text!r}"
                rows[first_index] = first.doubted(doubt)
    return rows


def with_unique_ids(rows: list[Row | Rejection]) -> list[Row | Rejection]:
    """Where ids collide, even if only in letter case, prefix the folders that tell them apart."""
    rows = list(rows)
    groups: dict[str, list[tuple[int, Row]]] = defaultdict(list)
    for index, row in enumerate(rows):
        if isinstance(row, Row):
            groups[row.id.casefold()].append((index, row))
    taken = {name for name, group in groups.items() if len(group) == 1}
    for group in (group for group in groups.values() if len(group) > 1):
        shared = Path(os.path.commonpath([row.audio.parent for _, row in group]))
        folders = [row.audio.parent.relative_to(shared).parts for _, row in group]
        short = [tuple(part for part in parts if not is_stock_name(part)) for parts in folders]
        prefixes = short if len(set(short)) == len(short) else folders
        last_numbers: dict[str, int] = {}
        for (index, row), parts in zip(group, prefixes, strict=True):
            name = base = "_".join([*parts, row.id])
            while name.casefold() in taken:
                last_numbers[base] = last_numbers.get(base, 1) + 1
                name = f"{last_numbers[base]}_{base}"
            taken.add(name.casefold())
            rows[index] = row._replace(id=name)
    return rows


def with_speakers(rows: list[Row | Rejection], several: bool = False) -> list[Row | Rejection]:
    """Names each row's speaker. Without one, it is `default`, or its corpus among `several`."""
    folder_name = cache(lambda source: corpus_name(source.parent))
    readable = [row for row in rows if isinstance(row, Row)]
    # Leaving clips out in a review must not rename the speakers who remain.
    readable += [
        row.row for row in rows if isinstance(row, Rejection) and is_removed(row) and row.row
    ]
    # Two of our own manifests both say `default`, and are two speakers all the same.
    named_sources = {row.source for row in readable if row.speaker not in ("", DEFAULT_SPEAKER)}

    def spelling(row: Row) -> str:
        return row.speaker if row.source in named_sources else folder_name(row.source)

    spellings = Counter(filter(None, map(spelling, readable)))
    usual = {_plain(name): name for name, _ in reversed(spellings.most_common())}
    for name in spellings:
        if usual[_plain(name)] != name:
            logger.info(f"The speaker {name!r} is taken to be {usual[_plain(name)]!r}.")
    alone = not (several or named_sources or len(usual) > 1)

    def named(row: Row) -> Row | Rejection:
        if not row.speaker and row.source in named_sources:
            return row.rejected("no speaker: the other lines name one")
        speaker = usual[_plain(spelling(row))]
        return row._replace(speaker=DEFAULT_SPEAKER if alone else speaker)

    return [named(row) if isinstance(row, Row) else row for row in rows]


@cache
def _plain(speaker: str) -> str:
    return unicodedata.normalize("NFKC", speaker).casefold().rstrip(".")
