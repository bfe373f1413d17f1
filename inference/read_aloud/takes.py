"""Takes: readings between two pauses, which can be cut out without harming a word."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from data.audio.cutting import MAX_SECONDS
from data.audio.pauses import Pause, Pauses
from data.rows import Bounds
from inference.read_aloud.features import FRAME_SECONDS
from inference.read_aloud.script import PAUSE, Phrase
from inference.read_aloud.search import Reading

# A pause belongs to a reading's edge if it lies within so many seconds inside it, or outside it.
_INSIDE_SECONDS, _OUTSIDE_SECONDS = 0.04, 0.25
_MAX_TAKE_SECONDS = 25
_MAX_INNER_PAUSE_SECONDS = 1.5
_SHORT_SECONDS = 1.5
_MAX_JOINED_PAUSE_SECONDS = 1.0


class Take(NamedTuple):
    readings: list[Reading]  # of phrases that follow each other
    before: Pause | None
    after: Pause | None
    fault: str | None = None

    @property
    def phrases(self) -> range:
        return range(self.readings[0].phrase, self.readings[-1].phrase + 1)

    @property
    def span(self) -> Bounds:
        start = self.before.clip_start if self.before else self.readings[0].start * FRAME_SECONDS
        end = self.after.clip_end if self.after else self.readings[-1].end * FRAME_SECONDS
        return round(start, 3), round(end, 3)

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]

    def joined_to(self, following: "Take") -> "Take":
        return Take(self.readings + following.readings, self.before, following.after)


def takes_of(readings: Sequence[Reading], pauses: Pauses) -> list[Take]:
    """Phrases that the reader ran together are one take."""
    takes: list[Take] = []
    for reading in readings:
        start, end = reading.start * FRAME_SECONDS, reading.end * FRAME_SECONDS
        before = pauses.longest_within(start - _OUTSIDE_SECONDS, start + _INSIDE_SECONDS)
        after = pauses.longest_within(end - _INSIDE_SECONDS, end + _OUTSIDE_SECONDS)
        take = Take([reading], before, after)
        reads_on = bool(takes) and takes[-1].phrases.stop == reading.phrase
        last_end = takes[-1].readings[-1].end * FRAME_SECONDS if reads_on else -math.inf
        if start - last_end < 2 * _OUTSIDE_SECONDS:
            # A pause that lies within either one's words does not part the two.
            between = pauses.longest_within(last_end - _INSIDE_SECONDS, start + _INSIDE_SECONDS)
            takes[-1] = takes[-1]._replace(after=between)
            take = take._replace(before=between) if between else takes.pop().joined_to(take)
        takes.append(take)
    return [take._replace(fault=_fault_in_timing(take)) for take in takes]


def last_good_takes(takes: Sequence[Take]) -> list[Take]:
    """Marks each good take whose phrases were read well again later."""
    read_later: set[int] = set()
    marked = []
    for take in reversed(takes):
        if take.fault is None and not read_later.isdisjoint(take.phrases):
            take = take._replace(fault="read again: a later reading is kept")
        if take.fault is None:
            read_later.update(take.phrases)
        marked.append(take)
    return marked[::-1]


def joined_into_clips(takes: Sequence[Take], phrases: Sequence[Phrase]) -> Iterator[Take]:
    """The good takes. Parts of a sentence, and very short sentences, are joined where they fit."""
    clip = None
    for take in (take for take in takes if take.fault is None):
        if clip and _belong_together(clip, take, phrases):
            clip = clip.joined_to(take)
            continue
        if clip:
            yield clip
        clip = take
    if clip:
        yield clip


def _belong_together(first: Take, second: Take, phrases: Sequence[Phrase]) -> bool:
    pause = first.after
    if pause is None or pause != second.before or first.phrases.stop != second.phrases.start:
        return False
    is_short = min(first.seconds, second.seconds) < _SHORT_SECONDS
    is_wanted = is_short or not phrases[first.phrases[-1]].ends_sentence
    fits = first.joined_to(second).seconds <= MAX_SECONDS
    return is_wanted and fits and pause.seconds <= _MAX_JOINED_PAUSE_SECONDS


def _fault_in_timing(take: Take) -> str | None:
    if not (take.before and take.after) or take.before == take.after:
        side = "follows" if take.before else "precedes"
        return f"no pause: another sound {side} it too closely to be cut off"
    if take.seconds > _MAX_TAKE_SECONDS:
        return f"no pause: it runs on for {take.seconds:.0f} s"
    for reading in take.readings:
        for state, frames in groupby(reading.states.tolist()):
            seconds = len(list(frames)) * FRAME_SECONDS
            if state == PAUSE and seconds > _MAX_INNER_PAUSE_SECONDS:
                return f"interrupted: the reader stops for {seconds:.1f} s within it"
    return None
