"""Measure how well models speak, against recordings that they were not trained on."""

from collections.abc import Sequence
from pathlib import Path

import click
import torch

from data.checks import phonemizer_fault, prepare_clips
from data.clips import Clip
from data.text.front_ends import FrontEnd
from inference.scoring.readings import read_aloud, speaker_for, spread
from inference.scoring.results import Result, table, write_json, write_page
from inference.scoring.scorer import PACKAGES, Scorer
from inference.voice import Voice
from utils.checkpoint_format import checkpoint_folders
from utils.config import load_sections
from utils.console import logger
from utils.errors import UserError, counted
from utils.extras import require
from utils.settings import CorpusSettings, Score

FILE = click.Path(path_type=Path, dir_okay=False)


@click.command(context_settings={"show_default": True})
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--json", "json_file", type=FILE, help="Write the scores, with each clip's.")
@click.option("--page", type=FILE, help="Write an HTML page that plays the readings side by side.")
@click.option("--checkpoints", is_flag=True, help="Score every checkpoint of a run folder.")
@click.option("--only", type=click.Choice(list(PACKAGES)), multiple=True, help="Repeatable.")
@click.option("--clips", "most", type=click.IntRange(1), default=50, help="The most to score.")
@click.option("--speaker", help="Who reads. By default each clip's own speaker.")
@click.option("--reference", type=click.Path(path_type=Path), help="Other clips of the speakers.")
@click.option("--recogniser", help="A Whisper or wav2vec2 model: a hub id or a folder.")
@click.option("--seed", type=click.IntRange(0, 2**62), default=0)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="For the corpus.")
def main(
    models: tuple[str, ...],
    corpus: Path,
    json_file: Path | None,
    page: Path | None,
    checkpoints: bool,
    only: tuple[Score, ...],
    most: int,
    speaker: str | None,
    reference: Path | None,
    recogniser: str | None,
    seed: int,
    overrides: tuple[str, ...],
) -> None:
    """Have each MODEL read the texts of CORPUS, and compare it with the recordings."""
    scores = only or available_scores()
    names = [name for model in models for name in (each_step(model) if checkpoints else [model])]
    voices = {name: Voice.load(name) for name in names}
    card = voices[names[0]].card
    config = load_sections(CorpusSettings, None, overrides)
    config = config.model_copy(update={"audio": card.audio, "text": config.text.over(card.text)})
    clips = chosen_clips(corpus, config, most)
    references = chosen_clips(reference, config, most) if reference else []
    for name, voice in voices.items():
        try:
            for clip in clips:
                speaker_for(voice, clip, speaker)
        except UserError as error:
            raise UserError(f"{name}: {error.message} --speaker chooses who reads.") from None

    rate, language = card.audio.sample_rate, config.text.language
    scorer = Scorer(scores, clips, rate, language, recogniser, references)
    results = [Result("recordings", *scorer.recordings())]
    for name, voice in voices.items():
        voice.model.to("cuda" if torch.cuda.is_available() else "cpu")
        read_aloud(voice, clips[:1], seed, speaker)  # a first call is slow, and is not timed
        readings = read_aloud(voice, clips, seed, speaker)
        voice.model.cpu()
        results.append(Result(name, readings, scorer(readings)))

    logger.info(table(results))
    if json_file:
        method = {"corpus": str(corpus), "recogniser": scorer.recogniser.name, "seed": seed}
        write_json(json_file, clips, results, method)
        logger.info(f"Wrote {json_file}")
    if page:
        write_page(page, corpus.name, clips, results)
        logger.info(f"Wrote {page}")


def available_scores() -> list[Score]:
    try:
        require("The predicted MOS is left out: it", *PACKAGES["mos"])
    except UserError as missing:
        logger.warning(missing.message)
        return [score for score in PACKAGES if score != "mos"]
    return list(PACKAGES)


def each_step(run_folder: str) -> list[str]:
    """A run's checkpoints; any other model stands for itself."""
    return [str(folder) for folder in checkpoint_folders(Path(run_folder))] or [run_folder]


def chosen_clips(corpus: Path, config: CorpusSettings, most: int) -> Sequence[Clip]:
    prepared = prepare_clips([corpus], config, FrontEnd(config.text))
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if fault := phonemizer_fault(prepared.clips, config):
        raise UserError(fault)
    if not prepared.clips:
        raise UserError(f"No clip in {corpus} can be used.")
    clips = spread(prepared.clips, most)
    logger.info(f"Using {len(clips)} of {counted(len(prepared.clips), 'clip')} in {corpus}")
    return clips


if __name__ == "__main__":
    main()
