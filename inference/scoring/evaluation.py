"""Scores some systems on the same sentences, with the same seeds, and compares them."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click

from data.cache import cache_root
from data.clips import Clip
from data.layouts.detect import holds_a_corpus
from inference.any_voice import KINDS_WITH_VOCODER
from inference.scoring.audio_folders import folder_reader, is_audio_folder
from inference.scoring.candidates import (
    Candidate,
    ScheduleSearch,
    Speaking,
    check_vocoders,
    check_voices,
    griffin_lim_candidate,
    vocoder_candidates,
    voice_candidates,
)
from inference.scoring.judges.panel import PACKAGES
from inference.scoring.lineup import Lineup, speaking_code_between
from inference.scoring.material import (
    Material,
    choose_material,
    default_corpus,
    some_clips,
    usable_clips,
)
from inference.scoring.memo import Memo
from inference.scoring.readings import read_all
from inference.scoring.results import Comparison, Result, compare, result_of
from inference.scoring.scorer import DISTANCE_SCORES, Scorer
from utils.config import load_sections
from utils.console import logger
from utils.errors import UserError, some_of
from utils.extras import require
from utils.run.record.history import history_of
from utils.settings import COPY_SCORES, TEXT_SCORES, CorpusSettings, Score

_SHARED_SCORES = ("mos", "enjoyment", "real_time_factor")  # for both voices and vocoders
# These are left out, with a warning, if their packages are missing.
_OPTIONAL_SCORES: dict[Score, str] = {
    "pesq": "PESQ",
    "mos": "Distill-MOS",
    "enjoyment": "Enjoyment",
}


class Request(NamedTuple):
    """The arguments of score.py. A system is a MODEL, or a folder of audio."""

    systems: Sequence[str]
    against: Sequence[str] = ()
    current_code: bool = False
    corpus: Path | None = None
    every_save: bool = False  # of the runs among `systems`
    only: Sequence[Score] = ()
    max_clips: int | None = None
    speaking: Speaking = Speaking()
    vocoder: str | None = None
    edits: Sequence[Path] = ()
    reference: Path | None = None
    recogniser: str | None = None
    schedule_steps: int | None = None
    seed: int = 0
    overrides: Sequence[str] = ()


class Report(NamedTuple):
    material: Material
    seed: int
    judges: dict[Score, dict[str, str | None]]
    recordings: Result | None
    results: list[Result]
    comparisons: list[Comparison]
    faults: list[str]  # what could not be scored

    @property
    def rows(self) -> list[Result]:
        return [self.recordings, *self.results] if self.recordings else self.results


class Evaluation:
    """Building it checks all that can be checked before the slow work."""

    def __init__(self, request: Request) -> None:
        self._request = request
        names = [*request.systems, *request.against]
        if repeated := [name for name in request.against if names.count(name) > 1]:
            raise click.UsageError(f"{repeated[0]} is given twice.")
        folders = [name for name in names if is_audio_folder(Path(name).expanduser())]
        if request.corpus is None:
            _refuse_a_corpus_among([name for name in folders if name in request.against])
        models = [name for name in names if name not in folders]
        runs_of_saves = request.systems if request.every_save else []
        self._lineup = Lineup(models, runs_of_saves, request.vocoder, request.edits)
        self._cards = [outline.card for outline in self._lineup.outlines.values()]
        self._for_vocoders = bool(self._cards) and self._cards[0].kind == "vocoder"
        self._refuse_unfit_options()
        if not request.current_code:
            self._refuse_runs_of_other_code()
        self._config = self._corpus_settings()
        self._material = self._choose_material()
        self._references = self._choose_references()
        self._scores = self._choose_scores()
        sentences = self._material.sentences
        self._folder_readers = {
            name: folder_reader(Path(name).expanduser(), sentences) for name in folders
        }
        if self._for_vocoders:
            check_vocoders(self._lineup, request.schedule_steps)
        else:
            check_voices(self._lineup, sentences, request.speaking)
        self._memo = Memo(cache_root(self._config.dataset_params.cache_dir) / "scores")
        # Whoever asks for the speed by name wants it measured now.
        self._readings_memo = Memo() if "real_time_factor" in request.only else self._memo

    def run(self, audio_folder: Path | None = None) -> Report:
        """`audio_folder` keeps every reading, for a page."""
        request = self._request
        scorer = Scorer(
            self._scores,
            self._material.sentences,
            self._config.audio.sample_rate,
            self._config.text.language,
            request.recogniser,
            self._references,
            self._memo,
        )
        recordings = None
        if self._material.has_recordings:
            recordings = result_of("recordings", *scorer.recordings(), audio_folder)

        def results_of(names: Sequence[str]) -> list[Result]:
            candidates = (candidate for name in names for candidate in self._candidates(name))
            return [self._scored(candidate, scorer, audio_folder) for candidate in candidates]

        firsts = results_of(list(dict.fromkeys(request.systems)))
        seconds = results_of(request.against)
        results = [*firsts, *seconds]
        if self._for_vocoders:
            griffin_lim = griffin_lim_candidate(self._lineup, self._readings_memo)
            results.append(self._scored(griffin_lim, scorer, audio_folder))
        return Report(
            self._material,
            request.seed,
            {score: scorer.panel.judge_of(score) for score in scorer.scores},
            recordings,
            results,
            comparisons=[compare(first, second) for first in firsts for second in seconds],
            faults=[*self._lineup.faults, *_unscored(results, request.only)],
        )

    def _candidates(self, name: str) -> Iterator[Candidate]:
        request = self._request
        if name in self._folder_readers:
            return iter([Candidate(name, self._folder_readers[name])])
        if not self._for_vocoders:
            return voice_candidates(self._lineup, name, request.speaking, self._readings_memo)
        search = None
        if request.schedule_steps:
            clips = self._references or [sentence.clip for sentence in self._material.sentences]
            search = ScheduleSearch(request.schedule_steps, clips, request.seed)
        sample_rate = self._config.audio.sample_rate
        return vocoder_candidates(self._lineup, name, sample_rate, search, self._readings_memo)

    def _scored(self, candidate: Candidate, scorer: Scorer, audio_folder: Path | None) -> Result:
        logger.info(f"Scoring {candidate.name}")
        readings = read_all(candidate.read, scorer.sentences, self._request.seed)
        result = result_of(candidate.name, readings, scorer.measures(readings), audio_folder)
        history = None
        if candidate.source and candidate.step is not None:
            history = history_of(Path(candidate.source), candidate.step)
        return result._replace(
            settings=candidate.settings,
            step=candidate.step,
            weights=candidate.weights,
            history=history,
        )

    def _refuse_unfit_options(self) -> None:
        request = self._request
        if request.vocoder and not any(card.kind in KINDS_WITH_VOCODER for card in self._cards):
            raise click.UsageError("--vocoder is for acoustic models and speech language models.")
        if self._for_vocoders and (any(request.speaking) or request.recogniser):
            raise click.UsageError(
                "--speaker and --recogniser are for voices, as is --speed and its like."
            )
        if request.speaking.controls and not self._cards:
            raise click.UsageError("A folder of audio is spoken already, and takes no controls.")
        if request.schedule_steps and not self._for_vocoders:
            raise click.UsageError("--search-schedule is for a WaveGrad vocoder.")

    def _refuse_runs_of_other_code(self) -> None:
        """One of two such runs would speak with the other's code, to its disadvantage."""
        outlines = self._lineup.outlines
        for first, second in product(self._request.systems, self._request.against):
            if first not in outlines or second not in outlines:  # a folder of audio
                continue
            if files := speaking_code_between(outlines[first], outlines[second]):
                raise UserError(
                    f"{first} and {second} were trained with different code in {some_of(files)}, "
                    "but both would speak with the code that is here now. If that changes "
                    "neither's speech, add --current-code. Otherwise, run synthesize.py "
                    "--text-file under the other run's code, and compare with its folder."
                )

    def _corpus_settings(self) -> CorpusSettings:
        """The corpus is read as the first model would read it."""
        config = load_sections(CorpusSettings, None, self._request.overrides)
        if not self._cards:
            return config
        card = self._cards[0]
        return config.model_copy(update={"audio": card.audio, "text": config.text.over(card.text)})

    def _choose_material(self) -> Material:
        request = self._request
        outlines = self._lineup.outlines
        corpus = request.corpus or default_corpus(list(outlines.values()))
        needs_text = not self._for_vocoders
        material = choose_material(corpus, self._config, outlines, request.max_clips, needs_text)
        if material.has_recordings or request.speaking.speaker is None:
            return material
        speaker = request.speaking.speaker
        sentences = [sentence._replace(speaker=speaker) for sentence in material.sentences]
        return material._replace(sentences=sentences)

    def _choose_references(self) -> list[Clip]:
        reference = self._request.reference
        if reference is None:
            return []
        clips = usable_clips(reference, self._config, needs_text=not self._for_vocoders)
        return some_clips(clips, reference, self._request.max_clips)

    def _choose_scores(self) -> Sequence[Score]:
        """The scores of --only, or else all that suit the systems and are installed."""
        unmeasurable: list[str] = []
        if not self._material.has_recordings:
            unmeasurable = [*DISTANCE_SCORES, *([] if self._references else ["similarity"])]
        for score in self._request.only:
            if score in (TEXT_SCORES if self._for_vocoders else COPY_SCORES):
                other_kind = "voices" if self._for_vocoders else "vocoders"
                raise click.UsageError(f"--only {score} is for {other_kind}.")
            if score in unmeasurable:
                remedy = "--reference" if score == "similarity" else "a CORPUS of them"
                raise click.UsageError(f"--only {score} needs recordings. Give {remedy}.")
        if self._request.only:
            return self._request.only
        return [
            score
            for score in PACKAGES
            if (score in COPY_SCORES) == self._for_vocoders or score in _SHARED_SCORES
            if score not in unmeasurable and not _is_left_out(score)
        ]


def _refuse_a_corpus_among(rivals: Sequence[str]) -> None:
    for name in rivals:
        if holds_a_corpus(Path(name).expanduser()):
            raise click.UsageError(
                f"{name} has transcripts, as a CORPUS does. Give that before --against."
            )


def _is_left_out(score: Score) -> bool:
    if score in _OPTIONAL_SCORES:
        try:
            require(f"{_OPTIONAL_SCORES[score]} is left out: it", *PACKAGES[score])
        except UserError as missing:
            logger.warning(missing.message)
            return True
    return False


def _unscored(results: Sequence[Result], asked_for: Sequence[Score]) -> Iterator[str]:
    """Names each system that spoke nothing, or that lacks a score which was asked for by name."""
    for result in results:
        if all(clip.failure for clip in result.clips):
            yield f"{result.name} spoke none of the texts: {result.clips[0].failure}"
        elif missing := [name for name in asked_for if math.isnan(result.scores.get(name, 0))]:
            yield f"{result.name} has no {some_of(missing)}: its audio is too short or unvoiced."
