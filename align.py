"""Write a TextGrid for each clip of a corpus, with a trained aligner."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import click
import torch

from data.batches.phones import with_words
from data.checks import prepare_clips
from data.records import REJECTED, duration, refuse_writing_into, write_lines, write_rejections
from data.text.front_ends import FrontEnd
from data.textgrids import write_textgrid
from inference.aligning import Aligned, Aligner
from inference.formats.sources import read_model
from models.aligners.settings import AlignerSettings
from utils.config import config_options, load_sections
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard
from utils.run.hardware.cpu_tuning import tune_cpu
from utils.settings import CorpusSettings

RESULTS, FORMAT_VERSION = "alignments.jsonl", 1


class Options(CorpusSettings):
    model: AlignerSettings = AlignerSettings()


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for <id>.TextGrid.",
)
@click.option("--worst", type=click.IntRange(0), default=10, help="How many clips to list.")
@config_options(required=False)
def main(
    model: str,
    corpus: tuple[Path, ...],
    out: Path,
    worst: int,
    config_path: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Align CORPUS (folders or lists) with MODEL: a run or model folder, or hf://owner/repo/path.

    -p and --set give the keys of text, dataset_params and model.pauses.
    """
    refuse_writing_into(corpus, out)
    earlier = {path.stem for path in out.glob("*.TextGrid")}
    if earlier and not (out / REJECTED).exists():
        raise UserError(f"--out {out} holds TextGrids that align.py did not write. Choose another.")
    given = load_sections(Options, config_path, overrides)
    aligner = Aligner.from_stored(read_model(model), "cuda" if torch.cuda.is_available() else "cpu")
    pauses = given.model.pauses.model_dump(exclude_unset=True)
    aligner.model.pauses = aligner.model.pauses.model_copy(update=pauses)
    config = settings_for(aligner.card, given)
    front_end = FrontEnd(config.text)
    front_end.warn_unless(aligner.card.phonemizer_version)

    prepared = with_words(front_end, prepare_clips(corpus, config, front_end))
    clips = prepared.clips
    if prepared.fault:
        raise UserError(prepared.fault)
    write_rejections(out, prepared)
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if not clips:
        raise UserError("No clip can be aligned.")

    tune_cpu()
    found = {}
    for aligned in progress(aligner.align(clips), len(clips), "Aligning"):
        write_textgrid(out / f"{aligned.clip.row.id}.TextGrid", aligned.textgrid())
        found[aligned.clip.row.id] = aligned
    results = [found[clip.row.id] for clip in clips]
    write_lines(out / RESULTS, map(record, results))
    seconds = duration(sum(clip.seconds for clip in clips))
    logger.info(f"Wrote {counted(len(clips), 'TextGrid')} and {RESULTS} to {out}: {seconds}")
    if prepared.rejections:
        logger.info(f"Left out {len(prepared.rejections):,}, which are in {out / REJECTED}")
    if stale := sorted(earlier - found.keys()):
        logger.warning(f"These TextGrids are an earlier run's, not this one's: {some_of(stale)}")
    list_worst(results, worst)


def settings_for(card: ModelCard, given: CorpusSettings) -> CorpusSettings:
    """Nothing is trimmed, since the times are to be those of the recordings."""
    for key, value in given.audio.model_dump(exclude_unset=True).items():
        if value != getattr(card.audio, key):
            raise UserError(
                f"audio.{key} is {value}, but the model's is {getattr(card.audio, key)}."
            )
    dataset = given.dataset_params.model_copy(update={"trim_silence": False})
    return CorpusSettings(audio=card.audio, text=given.text.over(card.text), dataset_params=dataset)


def record(aligned: Aligned) -> dict[str, object]:
    phones, durations = zip(*aligned.phones, strict=True)
    return {
        "id": aligned.clip.row.id,
        "confidence": round(aligned.confidence, 4),
        "frame_rate": aligned.frame_rate,
        "phones": phones,
        "durations": durations,
        "format_version": FORMAT_VERSION,
    }


def list_worst(results: Sequence[Aligned], count: int) -> None:
    median = statistics.median(aligned.confidence for aligned in results)
    logger.info(f"The median confidence is {median:.3f}. Check the text of clips far below it:")
    for clip, _, confidence, _ in sorted(results, key=lambda own: own.confidence)[:count]:
        row = clip.row
        logger.info(
            f"  {confidence:.3f}  {row.id} ({row.source}, line {row.line}): {row.text[:60]}"
        )


if __name__ == "__main__":
    main()
