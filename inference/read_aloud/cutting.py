"""From recordings of one script to their clips, and to what was left out."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from data.audio.pauses import Pauses
from data.cut_corpus import mono_span
from data.rows import Bounds, UnusableClipError
from data.text.front_ends import FrontEnd
from data.text.script_sentences import joined
from inference.read_aloud.features import CHANNELS, Encoder, StoredFeatures
from inference.read_aloud.following import Follower, Heard, add_readings
from inference.read_aloud.misreadings import Proofreader
from inference.read_aloud.phone_model import PhoneModel, Sums
from inference.read_aloud.script import Phrase
from inference.read_aloud.search import first_states_of
from inference.read_aloud.seed import phrases_with_other_sounds, seed_means
from inference.read_aloud.takes import Take, joined_into_clips, last_good_takes, takes_of
from inference.recognition import Recogniser
from utils.console import progress

_TAKES_AT_ONCE = 16
_MIN_RECORDING_SECONDS = 0.5
_MIN_UNSCRIPTED_SECONDS = 0.4  # of loud sound between two takes, which is more than a cough has
_SHOWN_CHARACTERS = 300


class Piece(NamedTuple):
    """A clip, or something that is left out for the `reason`."""

    text: str
    line: int  # of the script
    span: Bounds | None  # None for text that was not read
    reason: str | None = None


class ScriptCutter:
    """`work` is a folder for what a stopped command need not compute again."""

    def __init__(self, front_end: FrontEnd, recogniser: Recogniser | None, work: Path) -> None:
        self._front_end = front_end
        self._recogniser = recogniser
        self._work = work
        self._encoder = Encoder()

    def pieces(
        self, phrases: Sequence[Phrase], recordings: Mapping[str, Path]
    ) -> dict[str, list[Piece]]:
        """The pieces of each recording, by a key that differs for every sound.

        The recordings are in the order in which they were read. The first gets the unread text too.
        """
        heard = {key: self._heard(key, path) for key, path in recordings.items()}
        lesson = [*phrases, *phrases_with_other_sounds(phrases, self._front_end)]
        first_states = first_states_of(lesson)
        seed = seed_means(lesson, first_states, self._front_end, self._encoder)
        follower = Follower(phrases, first_states)
        model = follower.learnt(list(heard.values()), seed)
        sums = Sums.empty(len(seed), CHANNELS)
        takes = {}
        for key, recording in heard.items():
            readings = list(follower.readings(recording, model))
            add_readings(sums, recording, readings)
            takes[key] = takes_of(readings, recording.pauses)
        if sums.counts.any():
            model = PhoneModel.fitted(sums, seed)
        proofreader = Proofreader(phrases, first_states, self._front_end, model)
        judged: list[Take] = []
        for key, path in recordings.items():
            judged += self._proofread(takes[key], heard[key], key, path, proofreader)

        chosen = iter(last_good_takes(judged))
        pieces = {}
        for key, recording in heard.items():
            its_takes = [next(chosen) for _ in takes[key]]
            faulty = [take for take in its_takes if take.fault]
            clips = joined_into_clips(its_takes, phrases)
            pieces[key] = [_piece(take, phrases) for take in (*clips, *faulty)]
            pieces[key] += _unscripted(its_takes, recording.pauses, phrases)
        pieces[next(iter(pieces))] += _unread(judged, phrases, self._front_end.language)
        return pieces

    def forget(self, key: str) -> None:
        """Removes the work on a recording, once its clips are safe."""
        for file in self._work.glob(f"{key}.*"):
            file.unlink()

    def _heard(self, key: str, path: Path) -> Heard:
        pauses = Pauses.of_recording(path)
        if not pauses.seconds > _MIN_RECORDING_SECONDS:
            raise UnusableClipError(f"silent: {path} lasts only {pauses.seconds:.1f} s")
        features = StoredFeatures(path, pauses, self._encoder, self._work / f"{key}.features")
        return Heard(path.name, features, pauses)

    def _proofread(
        self, takes: list[Take], heard: Heard, key: str, path: Path, proofreader: Proofreader
    ) -> list[Take]:
        whole = [take for take in takes if take.fault is None]
        spans = [take.span for take in whole]
        recognised = self._recognised(spans, path, self._work / f"{key}.heard.jsonl")
        texts = list(progress(recognised, len(spans), f"Recognising the words in {path.name}"))
        faults = progress(
            proofreader.faults(whole, heard, texts), len(whole), "Comparing the words"
        )
        return [take if take.fault else take._replace(fault=next(faults)) for take in takes]

    def _recognised(self, spans: list[Bounds], path: Path, notes: Path) -> Iterator[str | None]:
        """What the recogniser hears in each span. It is noted, for a command that is run again."""
        recogniser = self._recogniser
        if recogniser is None:
            yield from (None for _ in spans)
            return
        known = {}
        for line in notes.read_bytes().splitlines() if notes.exists() else []:
            with suppress(ValueError):  # a stop may have torn it
                name, language, start, end, text = json.loads(line)
                if (name, language) == (recogniser.name, recogniser.language):
                    known[start, end] = text
        for first in range(0, len(spans), _TAKES_AT_ONCE):
            batch = spans[first : first + _TAKES_AT_ONCE]
            if new := [span for span in batch if span not in known]:
                texts = recogniser.transcribe([mono_span(path, span) for span in new])
                known.update(zip(new, texts, strict=True))
                with notes.open("a", encoding="ascii") as file:
                    for span in new:
                        note = [recogniser.name, recogniser.language, *span, known[span]]
                        file.write("\n" + json.dumps(note))
            yield from (known[span] for span in batch)


def _text_of(phrases: Sequence[Phrase]) -> str:
    return reduce(joined, (phrase.text for phrase in phrases))


def _piece(take: Take, phrases: Sequence[Phrase]) -> Piece:
    read = [phrases[number] for number in take.phrases]
    return Piece(_text_of(read), read[0].line, take.span, take.fault)


def _unscripted(
    takes: Sequence[Take], pauses: Pauses, phrases: Sequence[Phrase]
) -> Iterator[Piece]:
    """The speech between the takes: chat, false starts, and lines that were read beyond knowing."""
    edges = [0.0, *(time for take in takes for time in take.span), pauses.seconds]
    lines = [1, *(phrases[take.phrases[-1]].line for take in takes)]
    for line, (start, end) in zip(lines, list(pairwise(edges))[::2], strict=True):
        if pauses.loud_seconds(start, end) >= _MIN_UNSCRIPTED_SECONDS:
            reason = f"not in the script: {end - start:.1f} s of other speech, or a false start"
            yield Piece("", line, (start, round(end, 3)), reason)


def _unread(takes: Sequence[Take], phrases: Sequence[Phrase], language: str) -> Iterator[Piece]:
    """A piece for each run of phrases that were never found."""
    found = {number for take in takes for number in take.phrases}

    def reason_of(number: int) -> str | None:
        if not phrases[number].words:
            return f"unknown symbols: '{language}' cannot pronounce this"
        return None if number in found else "not read: it was not found in the recording"

    for reason, numbers in groupby(range(len(phrases)), reason_of):
        if reason:
            run = [phrases[number] for number in numbers]
            text = _text_of(run[:_SHOWN_CHARACTERS])
            if len(text) > _SHOWN_CHARACTERS:
                text = f"{text[:_SHOWN_CHARACTERS]}… (to line {run[-1].line})"
            yield Piece(text, run[0].line, None, reason)
