"""Scores readings of a set of clips against their recordings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from data.audio.conversion import resample
from data.clips import Clip
from data.text.languages import language_family
from inference.recognition import ENGLISH_CTC, WHISPER, Recogniser
from inference.scoring.copies import mel_distance, pesq, stoi
from inference.scoring.distances import Contours, contours, distances
from inference.scoring.naturalness import Ratings, predicted_enjoyment, predicted_mos
from inference.scoring.similarity import SpeakerEncoder, cosine
from inference.scoring.words import character_errors, word_errors
from utils.console import progress
from utils.errors import UserError, some_of
from utils.extras import require
from utils.settings import Score

_ERROR_PACKAGES = ("num2words", "transformers")
PACKAGES: dict[Score, tuple[str, ...]] = {
    "word_error": _ERROR_PACKAGES,
    "character_error": _ERROR_PACKAGES,
    "similarity": ("resemblyzer",),
    "mel_cepstral_distortion": ("librosa", "praat-parselmouth"),
    "pitch_error": ("librosa", "praat-parselmouth"),
    "stoi": ("pystoi",),
    "pesq": ("pesq",),
    "mel_distance": (),
    "mos": ("distillmos",),
    "enjoyment": ("audiobox-aesthetics",),
    "real_time_factor": (),
}
_ERROR_COUNTERS = {"word_error": word_errors, "character_error": character_errors}
_COPY_MEASURES = {"stoi": stoi, "pesq": pesq, "mel_distance": mel_distance}
_RATING_MODELS = {"mos": predicted_mos, "enjoyment": predicted_enjoyment}

Embeddings = dict[str, list[np.ndarray]]  # each speaker's, one for each clip


@dataclass
class Reading:
    """One clip's text as a model spoke it, or as it was recorded."""

    audio: np.ndarray  # (samples,)
    sample_rate: int
    seconds_taken: float | None = None  # to synthesise it
    heard: str | None = None
    failure: str | None = None  # why the model could not speak the text; the audio is then silence
    scores: dict[str, float] = field(default_factory=dict)


class Scorer:
    """The scoring models load at once, so that a missing one is reported before any work is done.

    Similarity is to the speakers of `references`, which are the `clips` themselves by default.
    """

    def __init__(
        self,
        scores: Collection[Score],
        clips: Sequence[Clip],
        sample_rate: int,
        language: str,
        recogniser: str | None = None,
        references: Sequence[Clip] = (),
    ) -> None:
        needed = dict.fromkeys(package for score in scores for package in PACKAGES[score])
        require("Scoring", *needed)
        self.scores = [name for name in PACKAGES if name in scores]
        self.clips = clips
        self._rate = sample_rate
        self._references = references
        is_english = all(language_family(clip.language) == "en" for clip in clips)
        default_recogniser = ENGLISH_CTC if is_english else WHISPER
        self.recogniser = Recogniser(recogniser or default_recogniser, language)
        self._encoder = SpeakerEncoder()
        if "similarity" in scores and references:
            _require_speakers(clips, references)
        self._recorded_contours: dict[str, Contours] = {}
        # Each scoring model runs once now, on one clip.
        trial = Reading(clips[0].audio(), sample_rate)
        self._score_clip(clips[0], trial)
        self._ratings([trial])
        if "similarity" in scores:
            self._encoder(trial.audio, sample_rate)

    def recordings(self) -> tuple[list[Reading], dict[str, float]]:
        """The recordings' own scores: the best that a model can hope for."""
        readings = [Reading(clip.audio(), self._rate) for clip in self.clips]
        totals = self._totals(readings, "Scoring the recordings")
        if "similarity" in totals and not self._references:
            # Against themselves they would score 1, so one half is compared with the other.
            by_speaker = self._embeddings(self.clips, readings)
            even = {speaker: embeddings[::2] for speaker, embeddings in by_speaker.items()}
            odd = {speaker: embeddings[1::2] for speaker, embeddings in by_speaker.items()}
            totals["similarity"] = _similarity(even, odd)
        return readings, totals

    def __call__(self, readings: Sequence[Reading]) -> dict[str, float]:
        """The scores over one reading of each clip. Each reading gets its own scores too."""
        return self._totals(readings, "Scoring")

    def of_texts(self, texts: Sequence[str], readings: Sequence[Reading]) -> dict[str, float]:
        """The scores that need no recording, for texts in the first clip's language."""
        totals = {}
        error_names = [name for name in self.scores if name in _ERROR_COUNTERS]
        if error_names:
            language = self.clips[0].language
            heard = [self._recognise(reading, language) for reading in readings]
            languages = [language] * len(texts)
            totals = {name: _error_rate(name, texts, heard, languages) for name in error_names}
        return totals | {name: rated.overall for name, rated in self._ratings(readings).items()}

    def _recognise(self, reading: Reading, language: str) -> str:
        if reading.failure:  # Whisper would hear words in the silence
            return ""
        return self.recogniser(reading.audio, reading.sample_rate, language)

    def _ratings(self, readings: Sequence[Reading]) -> dict[str, Ratings]:
        """The chosen scores that rate all readings together."""
        sounds = [(reading.audio, reading.sample_rate) for reading in readings]
        return {name: rate(sounds) for name, rate in _RATING_MODELS.items() if name in self.scores}

    def _totals(self, readings: Sequence[Reading], task: str) -> dict[str, float]:
        pairs = list(zip(self.clips, readings, strict=True))
        for clip, reading in progress(pairs, len(pairs), task):
            self._score_clip(clip, reading)
        ratings = self._ratings(readings)
        totals: dict[str, float] = {}
        for name in self.scores:
            if name in ratings:
                totals[name] = ratings[name].overall
                for reading, rating in zip(readings, ratings[name].per_clip, strict=True):
                    reading.scores[name] = rating
            elif name in _ERROR_COUNTERS:
                texts = [clip.row.spoken for clip in self.clips]
                heard = [reading.heard or "" for reading in readings]
                languages = [clip.language for clip in self.clips]
                totals[name] = _error_rate(name, texts, heard, languages)
            elif name == "similarity":
                embeddings = self._embeddings(self.clips, readings)
                totals[name] = _similarity(embeddings, self._reference_embeddings)
            elif name == "real_time_factor" and readings[0].seconds_taken is not None:
                totals[name] = _real_time_factor(readings)
            elif name in readings[0].scores:
                totals[name] = _mean(reading.scores[name] for reading in readings)
        return totals

    def _score_clip(self, clip: Clip, reading: Reading) -> None:
        audio, rate = reading.audio, reading.sample_rate
        scores: dict[str, float] = {}
        if _ERROR_COUNTERS.keys() & self.scores:
            reading.heard = self._recognise(reading, clip.language)
            for name, count in _ERROR_COUNTERS.items():
                wrong, written = count(clip.row.spoken, reading.heard, clip.language)
                scores[name] = wrong / max(1, written)
        is_recording = reading.seconds_taken is None  # only synthesised readings are timed
        if {"mel_cepstral_distortion", "pitch_error"} & {*self.scores} and not is_recording:
            if clip.row.id not in self._recorded_contours:
                self._recorded_contours[clip.row.id] = contours(clip.audio(), self._rate)
            recorded = self._recorded_contours[clip.row.id]
            distortion, cents = distances(contours(audio, rate), recorded)
            scores |= {"mel_cepstral_distortion": distortion, "pitch_error": cents}
        measures = _COPY_MEASURES.keys() & self.scores
        if measures and not is_recording:
            copy = resample(audio, rate, self._rate)[: clip.samples]
            copy = np.pad(copy, (0, clip.samples - len(copy)))  # resampling may round down
            for name in measures:
                scores[name] = _COPY_MEASURES[name](clip.audio(), copy, self._rate)
        reading.scores = {name: value for name, value in scores.items() if name in self.scores}

    @cached_property
    def _reference_embeddings(self) -> Embeddings:
        clips = self._references or self.clips
        return self._embeddings(clips, (Reading(clip.audio(), self._rate) for clip in clips))

    def _embeddings(self, clips: Sequence[Clip], readings: Iterable[Reading]) -> Embeddings:
        by_speaker = defaultdict(list)
        for clip, reading in zip(clips, readings, strict=True):
            by_speaker[clip.row.speaker].append(self._encoder(reading.audio, reading.sample_rate))
        return by_speaker


def _require_speakers(clips: Sequence[Clip], references: Sequence[Clip]) -> None:
    speakers = {clip.row.speaker for clip in clips}
    known = {clip.row.speaker for clip in references}
    if (missing := sorted(speakers - known)) and not len(speakers) == len(known) == 1:
        raise UserError(
            f"--reference has no clips of {some_of(missing)}, so their similarity cannot be "
            f"measured. It has: {some_of(sorted(known))}. Name the speakers alike in both corpora."
        )


def _error_rate(
    score: str, texts: Sequence[str], heard: Sequence[str], languages: Sequence[str]
) -> float:
    """The share of errors over all words or characters, which is not a mean over clips."""
    errors = list(map(_ERROR_COUNTERS[score], texts, heard, languages))
    return sum(count.wrong for count in errors) / max(1, sum(count.written for count in errors))


def _real_time_factor(readings: Sequence[Reading]) -> float:
    spoken = [reading for reading in readings if not reading.failure]
    seconds = sum(len(reading.audio) / reading.sample_rate for reading in spoken)
    return sum(reading.seconds_taken or 0 for reading in spoken) / seconds if seconds else math.nan


def _similarity(first: Embeddings, second: Embeddings) -> float:
    """The cosine of each speaker's two mean embeddings, averaged over speakers."""
    if len(first) == len(second) == 1:  # whatever two corpora call their one speaker
        second = dict(zip(first, second.values(), strict=True))
    speakers = [name for name in first if first[name] and second.get(name)]
    return _mean(cosine(np.mean(first[name], 0), np.mean(second[name], 0)) for name in speakers)


def _mean(values: Iterable[float]) -> float:
    """The mean of the values that could be measured, or NaN if none could."""
    known = [value for value in values if math.isfinite(value)]
    return sum(known) / len(known) if known else math.nan
