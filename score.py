"""Measure how well voices speak and vocoders copy, on recordings that they were not trained on."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import click
import torch
from torch import nn

from data.checks import prepare_clips
from data.clips import Clip
from data.text.front_ends import FrontEnd
from inference.formats.sources import read_model
from inference.schedule_search import search_schedule
from inference.scoring.readings import copy_aloud, read_aloud, speaker_for, spread
from inference.scoring.results import Result, table, write_json, write_page
from inference.scoring.scorer import PACKAGES, Reading, Scorer
from inference.vocoder import Vocoder
from inference.voices import voice_of
from utils.checkpoint_format import checkpoint_folders
from utils.config import load_sections
from utils.console import logger
from utils.errors import UserError, counted
from utils.extras import require
from utils.pretrained import Pretrained
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import COPY_SCORES, TEXT_SCORES, CorpusSettings, Score

FILE = click.Path(path_type=Path, dir_okay=False)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
OF_BOTH = ("mos", "enjoyment", "real_time_factor")  # voices and vocoders
OPTIONAL: dict[Score, str] = {"pesq": "PESQ", "mos": "Distill-MOS", "enjoyment": "Enjoyment"}

Reader = tuple[nn.Module, Callable[[Sequence[Clip]], list[Reading]]]


@click.command(context_settings={"show_default": True})
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.argument("corpus", type=click.Path(path_type=Path))
@click.option("--json", "json_file", type=FILE, help="Write the scores, with each clip's.")
@click.option("--page", type=FILE, help="Write an HTML page that plays the readings side by side.")
@click.option("--checkpoints", is_flag=True, help="Score every checkpoint of a run folder.")
@click.option("--only", type=click.Choice(list(PACKAGES)), multiple=True, help="Repeatable.")
@click.option("--clips", "most", type=click.IntRange(1), default=50, help="The most to score.")
@click.option("--speaker", help="Who reads. By default each clip's own speaker.")
@click.option("--vocoder", help="For models that make mels. By default Griffin-Lim.")
@click.option("--reference", type=click.Path(path_type=Path), help="Other clips of the speakers.")
@click.option("--recogniser", help="A Whisper or wav2vec2 model: a hub id or a folder.")
@click.option("--search-schedule", "steps", type=click.IntRange(1, 50), help="WaveGrad steps.")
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
    vocoder: str | None,
    reference: Path | None,
    recogniser: str | None,
    steps: int | None,
    seed: int,
    overrides: tuple[str, ...],
) -> None:
    """Have each MODEL read the texts of CORPUS, and compare it with the recordings.

    Vocoders copy the recordings instead, and Griffin-Lim is scored beside them.
    """
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    names = [name for model in models for name in (each_step(model) if checkpoints else [model])]
    stored = {name: read_model(name) for name in names}
    card = stored[names[0]].card
    copies = card.kind == "vocoder"
    if copies and (speaker or recogniser):
        raise click.UsageError("--speaker and --recogniser are for voices, not for vocoders.")
    if vocoder and not any(own.card.kind in ("acoustic", "speechlm") for own in stored.values()):
        raise click.UsageError("--vocoder is for acoustic models and speech language models.")
    if steps and not copies:
        raise click.UsageError("--search-schedule is for a WaveGrad vocoder.")
    scores = chosen_scores(only, copies)
    config = load_sections(CorpusSettings, None, overrides)
    config = config.model_copy(update={"audio": card.audio, "text": config.text.over(card.text)})
    clips = chosen_clips(corpus, config, most, needs_text=not copies)
    references = chosen_clips(reference, config, most, needs_text=not copies) if reference else []

    rate, language = card.audio.sample_rate, config.text.language
    if copies:
        readers = vocoder_readers(stored, references or clips, rate, steps, seed)
    else:
        readers = voice_readers(stored, clips, speaker, seed, vocoder)
    scorer = Scorer(scores, clips, rate, language, recogniser, references)
    results = [Result("recordings", *scorer.recordings())]
    for name, (network, read) in readers.items():
        network.to(DEVICE)
        read([min(clips, key=lambda clip: clip.samples)])  # a first call is slow, and is not timed
        readings = read(clips)
        network.cpu()
        results.append(Result(name, readings, scorer(readings)))

    logger.info(table(results))
    if json_file:
        heard_by = None if copies else scorer.recogniser.name
        method = {"corpus": str(corpus), "recogniser": heard_by, "seed": seed}
        write_json(json_file, clips, results, method)
        logger.info(f"Wrote {json_file}")
    if page:
        write_page(page, corpus.name, clips, results)
        logger.info(f"Wrote {page}")


def voice_readers(
    stored: Mapping[str, Pretrained],
    clips: Sequence[Clip],
    speaker: str | None,
    seed: int,
    vocoder: str | None = None,
) -> dict[str, Reader]:
    readers: dict[str, Reader] = {}
    for name, own in stored.items():
        voice = voice_of(own, vocoder, DEVICE)
        voice.model.cpu()  # until its turn
        try:
            for clip in clips:
                speaker_for(voice, clip, speaker)
        except UserError as error:
            raise UserError(f"{name}: {error.message} --speaker chooses who reads.") from None
        readers[name] = voice.model, partial(read_aloud, voice, seed=seed, speaker=speaker)
    return readers


def vocoder_readers(
    stored: Mapping[str, Pretrained], clips: Sequence[Clip], rate: int, steps: int | None, seed: int
) -> dict[str, Reader]:
    """With `steps`, each WaveGrad also copies by the schedule that is found on `clips`."""
    vocoders = {name: Vocoder.from_stored(own) for name, own in stored.items()}
    first = next(iter(vocoders.values()))
    if steps:
        for name, own in stored.items():
            vocoder = Vocoder.from_stored(own, DEVICE)
            vocoder.wavegrad.schedule = found = search_schedule(vocoder, clips, rate, steps, seed)
            logger.info(f"Found for {name}: --schedule {','.join(map(str, found))}")
            vocoders[f"{name}, {counted(len(found), 'step')}"] = vocoder
    vocoders["Griffin-Lim"] = Vocoder.griffin_lim(first.audio)
    return {
        name: (vocoder.model, partial(copy_aloud, vocoder, sample_rate=rate, seed=seed))
        for name, vocoder in vocoders.items()
    }


def chosen_scores(only: Sequence[Score], copies: bool) -> Sequence[Score]:
    if unfit := [score for score in only if score in (TEXT_SCORES if copies else COPY_SCORES)]:
        raise click.UsageError(f"--only {unfit[0]} is for {'voices' if copies else 'vocoders'}.")
    return only or available_scores(copies)


def available_scores(copies: bool = False) -> list[Score]:
    scores = [score for score in PACKAGES if (score in COPY_SCORES) == copies or score in OF_BOTH]
    for score in [score for score in OPTIONAL if score in scores]:
        try:
            require(f"{OPTIONAL[score]} is left out: it", *PACKAGES[score])
        except UserError as missing:
            logger.warning(missing.message)
            scores.remove(score)
    return scores


def each_step(run_folder: str) -> list[str]:
    """A run's checkpoints; any other model stands for itself."""
    return [str(folder) for folder in checkpoint_folders(Path(run_folder))] or [run_folder]


def chosen_clips(
    corpus: Path, config: CorpusSettings, most: int, needs_text: bool = True
) -> Sequence[Clip]:
    prepared = prepare_clips([corpus], config, FrontEnd(config.text) if needs_text else None)
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if prepared.fault:
        raise UserError(prepared.fault)
    if not prepared.clips:
        raise UserError(f"No clip in {corpus} can be used.")
    clips = spread(prepared.clips, most)
    logger.info(f"Using {len(clips)} of {counted(len(prepared.clips), 'clip')} in {corpus}")
    return clips


if __name__ == "__main__":
    main()
