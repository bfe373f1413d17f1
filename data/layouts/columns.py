"""Tells what the columns of a list without a header hold."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from data.layouts.cells import IsAudioName, sample_of

_FEW_ROWS = 5
_LANGUAGE = re.compile(r"(?i)(en|ja|jp|zh|de|fr|es|it|pt|ru|ko|nl|pl)([-_][a-z]{2})?")
_DECIMAL = re.compile(r"\d+[.,]\d+")
_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]+")


def infer_columns(rows: Sequence[Sequence[str]], is_audio_name: IsAudioName) -> list[str] | None:
    """A field or `skip` for each column of equally long rows, or None if that would be a guess."""
    columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    roles = ["skip"] * len(columns)
    # Distinct cells count, since a speaker "1" is also the name of a file.
    audio_counts = [sum(map(is_audio_name, set(sample_of(column)))) for column in columns]
    audio = audio_counts.index(max(audio_counts))
    roles[audio] = "audio"
    rest = [i for i, column in enumerate(columns) if i != audio and any(column)]
    if len(rest) > 1:
        rest = [i for i in rest if not _is_bookkeeping(columns[i], before_audio=i < audio)]

    for first, second in pairwise(rest):
        if _respells(columns[first], columns[second]):
            roles[first], roles[second] = "text", "normalised"
            break
    else:
        texts = rest if len(rest) == 1 else [i for i in rest if not _is_label(columns[i])]
        if len(texts) != 1 or _repeats_a_few_names(columns[texts[0]]):
            return None
        roles[texts[0]] = "text"

    labels = [i for i in rest if roles[i] == "skip"]
    if not all(_is_label(columns[i]) for i in labels):
        return None
    for index in reversed(labels):
        if all(_LANGUAGE.fullmatch(cell) for cell in columns[index] if cell):
            roles[index] = "language"
            labels.remove(index)
            break
    if len(labels) > 2:
        return None
    for index, field in zip(labels, ("speaker", "style"), strict=False):
        roles[index] = field
    return roles


def _respells(first: list[str], second: list[str]) -> bool:
    """Whether the second column mostly holds the texts of the first again."""
    pairs = sample_of([pair for pair in zip(first, second, strict=True) if all(pair)])
    # A speaker "Ben" and a language "EN" are alike too.
    if all(_IDENTIFIER.fullmatch(right) and left.lower() != right.lower() for left, right in pairs):
        return False
    return 2 * sum(is_respelling(*pair) for pair in pairs) >= len(pairs)


def is_respelling(text: str, normalised: str) -> bool:
    """Whether the second text is the first again, perhaps with its numbers written out."""
    text = text.strip().lower()[:300]
    normalised = normalised.strip().lower()[:300]
    if text == normalised or SequenceMatcher(None, text, normalised, autojunk=False).ratio() >= 0.6:
        return True
    words = re.findall(r"[^\W\d]+", text)
    spelled_out = re.search(r"\d", text) and not re.search(r"\d", normalised) and " " in text
    shared = sum(word in normalised.split() for word in words)
    return bool(spelled_out and words and 2 * shared >= len(words))


def _is_bookkeeping(column: list[str], before_audio: bool) -> bool:
    """Whether a column holds durations, or the row numbers that a data frame writes first."""
    cells = [cell for cell in column if cell]
    numbered = before_audio and len(set(cells)) == len(cells) and all(map(str.isdigit, cells))
    return numbered or (len(set(cells)) > 2 and all(map(_DECIMAL.fullmatch, cells)))


def _repeats_a_few_names(column: list[str]) -> bool:
    """Such a column is more likely the speakers of a list that has lost its texts."""
    distinct = set(column)
    repeats = len(column) > max(_FEW_ROWS, 2 * len(distinct))
    return repeats and all(map(_IDENTIFIER.fullmatch, distinct))


def _is_label(column: list[str]) -> bool:
    """Whether a column names speakers or styles, and does not hold sentences."""
    cells = [cell for cell in column if cell]
    distinct = set(cells)
    if all(map(_IDENTIFIER.fullmatch, distinct)):
        if all(map(str.isdigit, distinct)) and len(cells) > 4 * _FEW_ROWS:
            return 2 * len(distinct) <= len(cells)  # or else they may well be lengths
        return len(distinct) < len(cells) or len(cells) <= _FEW_ROWS
    like_names = all(
        len(cell) <= 40 and cell.count(" ") <= 2 and cell[-1] not in ".!?,。！？"
        for cell in distinct
    )
    return like_names and (2 * len(distinct) <= len(cells) or len(cells) <= _FEW_ROWS)
