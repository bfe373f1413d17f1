"""Decides whether a take says what the script says.

A recogniser proposes what was said, but it mishears more words than people misread. So each of its
differences from the script is put to the model of the reader's own phones, which has to agree.
"""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from data.text.front_ends import FrontEnd
from data.text.pronunciations import bare, pronunciations
from inference.read_aloud.features import FRAME_SECONDS
from inference.read_aloud.following import Heard
from inference.read_aloud.phone_model import PhoneModel
from inference.read_aloud.script import PAUSE, STATES_PER_PHONE, Phrase, ScriptWord
from inference.read_aloud.search import aligned_states
from inference.read_aloud.takes import Take

Words = list[ScriptWord]

# These are log-likelihoods, which Gaussians of so many channels overstate about six times.
_WORST_FRAME = -72.0
_GAIN_OF_OTHER_WORDS = 70.0
_GAIN_OF_LIKE_WORDS = 300.0  # which an accent alone may favour, as "waited" for "waded"
_USUAL_MISFIT = 6.0  # of a frame, below its best state
_MAX_MISFIT = 700.0  # of a run of frames, beyond the usual
# Without a recogniser, the limit is so many times the median misfit, and at least this.
_UNAIDED_FACTOR, _MIN_UNAIDED_MISFIT = 3.0, 150.0

_ALIKE = 0.5  # the share of letters or phones that like words have in common
# The share of differing phones at which a take is another text, whatever the phone model says.
_OTHER_TEXT, _OTHER_TEXT_MARGIN = 0.48, 0.3
_MIN_PHONES = 10  # in fewer, one misheard word is most of them
_SQUEEZED_PHONES, _SQUEEZED_FRAMES = 6, 7
_MIN_TAKES = 4
_MIN_SHARE = 0.6  # of the speech that is in takes, and of the takes that read on


class _Alignment(NamedTuple):
    """Each of these is `(frames,)`."""

    states: np.ndarray
    places: np.ndarray  # of the words
    fit: np.ndarray  # the state's score

    def worst_run(self) -> tuple[float, int]:
        """The largest misfit of consecutive frames, and the word in the middle of them."""
        totals = np.r_[0, (-self.fit - _USUAL_MISFIT).cumsum()]
        rises = totals - np.minimum.accumulate(totals)
        end = int(rises.argmax())
        middle = (int(totals[: end + 1].argmin()) + end) // 2
        return float(rises[end]), int(self.places[min(middle, len(self.places) - 1)])

    def squeezed_word(self) -> int | None:
        """Where it rushes through more phones than anyone could say, if it does."""
        is_first_state = (self.states != PAUSE) & ((self.states - 1) % STATES_PER_PHONE == 0)
        onsets = np.flatnonzero(is_first_state & (np.diff(self.states, prepend=PAUSE) != 0))
        frames = onsets[_SQUEEZED_PHONES:] - onsets[:-_SQUEEZED_PHONES]
        squeezed = np.flatnonzero(frames <= _SQUEEZED_FRAMES)
        return int(self.places[onsets[squeezed[0]]]) if len(squeezed) else None


class Proofreader:
    def __init__(
        self,
        phrases: Sequence[Phrase],
        first_states: Mapping[str, int],
        front_end: FrontEnd,
        model: PhoneModel,
    ) -> None:
        self._phrases = phrases
        self._first_states = first_states
        self._front_end = front_end
        self._model = model

    def faults(
        self, takes: Sequence[Take], heard: Heard, recognised: Sequence[str | None]
    ) -> Iterator[str | None]:
        """Why each take cannot be kept, or None. `recognised` has None where nothing was heard."""
        said = [self._words_of(text or "") for text in recognised]
        differences = [
            Levenshtein.normalized_distance(_phones(self._written(take)), _phones(words))
            for take, words in zip(takes, said, strict=True)
        ]
        # If the reader plainly follows the script, a recogniser that differs lacks the language.
        is_plain = _follows_the_script(takes, heard)
        usual = statistics.median(differences) if is_plain else 0.0
        if usual >= _OTHER_TEXT:
            yield from self._unaided_faults(takes, heard)
            return
        limit = max(_OTHER_TEXT, usual + _OTHER_TEXT_MARGIN)
        for take, words, difference in zip(takes, said, differences, strict=True):
            written = self._written(take)
            if difference > limit and (len(_phones(written)) >= _MIN_PHONES or not is_plain):
                yield f"misread: {_described(written, words)}"
            else:
                yield self._fault_of(take, heard, words) if difference else None

    def _fault_of(self, take: Take, heard: Heard, said: Words) -> str | None:
        written = self._written(take)
        scores = self._scores(take, heard)
        alignment = self._aligned(written, scores)
        for start, end, other in _changes(written, said):
            changed = self._aligned(written[:start] + other + written[end:], scores)
            if changed.fit.sum() - alignment.fit.sum() > _gain_to_believe(
                written[start:end], other
            ):
                return f"misread: {_described(written[start:end], other)}"
        return _fault_in_sound(written, alignment, _MAX_MISFIT)

    def _unaided_faults(self, takes: Sequence[Take], heard: Heard) -> Iterator[str | None]:
        alignments = [
            self._aligned(self._written(take), self._scores(take, heard)) for take in takes
        ]
        usual = statistics.median(alignment.worst_run()[0] for alignment in alignments)
        limit = min(_MAX_MISFIT, max(_MIN_UNAIDED_MISFIT, _UNAIDED_FACTOR * usual))
        for take, alignment in zip(takes, alignments, strict=True):
            yield _fault_in_sound(self._written(take), alignment, limit)

    def _written(self, take: Take) -> Words:
        return [word for number in take.phrases for word in self._phrases[number].words]

    def _words_of(self, text: str) -> Words:
        """The text's words, without the phones that the model lacks."""
        language = self._front_end.language_for(text, None)
        words = []
        for word, phones in pronunciations(text, language, self._front_end):
            if known := [phone for phone in map(bare, phones) if phone in self._first_states]:
                words.append(ScriptWord(0, word, known))
        return words

    def _scores(self, take: Take, heard: Heard) -> np.ndarray:
        """`(frames, states)`, by a model that has not learnt from this take's own alignment."""
        model = self._model
        for reading in take.readings:
            features = heard.features.between(reading.start, reading.end)
            model = model.without(features, reading.states)
        start, end = (round(time / FRAME_SECONDS) for time in take.span)
        return np.maximum(model.scores(heard.features.between(start, end)), _WORST_FRAME)

    def _aligned(self, words: Words, scores: np.ndarray) -> _Alignment:
        states, places = aligned_states(words, scores, self._first_states)
        return _Alignment(states, places, scores[np.arange(len(scores)), states])


def _follows_the_script(takes: Sequence[Take], heard: Heard) -> bool:
    """Another text finds chance likenesses too, but they are few, and in no order."""
    # A text of one sentence is found again and again in any speech, always in order.
    if len({take.phrases for take in takes}) < _MIN_TAKES:
        return False
    in_takes = sum(heard.pauses.loud_seconds(*take.span) for take in takes)
    steps = [second.phrases.start - first.phrases.stop for first, second in pairwise(takes)]
    reading_on = sum(-1 <= step <= 2 for step in steps)
    is_most = in_takes >= _MIN_SHARE * heard.pauses.loud_seconds(0, heard.pauses.seconds)
    return is_most and reading_on >= _MIN_SHARE * len(steps)


def _fault_in_sound(written: Words, alignment: _Alignment, max_misfit: float) -> str | None:
    if (place := alignment.squeezed_word()) is not None:
        return f"misread: words seem to be left out near {written[place].text!r}"
    misfit, place = alignment.worst_run()
    if misfit > max_misfit:
        return f"misread: it does not sound as written near {written[place].text!r}"
    return None


def _changes(written: Words, said: Words) -> Iterator[tuple[int, int, Words]]:
    """The start and end of each run of words that was heard otherwise, with what was heard."""
    written_sounds = [tuple(word.phones) for word in written]
    said_sounds = [tuple(word.phones) for word in said]
    matcher = SequenceMatcher(None, written_sounds, said_sounds, autojunk=False)
    for _, start, end, first, last in matcher.get_opcodes():
        if _phones(written[start:end]) == _phones(said[first:last]):
            continue
        yield start, end, said[first:last]
        if end - start == last - first > 1:  # the recogniser may be right about only one of them
            for offset in range(end - start):
                yield start + offset, start + offset + 1, [said[first + offset]]


def _gain_to_believe(written: Words, said: Words) -> float:
    """How much better the recogniser's words must fit, for a take to count as misread."""
    if not (written and said):
        return _GAIN_OF_OTHER_WORDS
    letters = ("".join(word.text for word in side).lower() for side in (written, said))
    likeness = max(
        Levenshtein.normalized_similarity(*letters),
        Levenshtein.normalized_similarity(_phones(written), _phones(said)),
    )
    if likeness < _ALIKE:
        return _GAIN_OF_OTHER_WORDS
    # Neither the front end nor the recogniser knows how most names are said.
    has_name = any(word.start and word.text[0].isupper() and word.text[1:] for word in written)
    return math.inf if has_name and len(said) <= len(written) + 1 else _GAIN_OF_LIKE_WORDS


def _phones(words: Words) -> list[str]:
    return [phone for word in words for phone in word.phones]


def _described(written: Words, said: Words) -> str:
    written_text, said_text = (" ".join(word.text for word in side) for side in (written, said))
    if not said:
        return f"{written_text!r} seems to be left out"
    if not written:
        return f"{said_text!r} seems to be added"
    return f"{written_text!r} sounds like {said_text!r}"
