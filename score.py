"""Measure how well voices speak and vocoders copy, on recordings that they were not trained on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from data.clips import Clip
from data.held_out import untrained_clips
from data.quality.checks import prepare_clips
from data.records import MANIFEST
from data.text.front_ends import FrontEnd
from inference.any_voice import KINDS_WITH_VOCODER
from inference.edits import edits_option
from inference.scoring.candidates import (
    DEVICE,
    check_vocoders,
    check_voices,
    score_all,
    unscored,
    vocoder_candidates,
    voice_candidates,
)
from inference.scoring.lineup import Lineup
from inference.scoring.outputs import check_outputs
from inference.scoring.readings import evenly_spaced
from inference.scoring.results import format_table, write_json, write_page
from inference.scoring.scorer import PACKAGES, Scorer
from utils.config import load_sections
from utils.console import logger
from utils.errors import UserError, counted, naming_disk_faults
from utils.extras import require
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import COPY_SCORES, TEXT_SCORES, CorpusSettings, Score

FILE = click.Path(path_type=Path, dir_okay=False)
SHARED_SCORES = ("mos", "enjoyment", "real_time_factor")  # for both voices and vocoders
# These are left out, with a warning, if their packages are missing.
OPTIONAL_SCORES: dict[Score, str] = {"pesq": "PESQ", "mos": "Distill-MOS", "enjoyment": "Enjoyment"}


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("arguments", metavar="MODEL... [CORPUS]", nargs=-1, required=True)
@click.option("--json", "json_file", type=FILE,
              help="Write the scores to this JSON file, both overall and for each clip.")
@click.option("--page", type=FILE,
              help="Write an HTML page to this file, which plays all models' audio side by side.")
@click.option("--checkpoints", is_flag=True,
              help="Score every save of a run folder: its checkpoints, models/, best/ and model/.")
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
@naming_disk_faults()
def main(
    arguments: tuple[str, ...],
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
    CORPUS is a folder or a list of clips, of which those that a run trained on are left out. A run
    folder alone is scored on its held-out clips.
    """
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    models = arguments[:-1] or arguments
    corpus = Path(arguments[-1]) if arguments[1:] else validation_corpus(models[0])
    inputs = [Path(source) for source in (*models, corpus, reference, vocoder) if source]
    check_outputs(json_file, page, inputs)
    lineup = Lineup(models, checkpoints, vocoder, edits)
    cards = [outline.card for outline in lineup.outlines.values()]
    if vocoder and not any(card.kind in KINDS_WITH_VOCODER for card in cards):
        raise click.UsageError("--vocoder is for acoustic models and speech language models.")
    card = cards[0]
    for_vocoders = card.kind == "vocoder"
    if for_vocoders and (speaker or recogniser):
        raise click.UsageError("--speaker and --recogniser are for voices, not for vocoders.")
    if schedule_steps and not for_vocoders:
        raise click.UsageError("--search-schedule is for a WaveGrad vocoder.")
    scores = choose_scores(only, for_vocoders)
    config = load_sections(CorpusSettings, None, overrides)
    config = config.model_copy(update={"audio": card.audio, "text": config.text.over(card.text)})
    usable = partial(usable_clips, config=config, needs_text=not for_vocoders)
    clips = choose_clips(held_out(usable(corpus), corpus, lineup), corpus, max_clips)
    references = choose_clips(usable(reference), reference, max_clips) if reference else []

    rate = card.audio.sample_rate
    if for_vocoders:
        check_vocoders(lineup, schedule_steps)
        candidates = vocoder_candidates(lineup, references or clips, rate, schedule_steps, seed)
    else:
        check_voices(lineup, clips, speaker)
        candidates = voice_candidates(lineup, speaker, seed)
    scorer = Scorer(scores, clips, rate, config.text.language, recogniser, references)
    with TemporaryDirectory() as audio_folder:
        results = score_all(candidates, scorer, Path(audio_folder) if page else None)
        logger.info(format_table(results))
        if json_file:
            recogniser_name = None if for_vocoders else scorer.recogniser.name
            method = {"corpus": str(corpus), "recogniser": recogniser_name, "seed": seed}
            write_json(json_file, clips, results, method)
            logger.info(f"Wrote {json_file}")
        if page:
            write_page(page, corpus, clips, results)
            logger.info(f"Wrote {page}")
    if faults := [*lineup.faults, *unscored(results, only)]:
        raise UserError("\n".join(faults))
# fmt: on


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


def validation_corpus(run_folder: str) -> Path:
    """The manifest that holds a run's held-out clips."""
    for key in ("val_data", "train_data"):
        if (manifest := Path(run_folder, key, MANIFEST).expanduser()).is_file():
            return manifest
    raise click.UsageError(f"{run_folder} is no run folder that lists its clips. Give a CORPUS.")


def usable_clips(corpus: Path, config: CorpusSettings, needs_text: bool) -> list[Clip]:
    prepared = prepare_clips([corpus], config, FrontEnd(config.text) if needs_text else None)
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if prepared.fault:
        raise UserError(prepared.fault)
    if not prepared.clips:
        raise UserError(f"No clip in {corpus} can be used.")
    return prepared.clips


def held_out(clips: list[Clip], corpus: Path, lineup: Lineup) -> list[Clip]:
    """The clips that no model trained on, so that all are scored on the same ones."""
    for name, outline in lineup.outlines.items():
        untrained = untrained_clips(Path(outline.source), clips)
        if not untrained:
            raise UserError(
                f"Every clip of {corpus} was trained on, by {name} or by a MODEL before it. "
                "Give a CORPUS of recordings that no MODEL trained on."
            )
        if count := len(clips) - len(untrained):
            logger.info(f"Left out {counted(count, 'clip')} that {name} trained on.")
        clips = untrained
    return clips


def choose_clips(clips: Sequence[Clip], corpus: Path, max_clips: int) -> list[Clip]:
    chosen = evenly_spaced(clips, max_clips)
    logger.info(f"Using {len(chosen)} of {counted(len(clips), 'clip')} in {corpus}")
    return chosen


if __name__ == "__main__":
    main()
