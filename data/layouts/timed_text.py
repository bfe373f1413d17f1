"""A recording with timed text beside it. Its clips are whole sentences, cut in its pauses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data.audio.pauses import Pause, Pauses
from data.cache import Entry, FeatureCache, Features, cache_root, load_arrays
from data.code_digest import code_digest
from data.layouts.audio_files import audio_stem, folded, is_audio
from data.layouts.cues import CUE_SUFFIXES, SUBTITLE_SUFFIXES, Cue, is_label_file, read_cues
from data.layouts.fields import clean
from data.rows import Rejection, Row
from data.text.script_sentences import joined
from data.text.sentence_ends import CLOSERS, SENTENCE_MARKS, sentence_starts
from utils.errors import UserError, some_of
from utils.settings import DatasetSettings

_MAX_SECONDS = 15.0  # of a clip, unless no pause allows a shorter one
_SUBTITLE_SLACK_SECONDS = 0.8  # how far from a cue's edge its pause may be
_LABEL_SLACK_SECONDS = 0.25
_FULL_PAUSE_SECONDS = 0.4  # a shorter pause must be nearer to be chosen, as it may be within a word
_MAX_JOINED_GAP_SECONDS = 1.5
_PUNCTUATED_SHARE = 0.1  # of the cues end a sentence
_ENDING_GAP_SECONDS = 0.3  # which ends a sentence in text without punctuation


class _Stretch(NamedTuple):
    cues: list[Cue]
    before: Pause | None
    after: Pause | None

    @property
    def text(self) -> str:
        return reduce(_continued, (cue.text for cue in self.cues))

    def joined_to(self, following: "_Stretch") -> "_Stretch":
        return _Stretch(self.cues + following.cues, self.before, following.after)


def cue_files(folder: Path, names: Sequence[str]) -> dict[str, list[Path]]:
    """The timed text of the folder's recordings, by their stems.

    It is named after its recording, as `talk.srt` and `talk.en.srt` are, unless both are alone.
    """
    stems = {folded(audio_stem(name)): audio_stem(name) for name in names if is_audio(name)}
    timed = [folder / name for name in names if name.lower().endswith(CUE_SUFFIXES)]
    timed.sort(key=lambda file: CUE_SUFFIXES.index(file.suffix.lower()))
    exact: dict[str, list[Path]] = {}
    by_language: dict[str, list[Path]] = defaultdict(list)
    for file in timed:
        if stem := stems.get(folded(audio_stem(file.stem))):
            exact.setdefault(stem, [file])
        elif stem := stems.get(folded(Path(file.stem).stem)):
            by_language[stem].append(file)
    if len(stems) == 1 and not (exact or by_language):
        texts = (folder / name for name in names if name.lower().endswith(".txt"))
        if len(alone := [*timed, *filter(is_label_file, texts)]) == 1:
            return dict.fromkeys(stems.values(), alone)
    return {**by_language, **exact}


def read_timed_text(
    recording: Path, files: Sequence[Path], speaker: str, settings: DatasetSettings
) -> list[Row | Rejection]:
    """`files` are the recording's `cue_files`. `speaker` is for cues that name none."""
    if len({file.stem for file in files}) > 1:
        raise UserError(
            f"{recording} has several subtitles: {some_of(file.name for file in files)}. "
            "Give the one in the spoken language as the corpus, or move the others away."
        )
    source = files[0]
    whole = Row(clean(recording.stem), recording, "", source, 1, speaker)
    try:
        cues = read_cues(source, settings)
    except UserError as error:
        return [whole.rejected(f"unreadable transcript: {error.message}")]
    if not any(cue.text for cue in cues):
        return [whole.rejected(f"no transcript: {source.name} only describes sounds")]
    cache = FeatureCache(cache_root(settings.cache_dir), "pauses", {"code": code_digest(_pauses)})
    [entry] = cache.fill([whole], _pauses)
    if not isinstance(entry, Entry):
        return [whole.rejected(str(entry))]
    pauses = Pauses(**load_arrays(entry), speech_db=entry.facts["speech_db"])
    is_subtitles = source.suffix.lower() in SUBTITLE_SUFFIXES
    slack = _SUBTITLE_SLACK_SECONDS if is_subtitles else _LABEL_SLACK_SECONDS
    stretches = _uncuttable_joined(_between_pauses(_with_overlaps_marked(cues), pauses, slack))
    runs = _sentences(stretches, _is_punctuated(cues))
    longest = min(_MAX_SECONDS, settings.max_seconds - 1)
    sentences = (part for run in runs for part in _divided(run, longest))
    return [_row(stretch, whole, pauses.seconds) for stretch in sentences if stretch.text]


def _is_punctuated(cues: list[Cue]) -> bool:
    """Automatic captions, and the words of a TextGrid, have no sentence marks."""
    last_signs = (cue.text.rstrip(CLOSERS)[-1:] for cue in cues)
    return sum(sign in SENTENCE_MARKS for sign in last_signs if sign) > _PUNCTUATED_SHARE * len(
        cues
    )


def _pauses(row: Row) -> Features:
    pauses = Pauses.of_recording(row.audio)
    arrays = {"quiet": pauses.quiet, "loud": pauses.loud, "bounds": pauses.bounds}
    return Features({"speech_db": pauses.speech_db}, arrays)


def _with_overlaps_marked(cues: list[Cue]) -> list[Cue]:
    """Leaves out the descriptions of sounds, and marks speech during another person's."""
    spoken = [cue for cue in cues if cue.text]
    for index, (first, second) in enumerate(pairwise(list(spoken))):
        if first.speaker != second.speaker and first.end - second.start > _FULL_PAUSE_SECONDS:
            for place in (index, index + 1):
                spoken[place] = spoken[place]._replace(fault="several speakers: they talk at once")
    return spoken


def _between_pauses(cues: list[Cue], pauses: Pauses, slack: float) -> Iterator[_Stretch]:
    """Each cue, with the pauses at its edges. Cues that follow closely share one."""
    befores: list[Pause | None] = []
    afters: list[Pause | None] = []
    for previous, cue in pairwise([None, *cues, None]):
        # No cut goes past the middle of a cue.
        earliest = (previous.start + previous.end) / 2 if previous else -np.inf
        latest = (cue.start + cue.end) / 2 if cue else np.inf
        edges = [*([previous.end] if previous else []), *([cue.start] if cue else [])]
        if edges[-1] - edges[0] < _MAX_JOINED_GAP_SECONDS / 2:
            afters.append(_pause_near(pauses, min(edges), max(edges), slack, earliest, latest))
            befores.append(afters[-1])
        else:
            afters.append(_pause_near(pauses, edges[0], edges[0], slack, earliest, edges[1]))
            befores.append(_pause_near(pauses, edges[1], edges[1], slack, edges[0], latest))
    for cue, before, after in zip(cues, befores, afters[1:], strict=False):
        yield _Stretch([cue], before, after)


def _pause_near(
    pauses: Pauses, start: float, end: float, slack: float, earliest: float, latest: float
) -> Pause | None:
    """The pause that best fits a gap from `start` to `end`, between `earliest` and `latest`."""

    def merit(pause: Pause) -> float:
        distance = max(0.0, pause.start - end, start - pause.end)
        is_edge = pause.start <= 0 or pause.end >= pauses.seconds
        length = 1.0 if is_edge else min(1.0, pause.seconds / _FULL_PAUSE_SECONDS)
        return length - distance / slack

    nearby = pauses.within(max(start - slack, earliest), min(end + slack, latest))
    best = max(nearby, key=merit, default=None)
    return best if best and merit(best) > 0 else None


def _uncuttable_joined(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    """Joins the cues that no pause parts, and those that have no sound of their own."""
    parted: list[_Stretch] = []
    for stretch in stretches:
        last = parted[-1] if parted else None
        gap = stretch.cues[0].start - last.cues[-1].end if last else np.inf
        if last and gap < _MAX_JOINED_GAP_SECONDS:
            is_empty = last.before == last.after or stretch.before == stretch.after
            if is_empty or last.after is None or stretch.before is None:
                stretch = parted.pop().joined_to(stretch)
        parted.append(stretch)
    return parted


def _sentences(stretches: list[_Stretch], has_marks: bool) -> Iterator[list[_Stretch]]:
    run: list[_Stretch] = []
    for stretch in stretches:
        if run and not _continues(run[-1], stretch, has_marks):
            yield run
            run = []
        run.append(stretch)
    if run:
        yield run


def _continues(first: _Stretch, second: _Stretch, has_marks: bool) -> bool:
    last, following = first.cues[-1], second.cues[0]
    is_one_turn = last.speaker == following.speaker and not following.begins_turn
    if last.fault or following.fault or not is_one_turn:
        return False
    if first.after is None or first.after != second.before:  # some other sound lies between
        return False
    if not has_marks:
        return first.after.seconds < _ENDING_GAP_SECONDS
    both = _continued(last.text, following.text)
    second_start = len(both) - len(following.text)
    is_one_sentence = all(start != second_start for start, _ in sentence_starts(both))
    ends_with_stop = last.text.endswith((".", "!", "?")) and not last.text.endswith("..")
    has_capitals = last.text != last.text.lower()
    is_one_sentence = is_one_sentence and (has_capitals or not ends_with_stop)
    return is_one_sentence and first.after.seconds < _MAX_JOINED_GAP_SECONDS


def _divided(run: list[_Stretch], longest: float) -> Iterator[_Stretch]:
    """One sentence, in parts of at most `longest` seconds that end in its longest pauses."""
    while run:
        start = run[0].cues[0].start
        fitting = [
            count for count, part in enumerate(run[:200], 1) if part.cues[-1].end - start <= longest
        ]

        def pause_after(count: int, run: list[_Stretch] = run) -> float:
            after = run[count - 1].after
            return np.inf if count == len(run) else after.seconds if after else 0.0

        count = max(fitting[len(fitting) // 3 :], key=pause_after, default=1)
        yield reduce(_Stretch.joined_to, run[:count])
        run = run[count:]


def _continued(first: str, second: str) -> str:
    """Dots at the end of one subtitle and the start of the next only link the two."""
    if first.endswith(("...", "…")) and second.startswith(("...", "…")):
        return joined(first.rstrip(".… "), second.lstrip(".… "))
    return joined(first, second)


def _row(stretch: _Stretch, whole: Row, recording_seconds: float) -> Row | Rejection:
    first, last = stretch.cues[0], stretch.cues[-1]
    start = stretch.before.clip_start if stretch.before else first.start
    end = stretch.after.clip_end if stretch.after else last.end
    row = whole._replace(
        id=f"{whole.id}_{first.number:04}",
        text=stretch.text,
        line=first.number,
        speaker=first.speaker or whole.speaker,
        span=(start, end) if start < end else (first.start, max(last.end, first.start + 0.01)),
    )
    if fault := next((cue.fault for cue in stretch.cues if cue.fault), None):
        return row.rejected(fault)
    if first.start >= recording_seconds:
        return row.rejected(f"bad segment: {whole.audio} ends before {first.start:.2f} s")
    if any(cue.speaker != first.speaker or cue.begins_turn for cue in stretch.cues[1:]):
        return row.rejected("several speakers: no pause parts them")
    if not (stretch.before and stretch.after):
        return row.rejected("no pause: there is none near its edge, where music or noise may go on")
    if start >= end:
        return row.rejected("silent: nothing is said at this time")
    return row
