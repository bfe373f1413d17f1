"""Scores readings of a set of clips against their recordings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from data.audio.conversion import resample
from data.clips import Clip
from data.text.front_ends import language_family
from inference.recognition import ENGLISH_CTC, WHISPER, Recogniser
from inference.scoring.copies import mel_distance, pesq, stoi
from inference.scoring.distances import Contours, contours, distances
from inference.scoring.naturalness import Ratings, predicted_enjoyment, predicted_mos
from inference.scoring.similarity import SpeakerEncoder, cosine
from inference.scoring.words import Errors, character_errors, word_errors
from utils.console import progress
from utils.extras import require
from utils.settings import Score

PACKAGES: dict[Score, tuple[str, ...]] = {
    "word_error": ("jiwer", "transformers"),
    "character_error": ("jiwer", "transformers"),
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
_ERRORS = {"word_error": word_errors, "character_error": character_errors}
_OF_COPIES = {"stoi": stoi, "pesq": pesq, "mel_distance": mel_distance}
_JUDGES = {"mos": predicted_mos, "enjoyment": predicted_enjoyment}


@dataclass
class Reading:
    """One clip's text as a model spoke it, or as it was recorded."""

    audio: np.ndarray  # (samples,)
    sample_rate: int
    seconds_taken: float | None = None  # to synthesise it
    heard: str | None = None
    scores: dict[str, float] = field(default_factory=dict)


class Scorer:
    """Its models load at once, so that a missing one is reported before any work is done.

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
        self.scores, self.clips = [name for name in PACKAGES if name in scores], clips
        self._rate, self._references = sample_rate, references
        is_english = all(language_family(clip.language) == "en" for clip in clips)
        usual = ENGLISH_CTC if is_english else WHISPER
        self.recogniser, self._encoder = Recogniser(recogniser or usual, language), SpeakerEncoder()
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
            vectors = self._vectors(self.clips, readings)
            first, second = ({s: own[i::2] for s, own in vectors.items()} for i in (0, 1))
            totals["similarity"] = _similarity(first, second)
        return readings, totals

    def __call__(self, readings: Sequence[Reading]) -> dict[str, float]:
        """The scores over one reading of each clip. Each reading gets its own scores too."""
        return self._totals(readings, "Scoring")

    def of_texts(self, texts: Sequence[str], readings: Sequence[Reading]) -> dict[str, float]:
        """Those of the scores that need no recording, for texts in the first clip's language."""
        totals: dict[str, float] = {}
        if wanted := [name for name in self.scores if name in _ERRORS]:
            language = self.clips[0].language
            heard = [self.recogniser(own.audio, own.sample_rate, language) for own in readings]
            totals = {name: _share(map(_ERRORS[name], texts, heard)) for name in wanted}
        return totals | {name: rated.overall for name, rated in self._ratings(readings).items()}

    def _ratings(self, readings: Sequence[Reading]) -> dict[str, Ratings]:
        """Those of the chosen scores that judge all readings together."""
        sounds = [(reading.audio, reading.sample_rate) for reading in readings]
        return {name: judge(sounds) for name, judge in _JUDGES.items() if name in self.scores}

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
            elif name in _ERRORS:
                totals[name] = _share(_ERRORS[name](c.row.spoken, r.heard or "") for c, r in pairs)
            elif name == "similarity":
                totals[name] = _similarity(self._vectors(self.clips, readings), self._voices)
            elif name == "real_time_factor" and readings[0].seconds_taken is not None:
                spoken = sum(len(r.audio) / r.sample_rate for r in readings)
                totals[name] = sum(r.seconds_taken or 0 for r in readings) / spoken
            elif name in readings[0].scores:
                totals[name] = _mean(reading.scores[name] for reading in readings)
        return totals

    def _score_clip(self, clip: Clip, reading: Reading) -> None:
        audio, rate = reading.audio, reading.sample_rate
        scores: dict[str, float] = {}
        if _ERRORS.keys() & self.scores:
            reading.heard = self.recogniser(audio, rate, clip.language)
            for name, count in _ERRORS.items():
                wrong, written = count(clip.row.spoken, reading.heard)
                scores[name] = wrong / max(1, written)
        is_recording = reading.seconds_taken is None
        if {"mel_cepstral_distortion", "pitch_error"} & {*self.scores} and not is_recording:
            if clip.row.id not in self._recorded_contours:
                self._recorded_contours[clip.row.id] = contours(clip.audio(), self._rate)
            found = distances(contours(audio, rate), self._recorded_contours[clip.row.id])
            scores["mel_cepstral_distortion"], scores["pitch_error"] = found
        if (wanted := _OF_COPIES.keys() & self.scores) and not is_recording:
            copy = resample(audio, rate, self._rate)[: clip.samples]
            copy = np.pad(copy, (0, clip.samples - len(copy)))  # resampling may round down
            scores |= {name: _OF_COPIES[name](clip.audio(), copy, self._rate) for name in wanted}
        reading.scores = {name: value for name, value in scores.items() if name in self.scores}

    @cached_property
    def _voices(self) -> dict[str, list[Any]]:
        clips = self._references or self.clips
        return self._vectors(clips, (Reading(clip.audio(), self._rate) for clip in clips))

    def _vectors(self, clips: Sequence[Clip], readings: Iterable[Reading]) -> dict[str, list[Any]]:
        vectors = defaultdict(list)
        for clip, reading in zip(clips, readings, strict=True):
            vectors[clip.row.speaker].append(self._encoder(reading.audio, reading.sample_rate))
        return vectors


def _share(errors: Iterable[Errors]) -> float:
    """Over all words, and not a mean over clips."""
    wrong, written = map(sum, zip(*errors, strict=True))
    return float(wrong / max(1, written))


def _similarity(first: Mapping[str, list[Any]], second: Mapping[str, list[Any]]) -> float:
    """The cosine of each speaker's two mean embeddings, averaged over speakers."""
    if len(first) == len(second) == 1:  # whatever two corpora call their one speaker
        second = dict(zip(first, second.values(), strict=True))
    both = [speaker for speaker in first if first[speaker] and second.get(speaker)]
    return _mean(cosine(np.mean(first[s], 0), np.mean(second[s], 0)) for s in both)


def _mean(values: Iterable[float]) -> float:
    """Of those that could be measured; NaN if none could."""
    known = [value for value in values if math.isfinite(value)]
    return sum(known) / len(known) if known else math.nan
