"""Measure how well voices speak and vocoders copy, on recordings that they were not trained on."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import torch
from torch import nn

from data.checks import prepare_clips
from data.clips import Clip
from data.text.front_ends import FrontEnd
from inference.any_voice import KINDS_WITH_VOCODER, build_voice
from inference.edits import edits_option, with_vocoder_and_edits
from inference.formats.sources import read_model
from inference.schedule_search import search_schedule
from inference.scoring.readings import copy_recordings, evenly_spaced, read_aloud, speaker_for
from inference.scoring.results import Result, format_table, write_json, write_page
from inference.scoring.scorer import PACKAGES, Reading, Scorer
from inference.vocoder import Vocoder, VocoderSource
from utils.checkpoint_format import checkpoint_folders
from utils.config import load_sections
from utils.console import logger
from utils.errors import UserError, counted, naming_a_full_disk
from utils.extras import require
from utils.pretrained import Pretrained
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import COPY_SCORES, TEXT_SCORES, CorpusSettings, Score

FILE = click.Path(path_type=Path, dir_okay=False)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHARED_SCORES = ("mos", "enjoyment", "real_time_factor")  # for both voices and vocoders
# These are left out, with a warning, if their packages are missing.
OPTIONAL_SCORES: dict[Score, str] = {"pesq": "PESQ", "mos": "Distill-MOS", "enjoyment": "Enjoyment"}


class Candidate(NamedTuple):
    """A model to score. Its network stays on the CPU until its turn."""

    network: nn.Module
    read: Callable[[Sequence[Clip]], list[Reading]]


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--json", "json_file", type=FILE,
              help="Write the scores to this JSON file, both overall and for each clip.")
@click.option("--page", type=FILE,
              help="Write an HTML page to this file, which plays all models' audio side by side.")
@click.option("--checkpoints", is_flag=True,
              help="Score every checkpoint of a run folder, and not just its latest model.")
@click.option("--only", type=click.Choice(list(PACKAGES)), multiple=True, metavar="SCORE",
              help=f"Compute only this score; repeat it for several: {', '.join(PACKAGES)}.")
@click.option("--clips", "max_clips", type=click.IntRange(1), default=50,
              help="Score at most this many clips, taken evenly from the whole corpus.")
@click.option("--speaker",
              help="Read every text as this speaker. The default is each clip's own speaker.")
@click.option("--vocoder", help="The vocoder that turns the mel spectrograms of an acoustic or "
              "speech language model into audio. The default is griffin-lim.")
@edits_option
@click.option("--reference", type=click.Path(path_type=Path),
              help="A second corpus of the same speakers. Speaker similarity is measured against "
              "it, and --search-schedule searches on it, in place of CORPUS.")
@click.option("--recogniser", help="The Whisper or wav2vec2 model that transcribes the audio for "
              "the word and character errors. Give its name on the Hugging Face hub, or a folder.")
@click.option("--search-schedule", "schedule_steps", type=click.IntRange(1, 50), metavar="STEPS",
              help="Search for a WaveGrad vocoder's best noise schedule of this many steps, and "
              "score the vocoder with that schedule too.")
@click.option("--seed", type=click.IntRange(0, 2**62), default=0,
              help="Seed the random numbers. Every model gets the same ones.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE",
              help="Change how CORPUS is read, as in text.language=de. Repeat it for several keys.")
@naming_a_full_disk()
def main(
    models: tuple[str, ...],
    corpus: Path,
    json_file: Path | None,
    page: Path | None,
    checkpoints: bool,
    only: tuple[Score, ...],
    max_clips: int,
    speaker: str | None,
    vocoder: str | None,
    edits: tuple[Path, ...],
    reference: Path | None,
    recogniser: str | None,
    schedule_steps: int | None,
    seed: int,
    overrides: tuple[str, ...],
) -> None:
    """Have each MODEL read the texts of CORPUS, and compare its speech with the recordings.

    A vocoder instead rebuilds each recording from its mel spectrogram, and Griffin-Lim is scored
    beside it. MODEL is a run folder, a model folder, another tool's file, or hf://owner/repo/path.
    CORPUS is a folder or a list of clips that the models were not trained on.
    """
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    if checkpoints:
        models = tuple(name for model in models for name in checkpoints_of(model))
    stored, vocoder_source = read_models(models, vocoder, edits)
    card = stored[models[0]].card
    for_vocoders = card.kind == "vocoder"
    if for_vocoders and (speaker or recogniser):
        raise click.UsageError("--speaker and --recogniser are for voices, not for vocoders.")
    if schedule_steps and not for_vocoders:
        raise click.UsageError("--search-schedule is for a WaveGrad vocoder.")
    scores = choose_scores(only, for_vocoders)
    config = load_sections(CorpusSettings, None, overrides)
    config = config.model_copy(update={"audio": card.audio, "text": config.text.over(card.text)})
    choose = partial(choose_clips, config=config, max_clips=max_clips, needs_text=not for_vocoders)
    clips = choose(corpus)
    references = choose(reference) if reference else []

    rate = card.audio.sample_rate
    if for_vocoders:
        candidates = vocoder_candidates(stored, references or clips, rate, schedule_steps, seed)
    else:
        candidates = voice_candidates(stored, clips, speaker, seed, vocoder_source)
    scorer = Scorer(scores, clips, rate, config.text.language, recogniser, references)
    results = [Result("recordings", *scorer.recordings())]
    for name, (network, read) in candidates.items():
        network.to(DEVICE)
        read([min(clips, key=lambda clip: clip.samples)])  # a first call is slow, and is not timed
        readings = read(clips)
        network.cpu()
        results.append(Result(name, readings, scorer(readings)))

    logger.info(format_table(results))
    if json_file:
        recogniser_name = None if for_vocoders else scorer.recogniser.name
        method = {"corpus": str(corpus), "recogniser": recogniser_name, "seed": seed}
        write_json(json_file, clips, results, method)
        logger.info(f"Wrote {json_file}")
    if page:
        write_page(page, corpus.name, clips, results)
        logger.info(f"Wrote {page}")
# fmt: on


def read_models(
    names: Sequence[str], vocoder: str | None, edits: Sequence[Path]
) -> tuple[dict[str, Pretrained], VocoderSource]:
    """Reads each MODEL and --vocoder, and applies --edits to them."""
    models = [read_model(name) for name in names]
    if vocoder and not any(model.card.kind in KINDS_WITH_VOCODER for model in models):
        raise click.UsageError("--vocoder is for acoustic models and speech language models.")
    models, vocoder_source = with_vocoder_and_edits(models, vocoder, edits)
    return dict(zip(names, models, strict=True)), vocoder_source


def voice_candidates(
    stored: Mapping[str, Pretrained],
    clips: Sequence[Clip],
    speaker: str | None,
    seed: int,
    vocoder: VocoderSource,
) -> dict[str, Candidate]:
    candidates = {}
    for name, model in stored.items():
        voice = build_voice(model, vocoder, DEVICE)
        try:
            for clip in clips:
                speaker_for(voice, clip, speaker)
        except UserError as error:
            raise UserError(f"{name}: {error.message} --speaker chooses who reads.") from None
        read = partial(read_aloud, voice, seed=seed, speaker=speaker)
        candidates[name] = Candidate(voice.model.cpu(), read)
    return candidates


def vocoder_candidates(
    stored: Mapping[str, Pretrained], clips: Sequence[Clip], rate: int, steps: int | None, seed: int
) -> dict[str, Candidate]:
    """With `steps`, each WaveGrad also stands with the schedule that a search finds on `clips`."""
    vocoders = {name: Vocoder.from_stored(model) for name, model in stored.items()}
    first = next(iter(vocoders.values()))
    if steps:
        for name, model in stored.items():
            vocoder = Vocoder.from_stored(model, DEVICE)
            schedule = search_schedule(vocoder, clips, rate, steps, seed)
            vocoder.wavegrad.schedule = schedule
            logger.info(f"Found for {name}: --schedule {','.join(map(str, schedule))}")
            vocoders[f"{name}, {counted(len(schedule), 'step')}"] = vocoder
    vocoders["Griffin-Lim"] = Vocoder.griffin_lim(first.audio)
    copy = partial(copy_recordings, sample_rate=rate, seed=seed)
    return {
        name: Candidate(vocoder.model, partial(copy, vocoder)) for name, vocoder in vocoders.items()
    }


def choose_scores(only: Sequence[Score], for_vocoders: bool) -> Sequence[Score]:
    """The scores of --only, or else all that suit the models and are installed."""
    for score in only:
        if score in (TEXT_SCORES if for_vocoders else COPY_SCORES):
            other_kind = "voices" if for_vocoders else "vocoders"
            raise click.UsageError(f"--only {score} is for {other_kind}.")
    if only:
        return only
    scores = [
        name for name in PACKAGES if (name in COPY_SCORES) == for_vocoders or name in SHARED_SCORES
    ]
    for score, title in OPTIONAL_SCORES.items():
        if score in scores:
            try:
                require(f"{title} is left out: it", *PACKAGES[score])
            except UserError as missing:
                logger.warning(missing.message)
                scores.remove(score)
    return scores


def checkpoints_of(run_folder: str) -> list[str]:
    """The checkpoint folders of a run, or just the model itself if it has none."""
    return [str(folder) for folder in checkpoint_folders(Path(run_folder))] or [run_folder]


def choose_clips(
    corpus: Path, config: CorpusSettings, max_clips: int, needs_text: bool
) -> Sequence[Clip]:
    prepared = prepare_clips([corpus], config, FrontEnd(config.text) if needs_text else None)
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if prepared.fault:
        raise UserError(prepared.fault)
    if not prepared.clips:
        raise UserError(f"No clip in {corpus} can be used.")
    clips = evenly_spaced(prepared.clips, max_clips)
    logger.info(f"Using {len(clips)} of {counted(len(prepared.clips), 'clip')} in {corpus}")
    return clips


if __name__ == "__main__":
    main()
