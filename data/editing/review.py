"""A corpus under review: its clips, worst first, and the changes that a reviewer makes to them."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from data.cache import LostInWorkerError, file_stamp, load_arrays
from data.editing.corrections import Address, Correction, Histories, History, Verdict
from data.editing.locks import lock_of
from data.editing.survey import Finding, Survey, listed_audio
from data.editing.surveyor import Surveyor
from data.layouts.fields import clean
from data.rows import Bounds, Row, UnusableClipError
from utils.errors import UserError
from utils.journals import add_to_journal
from utils.settings import CorpusSettings

Status = Literal["rejected", "doubtful", "fine", "kept", "left_out"]
Selection = Literal["all", "faulty", "changed", "left_out"]
MIN_TRIMMED_SECONDS = 0.1

_WORST_FIRST: tuple[Status, ...] = ("rejected", "doubtful", "fine", "kept", "left_out")


class ConflictError(UserError):
    """The clip was changed elsewhere since the reviewer last saw it."""


class ReviewedClip(NamedTuple):
    finding: Finding
    history: History
    is_checked: bool  # whether the finding takes account of the latest change

    @property
    def text(self) -> str:
        listed = self.finding.listed
        correction = self.history.current
        if listed is None:
            return ""
        return str(correction.text) if correction and correction.mends(listed) else listed.spoken

    @property
    def trim(self) -> Bounds | None:
        """In seconds into the listed clip."""
        correction = self.history.current
        if correction is None or correction.trim is None:
            return None
        start, end = correction.trim
        offset = correction.span[0] if correction.span else 0.0
        return round(start - offset, 6), round(end - offset, 6)

    @property
    def verdict(self) -> Verdict | None:
        return self.history.current.verdict if self.history.current else None

    @property
    def status(self) -> Status:
        if self.verdict == "leave_out":
            return "left_out"
        if self.finding.is_rejected:
            return "rejected"
        if self.verdict == "keep":
            return "kept"
        return "doubtful" if self.finding.reasons else "fine"

    @property
    def selections(self) -> list[Selection]:
        selections: list[Selection] = ["all"]
        if self.status in ("rejected", "doubtful"):
            selections.append("faulty")
        if self.status == "left_out":
            selections.append("left_out")
        if self.history.corrections:
            selections.append("changed")
        return selections


class Totals(NamedTuple):
    clips: Counter[Selection]
    seconds: float  # that train


class Review:
    """Its methods may be called from several threads."""

    def __init__(self, corpus: Path, config: CorpusSettings) -> None:
        self.survey: Survey | None = None
        self.surveyor = Surveyor(corpus, config, self.take_survey)
        self._findings: dict[str, Finding] = {}
        self._journals: dict[Path, tuple[list[int], Histories]] = {}  # each with its file's stamp
        self._unchecked: dict[str, int] = {}  # each changed clip's request for a survey
        self._changing = threading.Lock()
        self._decoding = threading.Lock()  # the decoder keeps its place in a long recording

    def clips(self, keys: Iterable[str] | None = None) -> list[ReviewedClip]:
        """The clips of these keys that are still in the corpus, or else all."""
        by_key = self._findings
        findings = [by_key[key] for key in (by_key if keys is None else keys) if key in by_key]
        journals = {finding.address.journal for finding in findings if finding.address}
        histories = {journal: self._histories(journal) for journal in journals}

        def reviewed(finding: Finding) -> ReviewedClip:
            address = finding.address
            history = histories[address.journal].of(address) if address else History()
            return ReviewedClip(finding, history, finding.key not in self._unchecked)

        return list(map(reviewed, findings))

    def worst_first(self, selection: Selection, search: str) -> list[str]:
        """The keys of the selected clips whose name, speaker, text or reasons hold `search`."""
        wanted = clean(search).casefold()

        def matches(clip: ReviewedClip) -> bool:
            texts = clip.finding.name, clip.finding.speaker, clip.text, *clip.finding.reasons
            return any(wanted in text.casefold() for text in texts)

        def rank(clip: ReviewedClip) -> tuple[int, int, float]:
            finding = clip.finding
            return _WORST_FIRST.index(clip.status), -len(finding.reasons), -finding.badness

        selected = (clip for clip in self.clips() if selection in clip.selections and matches(clip))
        return [clip.finding.key for clip in sorted(selected, key=rank)]

    def totals(self) -> Totals:
        clips = self.clips()
        counts = Counter(selection for clip in clips for selection in clip.selections)
        seconds = sum(clip.finding.seconds for clip in clips if clip.verdict != "leave_out")
        return Totals(counts, seconds)

    def audio(self, key: str) -> tuple[np.ndarray, int]:
        """The untrimmed clip as 16-bit `(samples,)`, with its sample rate."""
        finding, listed, _ = self._editable(key)
        if finding.decoded:
            with suppress(LostInWorkerError):  # the cache may be deleted at any time
                return load_arrays(finding.decoded)["audio"], finding.decoded.facts["sample_rate"]
        try:
            with self._decoding:
                facts, arrays = listed_audio(listed)
        except UnusableClipError as error:
            raise UserError(f"{str(error).partition(': ')[2]}.") from None
        return arrays["audio"], facts["sample_rate"]

    def correct(
        self, key: str, revision: int, text: str, trim: Bounds | None, verdict: Verdict | None
    ) -> ReviewedClip:
        """Gives the clip this text, trim and verdict. `revision` is that which the reviewer saw."""
        _, listed, address = self._editable(key)
        text = clean(text)
        is_mended = text != listed.spoken
        if is_mended and not text:
            raise UserError("The text is empty. Type what is said, or leave the clip out.")
        correction = Correction(
            audio=address.audio,
            span=address.span,
            text=text if is_mended else None,
            listed_text=listed.spoken if is_mended else None,
            trim=self._trim_in_file(key, listed, trim) if trim else None,
            verdict=verdict,
        )
        return self._add(key, revision, address, correction)

    def undo(self, key: str, revision: int) -> ReviewedClip:
        _, _, address = self._editable(key)
        undoing = Correction(audio=address.audio, span=address.span, undo=True)
        return self._add(key, revision, address, undoing)

    def _add(self, key: str, revision: int, address: Address, entry: Correction) -> ReviewedClip:
        with self._changing, lock_of(address.journal):
            if self._histories(address.journal).of(address).revision != revision:
                raise ConflictError(
                    "Another tab has changed this clip, so your change is not saved."
                )
            add_to_journal(address.journal, entry)
            self.surveyor.request()
            self._unchecked[key] = self.surveyor.requests
            return self.clips([key])[0]

    def _trim_in_file(self, key: str, listed: Row, trim: Bounds) -> Bounds:
        audio, sample_rate = self.audio(key)
        start = trim[0]
        end = min(trim[1], len(audio) / sample_rate)
        if start < 0 or end - start < MIN_TRIMMED_SECONDS:
            raise UserError(f"A trim must keep at least {MIN_TRIMMED_SECONDS} s of the clip.")
        offset = listed.span[0] if listed.span else 0.0
        return round(offset + start, 6), round(offset + end, 6)

    def _editable(self, key: str) -> tuple[Finding, Row, Address]:
        finding = self._findings.get(key)
        if finding is None:
            raise UserError("This clip is not in the list. Press Check again.")
        if finding.listed is None or finding.address is None:
            raise UserError(f"This line cannot be changed here. Mend {finding.place}.")
        return finding, finding.listed, finding.address

    def _histories(self, journal: Path) -> Histories:
        stamp = file_stamp(journal)
        if journal not in self._journals or self._journals[journal][0] != stamp:
            self._journals[journal] = stamp, Histories(journal)
        return self._journals[journal][1]

    def take_survey(self, survey: Survey, requests: int) -> None:
        with self._changing:
            self._findings = {finding.key: finding for finding in survey.findings}
            self._unchecked = {
                key: request for key, request in self._unchecked.items() if request > requests
            }
            self.survey = survey
