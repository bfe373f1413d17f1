"""Tells what the columns of a list hold, where no header names them."""

import re
import statistics
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from data.layouts.audio_files import is_audio
from data.layouts.cells import IsAudioName, sample_of
from data.layouts.times import seconds_in

Column = list[str]

_FEW_ROWS = 5
_LANGUAGE = re.compile(r"(?i)(en|ja|jp|zh|de|fr|es|it|pt|ru|ko|nl|pl)([-_][a-z]{2})?")
_DECIMAL = re.compile(r"\d+[.,]\d+")
_NUMBER = re.compile(r"\d{1,15}(\.\d+)?(E\+\d\d)?")
_WHOLE_NUMBER = re.compile(r"\d+(\.0)?")  # data frames write 3 as 3.0
_IDENTIFIER = re.compile(r"[A-Za-z0-9_-]+")
_SPLIT_FLAG_OR_DATE = re.compile(
    r"(?i)train(ing)?|val(id|idation)?|dev|eval|test|true|false|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"
)
_SEX = re.compile(r"(?i)[mf]|(fe)?male")
_EMOTION = re.compile(
    r"(?i)neutral|calm|happy|happiness|sad(ness)?|angry|anger|fear(ful)?|surprised?|disgust(ed)?"
)
# A duration, an id such as `utt_07`, or the name of another file.
_NO_WORDS = re.compile(
    r"(?i)\d+(\.\d+|,\d\d?)|[a-z]+_?\d\d[\d_-]*|\S+\.(txt|lab|textgrid|json|npy|pt)"
)


def infer_columns(
    columns: Sequence[Column], audio: int, named: Mapping[int, str]
) -> list[str] | None:
    """A field or `skip` for each column, or None if that would be a guess.

    `audio` is the index of that column, and `named` has the fields that a header gives to others.
    """
    roles = [named.get(index, "skip") for index in range(len(columns))]
    roles[audio] = "audio"
    rest = [i for i, column in enumerate(columns) if i != audio and i not in named and any(column)]
    if len(rest) > 1 or "text" in roles:
        rest = [i for i in rest if not _is_bookkeeping(columns[i], before_audio=i < audio)]
    if "text" not in roles:
        rest = _without_lengths(columns, rest)
        texts = _text_columns(columns, rest, has_header=bool(named))
        if not texts:
            return None
        for index, field in zip(texts, ("text", "normalised"), strict=False):
            roles[index] = field

    text = columns[roles.index("text")]
    labels = [i for i in rest if roles[i] == "skip" and not _measures(columns[i], text)]
    if any(not _is_label(columns[i]) or _goes_with_the_text(columns[i], text) for i in labels):
        return None
    return _with_labels(roles, {index: columns[index] for index in labels})


def audio_column(columns: Sequence[Column], is_audio_name: IsAudioName) -> int:
    # Distinct cells count, since a speaker "1" is also the name of a file.
    counts = [sum(map(is_audio_name, set(sample_of(column)))) for column in columns]
    return counts.index(max(counts))


def look_like_times(first: Column, second: Column, audio: Column) -> bool:
    """Whether two columns may say where in its recording each clip starts and ends."""
    pairs = [
        (seconds_in(left), seconds_in(right)) for left, right in zip(first, second, strict=True)
    ]
    times = [(start, end) for start, end in pairs if start is not None and end is not None]
    if 10 * len(times) < 9 * len(pairs):
        return False
    shares_recordings = 10 * len(set(audio)) < 9 * len(audio)
    are_whole = all(map(_WHOLE_NUMBER.fullmatch, first)) or all(map(str.isdigit, second))
    return shares_recordings or (not are_whole and all(start < end for start, end in times))


def _without_lengths(columns: Sequence[Column], indices: list[int]) -> list[int]:
    """Leaves out the columns that measure the one with the most text."""
    longest = max((columns[i] for i in indices), key=lambda cells: len("".join(cells)), default=[])
    return [i for i in indices if columns[i] is longest or not _measures(columns[i], longest)]


def _text_columns(columns: Sequence[Column], indices: list[int], has_header: bool) -> list[int]:
    """The column of the text, and that of the normalised text if there is one. Empty if unsure."""
    for first, second in pairwise(indices):
        if _respells(columns[first], columns[second]) and _can_be_text(columns[first]):
            return [first, second]
    # A header that calls the only other column something else is a reason to doubt it.
    is_only_choice = len(indices) == 1 and not has_header
    # Beside a blank column, numbers are what is left of a list that has lost its texts.
    if not all(map(any, columns)):
        indices = [i for i in indices if not _all_match(_NUMBER, columns[i])]
    texts = [i for i in indices if is_only_choice or not _is_label(columns[i])]
    return texts if len(texts) == 1 and _can_be_text(columns[texts[0]]) else []


def _with_labels(roles: list[str], labels: dict[int, Column]) -> list[str] | None:
    """Gives the labels the fields that `roles` lacks: by their words, or else by their order."""

    def last_that_holds(pattern: re.Pattern[str]) -> int | None:
        return next((i for i in reversed(labels) if _all_match(pattern, labels[i])), None)

    roles = list(roles)
    if "language" not in roles and (index := last_that_holds(_LANGUAGE)) is not None:
        roles[index] = "language"
        del labels[index]
    # Alone, "male" and "female" or "happy" and "sad" are as good as the names of two voices.
    for pattern, field in ((_SEX, "skip"), (_EMOTION, "style")):
        index = last_that_holds(pattern)
        if index is not None and len(labels) > 1 and "style" not in roles:
            roles[index] = field
            del labels[index]
    free_fields = [field for field in ("speaker", "style") if field not in roles]
    if len(labels) > len(free_fields):
        return None
    for index, field in zip(labels, free_fields, strict=False):
        roles[index] = field
    return roles


def _all_match(pattern: re.Pattern[str], column: Column) -> bool:
    return all(pattern.fullmatch(cell) for cell in column if cell)


def _respells(first: Column, second: Column) -> bool:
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


def _is_bookkeeping(column: Column, before_audio: bool) -> bool:
    """Whether a column holds durations, splits, flags, dates or a data frame's row numbers."""
    cells = [cell for cell in column if cell]
    distinct = set(cells)
    if before_audio and len(distinct) == len(cells) and all(map(str.isdigit, cells)):
        return True
    fractions = [cell for cell in distinct if not _WHOLE_NUMBER.fullmatch(cell)]
    if 2 * sum(bool(_DECIMAL.fullmatch(cell)) for cell in fractions) > len(fractions):
        return len(distinct) > 2 or len(distinct) == len(cells)
    return len(distinct) > 1 and _all_match(_SPLIT_FLAG_OR_DATE, cells)


def _measures(column: Column, text: Column) -> bool:
    """Whether a column of numbers gives the length of each text or of its recording."""
    filled = sample_of([pair for pair in zip(column, text, strict=True) if all(pair)])
    pairs = [pair for pair in filled if _NUMBER.fullmatch(pair[0])]
    if 2 * len(pairs) <= len(filled):  # a few cells may say NaN or n/a
        return False
    numbers = [float(cell) for cell, _ in pairs]
    characters = [len(sentence) for _, sentence in pairs]
    words = [len(sentence.split()) for _, sentence in pairs]

    def mostly_equal(lengths: list[int]) -> bool:
        equal = sum(number == length for number, length in zip(numbers, lengths, strict=True))
        return 2 * equal > len(pairs)

    if mostly_equal(characters):
        return True
    # The numbers of a few speakers may well equal the counts of a few words.
    if len(set(numbers)) < 4 or len(set(characters)) < 4:
        return False
    if mostly_equal(words):
        return True
    # A speaker's number has nothing to do with how much is said. Chance gives about 1 / sqrt(n).
    by_chance = 3 / len(pairs) ** 0.5
    return statistics.correlation(numbers, characters) > min(0.95, max(0.6, by_chance))


def _can_be_text(column: Column) -> bool:
    """Whether a column is not rather the speakers, ids or durations of a list without texts."""
    distinct = set(column) - {""}
    if all(_NO_WORDS.fullmatch(cell) or is_audio(cell) for cell in distinct):
        return False
    repeats = len(column) > max(_FEW_ROWS, 2 * len(distinct))
    return not (repeats and all(map(_is_name, distinct)))


def _is_name(cell: str) -> bool:
    words = cell.split()
    is_title_case = len(words) <= 3 and all(word[0].isupper() for word in words)
    is_short_word = cell.isalpha() and len(cell) <= 3  # as in Chinese, Japanese and Korean
    return (
        bool(_IDENTIFIER.fullmatch(cell)) or is_short_word or (is_title_case and cell[-1].isalpha())
    )


def _is_label(column: Column) -> bool:
    """Whether a column names speakers or styles, and does not hold sentences."""
    cells = [cell for cell in column if cell]
    distinct = set(cells)
    if _all_match(_WHOLE_NUMBER, cells) and len(cells) > 4 * _FEW_ROWS:
        return 2 * len(distinct) <= len(cells)  # or else they may well be lengths
    if _all_match(_IDENTIFIER, cells):
        return len(distinct) < len(cells) or len(cells) <= _FEW_ROWS
    like_names = all(
        len(cell) <= 40 and cell.count(" ") <= 2 and cell[-1] not in ".!?,。！？"
        for cell in distinct
    )
    return like_names and (2 * len(distinct) <= len(cells) or len(cells) <= _FEW_ROWS)


def _goes_with_the_text(label: Column, text: Column) -> bool:
    """Whether a label is rather the prompt's number, or the prompt in another writing."""
    pairs = {pair for pair in zip(label, text, strict=True) if all(pair)}
    labels = {name for name, _ in pairs}
    # A speaker says more than one sentence, however often each is repeated.
    is_one_each = len(pairs) <= 1.2 * len(labels) and 1.5 * len(pairs) <= len(label)
    has_a_letter_per_syllable = all(
        not name.isascii() and sentence.islower() and len(name) == len(sentence.split())
        for name, sentence in pairs
    )
    return len(labels) > 1 and (is_one_each or has_a_letter_per_syllable)
