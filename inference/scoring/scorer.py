"""Scores readings of a set of sentences, against their recordings where they have any."""

import itertools
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from data.audio.conversion import resample
from data.clips import Clip
from data.text.languages import language_family
from inference.recognition import ENGLISH_CTC, WHISPER, Recogniser
from inference.scoring import intervals
from inference.scoring.intervals import Measure, values_of
from inference.scoring.judges.naturalness import WINDOW_SECONDS, Sound
from inference.scoring.judges.panel import COPY_MEASURES, PACKAGES, RATING_MODELS, Panel
from inference.scoring.judges.words import character_errors, word_errors
from inference.scoring.memo import Memo
from inference.scoring.readings import Reading
from inference.scoring.sentences import Sentence
from utils.console import progress
from utils.errors import UserError, some_of
from utils.extras import require
from utils.settings import Score

DISTANCE_SCORES = ("mel_cepstral_distortion", "pitch_error")
_ERROR_COUNTERS = {"word_error": word_errors, "character_error": character_errors}


class Scorer:
    """Each judge is tried at once, so that a missing one is reported before any work is done.

    Similarity is to the speakers of `references`, which are the sentences' recordings by default.
    Recordings are at `sample_rate`.
    """

    def __init__(
        self,
        scores: Collection[Score],
        sentences: Sequence[Sentence],
        sample_rate: int,
        language: str,
        recogniser: str | None = None,
        references: Sequence[Clip] = (),
        memo: Memo | None = None,
    ) -> None:
        needed = dict.fromkeys(package for score in scores for package in PACKAGES[score])
        require("Scoring", *needed)
        self.scores = [name for name in PACKAGES if name in scores]
        self.sentences = sentences
        self._rate = sample_rate
        self._references = references
        is_english = all(language_family(sentence.language) == "en" for sentence in sentences)
        default_recogniser = ENGLISH_CTC if is_english else WHISPER
        self.panel = Panel(Recogniser(recogniser or default_recogniser, language), memo or Memo())
        if "similarity" in scores and references:
            _require_speakers(sentences, references)
        self._try_judges()

    def recordings(self) -> tuple[list[Reading], dict[str, Measure]]:
        """The recordings' own scores: the best that a model can hope for."""
        readings = [
            Reading(sentence.clip.audio(), self._rate, is_recording=True)
            for sentence in self.sentences
        ]
        return readings, self.measures(readings)

    def __call__(self, readings: Sequence[Reading]) -> dict[str, float]:
        """The value of each of the `measures`."""
        return values_of(self.measures(readings))

    def measures(self, readings: Sequence[Reading]) -> dict[str, Measure]:
        """The scores over one reading of each sentence. Each reading gets its own scores too."""
        pairs = list(zip(self.sentences, readings, strict=True))
        task = "Scoring the recordings" if readings[0].is_recording else "Scoring"
        for sentence, reading in progress(pairs, len(pairs), task):
            self._score_reading(sentence, reading)
        measures: dict[str, Measure] = {}
        for name in self.scores:
            if name in RATING_MODELS:
                measures[name] = self._rating(name, readings)
            elif name in _ERROR_COUNTERS:
                measures[name] = _error_rate(name, self.sentences, readings)
            elif name == "similarity":
                measures[name] = self._similarity(readings)
            elif name == "real_time_factor" and readings[0].seconds_taken is not None:
                measures[name] = _real_time_factor(readings)
            elif name in readings[0].scores:
                measures[name] = intervals.mean([reading.scores[name] for reading in readings])
        return measures

    def of_texts(self, texts: Sequence[str], readings: Sequence[Reading]) -> dict[str, float]:
        """The scores that need no recording, for other texts in the first sentence's language."""
        sentences = [Sentence("", text, self.sentences[0].language) for text in texts]
        for sentence, reading in zip(sentences, readings, strict=True):
            self._hear(sentence, reading)
        measures: dict[str, Measure] = {}
        for name in self.scores:
            if name in _ERROR_COUNTERS:
                measures[name] = _error_rate(name, sentences, readings)
            elif name in RATING_MODELS:
                measures[name] = self._rating(name, readings)
        return values_of(measures)

    def _try_judges(self) -> None:
        first = self.sentences[0]
        noise = np.random.default_rng(0).normal(0, 0.05, self._rate).astype(np.float32)
        trial = Reading(first.recording.audio() if first.recording else noise, self._rate)
        self._hear(first, trial)
        for name in self.scores:
            if name in RATING_MODELS:
                self._rating(name, [trial])
        if "similarity" in self.scores:
            self.panel.embedding(trial.sound)

    def _score_reading(self, sentence: Sentence, reading: Reading) -> None:
        self._hear(sentence, reading)
        if reading.is_recording or sentence.recording is None:
            return
        if distance_scores := [name for name in self.scores if name in DISTANCE_SCORES]:
            distances = self.panel.distances(reading.sound, self._sound_of(sentence.clip))
            reading.scores |= {name: distances[name] for name in distance_scores}
        for name in self.scores:
            if name in COPY_MEASURES:
                samples = sentence.clip.samples
                copy = resample(reading.audio, reading.sample_rate, self._rate)[:samples]
                copy = np.pad(copy, (0, samples - len(copy)))  # resampling may round down
                recording = self._sound_of(sentence.clip)
                reading.scores[name] = self.panel.copy_score(name, (copy, self._rate), recording)

    def _hear(self, sentence: Sentence, reading: Reading) -> None:
        error_scores = [name for name in self.scores if name in _ERROR_COUNTERS]
        if not error_scores:
            return
        # Whisper would hear words in a failure's silence.
        reading.heard = (
            "" if reading.failure else self.panel.heard(reading.sound, sentence.language)
        )
        for name in error_scores:
            wrong, written = _ERROR_COUNTERS[name](sentence.text, reading.heard, sentence.language)
            reading.scores[name] = wrong / max(1, written)

    def _rating(self, score: Score, readings: Sequence[Reading]) -> Measure:
        ratings = self.panel.ratings(score, [reading.sound for reading in readings])
        for reading, rating in zip(readings, ratings.per_clip, strict=True):
            reading.scores[score] = rating
        seconds = np.array([reading.seconds for reading in readings])
        return intervals.of_windows(*ratings, seconds / WINDOW_SECONDS[score])

    def _similarity(self, readings: Sequence[Reading]) -> Measure:
        """The cosine of each speaker's two mean embeddings, averaged over speakers."""
        speakers = [sentence.speaker for sentence in self.sentences]
        embeddings = np.array([self.panel.embedding(reading.sound) for reading in readings])
        if self._references or not readings[0].is_recording:
            return intervals.cosine_of_means(embeddings, self._reference_embeddings, speakers)
        # Against themselves they would score 1, so each speaker's clips are dealt into two halves.
        turns = {speaker: itertools.count() for speaker in speakers}
        is_odd = np.array([[next(turns[speaker]) % 2] for speaker in speakers])
        return intervals.cosine_of_means(embeddings * (1 - is_odd), embeddings * is_odd, speakers)

    @cached_property
    def _reference_embeddings(self) -> np.ndarray:
        """`(sentences, 256)`: that of each one's recording, or of its speaker's `references`."""
        clips = self._references or [sentence.clip for sentence in self.sentences]
        embeddings = np.array([self.panel.embedding(self._sound_of(clip)) for clip in clips])
        if not self._references:
            return embeddings
        speakers = np.array([clip.row.speaker for clip in clips])
        means = {speaker: embeddings[speakers == speaker].mean(0) for speaker in speakers}
        only_mean = means[speakers[0]]  # whatever two corpora call their one speaker
        return np.array([means.get(sentence.speaker, only_mean) for sentence in self.sentences])

    def _sound_of(self, clip: Clip) -> Sound:
        return clip.audio(), self._rate


def _require_speakers(sentences: Sequence[Sentence], references: Sequence[Clip]) -> None:
    speakers = {sentence.speaker for sentence in sentences}
    known = {clip.row.speaker for clip in references}
    if not (missing := sorted(speakers - known)) or len(speakers) == len(known) == 1:
        return
    if missing == [""]:
        raise UserError(
            f"--reference has several speakers: {some_of(sorted(known))}. Give --speaker."
        )
    raise UserError(
        f"--reference has no clips of {some_of(missing)}, so their similarity cannot be "
        f"measured. It has: {some_of(sorted(known))}. Name the speakers alike in both corpora."
    )


def _error_rate(score: str, sentences: Sequence[Sentence], readings: Sequence[Reading]) -> Measure:
    """The share of errors over all words or characters, which is not a mean over sentences."""
    errors = [
        _ERROR_COUNTERS[score](sentence.text, reading.heard or "", sentence.language)
        for sentence, reading in zip(sentences, readings, strict=True)
    ]
    return intervals.ratio([count.wrong for count in errors], [count.written for count in errors])


def _real_time_factor(readings: Sequence[Reading]) -> Measure:
    taken = [np.nan if reading.failure else reading.seconds_taken or 0.0 for reading in readings]
    return intervals.ratio(taken, [reading.seconds for reading in readings])
