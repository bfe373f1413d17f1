"""Decides whether a take says what the script says.

A recogniser proposes what was said, but it mishears more words than people misread. So each of its
differences from the script is put to the model of the reader's own phones, which has to agree.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np
from rapidfuzz.distance import Levenshtein

from data.text.front_ends import FrontEnd
from data.text.pronunciations import bare, pronunciations
from inference.read_aloud.features import FRAME_SECONDS
from inference.read_aloud.following import Heard
from inference.read_aloud.phone_model import PhoneModel
from inference.read_aloud.script import Phrase, ScriptWord
from inference.read_aloud.search import aligned_states
from inference.read_aloud.takes import Take

# All are in log-likelihoods, which Gaussians of so many channels overstate about six times.
_WORST_FRAME = -72.0
_GAIN_OF_OTHER_WORDS = 90.0
_GAIN_OF_LIKE_WORDS = 300.0  # which an accent alone may favour, as "waited" for "waded"
_USUAL_MISFIT = 6.0  # of a frame, below its best state
_MAX_MISFIT = 700.0  # of a run of frames, beyond the usual
_MAX_MISFIT_UNAIDED = 500.0  # where there is no recogniser
_ALIKE = 0.5  # the share of letters or phones that like words have in common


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

    def fault_of(self, take: Take, heard: Heard, recognised: str | None) -> str | None:
        """Why the take cannot be kept. `recognised` is None if no recogniser could hear it."""
        words = [word for number in take.phrases for word in self._phrases[number].words]
        changes = [] if recognised is None else list(self._changes(words, recognised))
        if recognised is not None and not changes:
            return None
        scores = self._scores(take, heard)
        states, places = self._aligned(words, scores)
        fit = scores[np.arange(len(scores)), states]
        for start, end, said in changes:
            gain = self._total(words[:start] + said + words[end:], scores) - fit.sum()
            if gain > _gain_to_believe(words[start:end], said):
                return f"misread: {_described(words[start:end], said)}"
        misfit, frame = _worst_run(-fit - _USUAL_MISFIT)
        if misfit > (_MAX_MISFIT_UNAIDED if recognised is None else _MAX_MISFIT):
            return f"misread: it does not sound as written near {words[places[frame]].text!r}"
        return None

    def _scores(self, take: Take, heard: Heard) -> np.ndarray:
        """`(frames, states)`, by a model that has not learnt from this take's own alignment."""
        model = self._model
        for reading in take.readings:
            model = model.without(
                heard.features.between(reading.start, reading.end), reading.states
            )
        start, end = (round(time / FRAME_SECONDS) for time in take.span)
        return np.maximum(model.scores(heard.features.between(start, end)), _WORST_FRAME)

    def _aligned(
        self, words: list[ScriptWord], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return aligned_states(words, scores, self._first_states)

    def _total(self, words: list[ScriptWord], scores: np.ndarray) -> float:
        states, _ = self._aligned(words, scores)
        return float(scores[np.arange(len(scores)), states].sum())

    def _changes(
        self, words: list[ScriptWord], recognised: str
    ) -> Iterator[tuple[int, int, list[ScriptWord]]]:
        """Each run of `words` that the recogniser heard otherwise, with what it heard."""
        language = self._front_end.language_for(recognised, None)
        said = []
        for text, phones in pronunciations(recognised, language, self._front_end):
            if known := [phone for phone in map(bare, phones) if phone in self._first_states]:
                said.append(ScriptWord(0, text, known))
        written_sounds, said_sounds = (
            [tuple(word.phones) for word in side] for side in (words, said)
        )
        matcher = SequenceMatcher(None, written_sounds, said_sounds, autojunk=False)
        for _, start, end, first, last in matcher.get_opcodes():
            if _phones(words[start:end]) != _phones(said[first:last]):
                yield start, end, said[first:last]


def _phones(words: list[ScriptWord]) -> list[str]:
    return [phone for word in words for phone in word.phones]


def _gain_to_believe(written: list[ScriptWord], said: list[ScriptWord]) -> float:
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


def _worst_run(excesses: np.ndarray) -> tuple[float, int]:
    """The largest sum of consecutive `(frames,)` values, and the frame in the middle of them."""
    totals = np.r_[0, excesses.cumsum()]
    rises = totals - np.minimum.accumulate(totals)
    end = int(rises.argmax())
    return float(rises[end]), (int(totals[: end + 1].argmin()) + end) // 2


def _described(written: list[ScriptWord], said: list[ScriptWord]) -> str:
    written_text, said_text = (" ".join(word.text for word in side) for side in (written, said))
    if not said:
        return f"{written_text!r} seems to be left out"
    if not written:
        return f"{said_text!r} seems to be added"
    return f"{written_text!r} sounds like {said_text!r}"
