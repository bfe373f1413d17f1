"""Has each model of a lineup read or copy the clips, and scores what it made."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from data.clips import Clip
from inference.any_voice import build_voice
from inference.schedule_search import search_schedule
from inference.scoring.lineup import Lineup
from inference.scoring.readings import copy_recordings, read_aloud, speaker_for
from inference.scoring.results import Result, clip_results
from inference.scoring.scorer import Reading, Scorer
from inference.vocoder import Vocoder
from models.vocoders.wavegrad import WaveGrad
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.settings import Score

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Candidate(NamedTuple):
    """A model whose turn it is to be scored."""

    name: str
    step: int | None
    read: Callable[[Sequence[Clip]], list[Reading]]


def score_all(
    candidates: Iterator[Candidate], scorer: Scorer, audio_folder: Path | None
) -> list[Result]:
    """The results of the recordings, and then of each candidate. `audio_folder` keeps the audio."""
    readings, totals = scorer.recordings()
    results = [Result("recordings", None, totals, clip_results(readings, audio_folder))]
    shortest = min(scorer.clips, key=lambda clip: clip.samples)
    for name, step, read in candidates:
        logger.info(f"Scoring {name}")
        read([shortest])  # a first call is slow, and is not timed
        readings = read(scorer.clips)
        totals = scorer(readings)
        results.append(Result(name, step, totals, clip_results(readings, audio_folder)))
    return results


def unscored(results: Sequence[Result], asked_for: Sequence[Score]) -> Iterator[str]:
    """Names each model that spoke nothing, or that lacks a score which was asked for by name."""
    for result in results[1:]:
        if all(clip.failure for clip in result.clips):
            yield f"{result.name} spoke none of the texts: {result.clips[0].failure}"
        elif missing := [name for name in asked_for if math.isnan(result.scores[name])]:
            yield f"{result.name} has no {some_of(missing)}: its audio is too short or unvoiced."


def check_voices(lineup: Lineup, clips: Sequence[Clip], speaker: str | None) -> None:
    """Stops before the work if a model does not load, or lacks a speaker."""
    for name in lineup.outlines:
        voice = build_voice(lineup.read(name), lineup.vocoder)
        try:
            for clip in clips:
                speaker_for(voice, clip, speaker)
        except UserError as error:
            raise UserError(f"{name}: {error.message} --speaker chooses who reads.") from None


def voice_candidates(lineup: Lineup, speaker: str | None, seed: int) -> Iterator[Candidate]:
    build = partial(build_voice, vocoder=lineup.vocoder, device=DEVICE)
    for name, step, voice in lineup.in_turn(build):
        yield Candidate(name, step, partial(read_aloud, voice, seed=seed, speaker=speaker))


def check_vocoders(lineup: Lineup, schedule_steps: int | None) -> None:
    """Stops before the work if a model does not load, or has no schedule to search for."""
    for name in lineup.outlines:
        vocoder = Vocoder.from_stored(lineup.read(name))
        if schedule_steps and not isinstance(vocoder.model, WaveGrad):
            raise UserError(f"--search-schedule is for WaveGrad, and {name} is not one.")


def vocoder_candidates(
    lineup: Lineup, clips: Sequence[Clip], rate: int, schedule_steps: int | None, seed: int
) -> Iterator[Candidate]:
    """With `schedule_steps`, each WaveGrad also stands with the schedule that suits `clips`."""
    copy = partial(copy_recordings, sample_rate=rate, seed=seed)
    for name, step, vocoder in lineup.in_turn(partial(Vocoder.from_stored, device=DEVICE)):
        yield Candidate(name, step, partial(copy, vocoder))
        if schedule_steps:
            schedule = search_schedule(vocoder, clips, rate, schedule_steps, seed)
            vocoder.wavegrad.schedule = schedule
            logger.info(f"Found for {name}: --schedule {','.join(map(str, schedule))}")
            yield Candidate(
                f"{name}, {counted(len(schedule), 'step')}", step, partial(copy, vocoder)
            )
    first = next(iter(lineup.outlines.values()))
    yield Candidate(
        "Griffin-Lim", None, partial(copy, Vocoder.griffin_lim(first.card.audio, DEVICE))
    )
