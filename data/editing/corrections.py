"""A review's corrections, and how every reader of a corpus applies them.

They are kept in a journal beside the file that lists the clip, so the corpus's own files never
change, and the corrections hold whether the corpus is named by its list, its folder or a parent.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, model_validator

from data.layouts.audio_files import audio_stem
from data.layouts.data_sets import place_in_table
from data.layouts.fields import clean, text_doubts
from data.rows import REMOVED, TEXT_FAULTS, Bounds, Rejection, Row, Span, kind_of
from utils.console import logger
from utils.errors import counted, some_of
from utils.journals import JournalEntry, read_journal

JOURNAL = "review.journal"  # with no suffix of a list, so that it is never taken for one
Verdict = Literal["keep", "leave_out"]


class Correction(JournalEntry):
    """All that differs from the listed clip, or with `undo` a return to the correction before."""

    audio: str  # from the journal's folder
    span: Span | None = None  # as listed
    undo: Literal[True] | None = None
    text: Annotated[str, AfterValidator(clean)] | None = None  # as a list's text is cleaned
    listed_text: str | None = None  # which `text` replaces
    trim: Bounds | None = None  # in seconds into the file
    verdict: Verdict | None = None

    @model_validator(mode="after")
    def _trim_is_in_order(self) -> Self:
        if self.trim and not 0 <= self.trim[0] < self.trim[1]:
            raise ValueError("trim must be a start from 0 on, and a later end")
        return self

    @property
    def changes_nothing(self) -> bool:
        return not (self.text or self.trim or self.verdict)

    def mends(self, row: Row) -> bool:
        """A mended text lapses when the list's own is edited, since that edit is the later one."""
        return self.text is not None and self.listed_text == row.spoken


class Address(NamedTuple):
    """Where the corrections of a listed clip are kept, and what they call it."""

    journal: Path
    audio: str
    span: Span | None


class History(NamedTuple):
    corrections: tuple[Correction, ...] = ()  # those that were not undone, oldest first
    revision: int = 0  # the number of the clip's entries, undoings too

    @property
    def current(self) -> Correction | None:
        return self.corrections[-1] if self.corrections else None


class Histories:
    """The history of each clip in one journal. A clip keeps it when its audio changes format."""

    def __init__(self, journal: Path) -> None:
        self._by_clip: dict[tuple[str, Span | None], History] = {}
        for entry in read_journal(journal, Correction):
            clip = audio_stem(entry.audio), entry.span
            corrections, revision = self._by_clip.get(clip, History())
            corrections = corrections[:-1] if entry.undo else (*corrections, entry)
            self._by_clip[clip] = History(corrections, revision + 1)

    def of(self, address: Address) -> History:
        return self._by_clip.get((audio_stem(address.audio), address.span), History())

    def in_force(self) -> list[Correction]:
        latest = (history.current for history in self._by_clip.values())
        return [
            correction for correction in latest if correction and not correction.changes_nothing
        ]


def journal_of(row: Row) -> Path:
    in_table = place_in_table(row)
    return _journal_beside(in_table.table if in_table else row.source)


def address_of(row: Row) -> Address:
    """`row` is as its corpus lists it."""
    journal = journal_of(row)
    if in_table := place_in_table(row):  # its audio file is only a copy in the cache
        return Address(journal, f"{in_table.table.name}#{in_table.number}", row.span)
    return Address(journal, _way_to(row.audio.parent, journal.parent) + row.audio.name, row.span)


def with_corrections(rows: Sequence[Row | Rejection]) -> list[Row | Rejection]:
    """The rows as the journals beside their lists correct them."""
    corrected = list(rows)
    listed_by_journal: dict[Path, dict[int, Row]] = defaultdict(dict)
    for index, item in enumerate(rows):
        if row := item if isinstance(item, Row) else item.row:
            listed_by_journal[journal_of(row)][index] = row
    for journal, listed in listed_by_journal.items():
        if not journal.exists():
            continue
        histories = Histories(journal)
        addresses = {index: address_of(row) for index, row in listed.items()}
        applied = set()
        for index, address in addresses.items():
            if correction := histories.of(address).current:
                corrected[index] = _corrected(rows[index], listed[index], correction, journal)
                applied.add(correction)
        if applied:
            logger.info(f"{journal} corrects {counted(len(applied), 'clip')}.")
        # A manifest that was made from the corrected corpus lists a trim as the clip's span.
        starts = {
            (address.audio, address.span[0]) for address in addresses.values() if address.span
        }
        unapplied = [
            entry
            for entry in histories.in_force()
            if entry not in applied and not (entry.trim and (entry.audio, entry.trim[0]) in starts)
        ]
        _warn_of_lost_clips(journal, unapplied, list(addresses.values()))
    return corrected


def _corrected(
    item: Row | Rejection, listed: Row, correction: Correction, journal: Path
) -> Row | Rejection:
    row = listed._replace(
        span=correction.trim or listed.span,
        is_approved=listed.is_approved or correction.verdict == "keep",
        as_listed=listed,
    )
    fault = item.reason if isinstance(item, Rejection) else None
    if correction.text and correction.mends(listed):
        doubts = tuple(text_doubts(correction.text, ""))
        row = row._replace(text=correction.text, normalised=None, doubts=doubts)
        if fault and kind_of(fault) in TEXT_FAULTS:
            fault = None
    elif correction.text and correction.text != listed.spoken:
        row = row.doubted(f"texts differ: it was edited after a review made it {correction.text!r}")
    if correction.verdict == "leave_out":
        fault = f"{REMOVED}: see {journal}"
    return row.rejected(fault) if fault else row


def _warn_of_lost_clips(
    journal: Path, unapplied: Sequence[Correction], listed: Sequence[Address]
) -> None:
    """Names corrections whose clip was renamed or cut anew. Other lists' clips are passed over."""
    recordings = {address.audio for address in listed}

    def is_lost(audio: str) -> bool:
        is_there = any((journal.parent / name).exists() for name in (audio, audio.split("#")[0]))
        return audio in recordings or not is_there

    if lost := [correction.audio for correction in unapplied if is_lost(correction.audio)]:
        logger.warning(
            f"{journal} corrects clips that are gone, renamed or cut anew: {some_of(lost)}. "
            "Review them again if they are still in the corpus, and delete their old lines there."
        )


@lru_cache(maxsize=1024)
def _journal_beside(source: Path) -> Path:
    return source.with_name(JOURNAL)


@lru_cache(maxsize=1024)
def _way_to(audio_folder: Path, journal_folder: Path) -> str:
    """The start of an audio file's path. It stays the same when the corpus is moved or linked."""
    if not audio_folder.is_relative_to(journal_folder):
        audio_folder = audio_folder.resolve()
        journal_folder = journal_folder.resolve()
    way = Path(os.path.relpath(audio_folder, journal_folder))
    return "".join(f"{part}/" for part in way.parts)
