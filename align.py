"""Write a TextGrid for each clip of a corpus, with a trained aligner."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import click
import torch

from data.batches.phones import with_words
from data.clips import Clip
from data.quality.checks import prepare_clips
from data.records import REJECTED, duration, json_lines, refuse_writing_into, rejection_records
from data.text.front_ends import FrontEnd
from data.textgrids import textgrid_name, write_textgrid
from inference.aligning import Aligned, Aligner
from inference.edits import edits_option, with_edits
from inference.formats.sources import read_model
from models.aligners.settings import AlignerSettings
from utils.config import config_options, load_sections
from utils.console import logger, progress
from utils.errors import UserError, counted, naming_disk_faults, some_of
from utils.model_folder import ModelCard
from utils.outputs import OutputFolder
from utils.run.hardware.cpu_tuning import tune_cpu
from utils.settings import CorpusSettings

RESULTS = "alignments.jsonl"
FORMAT_VERSION = 1


class Options(CorpusSettings):
    model: AlignerSettings = AlignerSettings()


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write into. Each clip gets a TextGrid that is named after its id.",
)
@click.option(
    "--worst",
    type=click.IntRange(0),
    default=10,
    help="List this many of the least confident alignments, whose transcripts may be wrong.",
)
@edits_option
@config_options(required=False)
@naming_disk_faults()
def main(
    model: str,
    corpus: tuple[Path, ...],
    out: Path,
    worst: int,
    edits: tuple[Path, ...],
    config_path: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Find when each word and phone of CORPUS is spoken, and write the times as Praat TextGrids.

    MODEL is an aligner from train_aligner.py: a run folder, a model folder, or hf://owner/repo/path.
    CORPUS is one or more folders or lists of clips. -p and --set can change the sections text,
    dataset_params and model.pauses.
    """
    refuse_writing_into(corpus, out)
    outputs = OutputFolder(out, "align.py")
    outputs.refuse_replacing([RESULTS, REJECTED])
    options = load_sections(Options, config_path, overrides)
    [stored] = with_edits([read_model(model)], edits)
    aligner = Aligner.from_stored(stored, "cuda" if torch.cuda.is_available() else "cpu")
    pauses = options.model.pauses.model_dump(exclude_unset=True)
    aligner.model.pauses = aligner.model.pauses.model_copy(update=pauses)
    config = corpus_settings(aligner.card, options)
    front_end = FrontEnd(config.text)
    front_end.warn_if_version_differs(aligner.card.phonemizer_version)

    prepared = with_words(front_end, prepare_clips(corpus, config, front_end))
    clips = prepared.clips
    if prepared.fault:
        raise UserError(prepared.fault)
    names = [textgrid_name(clip.row.id) for clip in clips]
    outputs.refuse_replacing(name for name in names if not outputs.wrote(name))
    outputs.write_text(REJECTED, json_lines(rejection_records(prepared)))
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if not clips:
        raise UserError("No clip can be aligned.")

    tune_cpu()
    results = write_alignments(aligner, clips, outputs)
    if prepared.rejections:
        logger.info(f"Left out {len(prepared.rejections):,}, which are in {out / REJECTED}")
    if others := sorted({path.name for path in out.glob("*.TextGrid")} - set(names)):
        logger.warning(f"These TextGrids are an earlier run's, not this one's: {some_of(others)}")
    list_worst(results, worst)


def write_alignments(
    aligner: Aligner, clips: Sequence[Clip], outputs: OutputFolder
) -> list[Aligned]:
    """Aligns the clips, and writes their TextGrids. One that the user has corrected stays."""
    aligned_by_id = {}
    corrected = []
    for aligned in progress(aligner.align(clips), len(clips), "Aligning"):
        aligned_by_id[aligned.clip.row.id] = aligned
        name = textgrid_name(aligned.clip.row.id)
        if outputs.belongs_to_user(name):
            corrected.append(name)
            continue
        with outputs.writing(name) as aside:
            write_textgrid(aside, aligned.textgrid())
    results = [aligned_by_id[clip.row.id] for clip in clips]
    outputs.write_text(RESULTS, json_lines(map(json_record, results)))

    written = counted(len(clips) - len(corrected), "TextGrid")
    total_time = duration(sum(clip.seconds for clip in clips))
    logger.info(f"Aligned {total_time}, and wrote {written} and {RESULTS} to {outputs.folder}")
    if corrected:
        logger.info(
            f"Kept your corrections; delete a file to renew it: {some_of(sorted(corrected))}"
        )
    return results


def corpus_settings(card: ModelCard, options: CorpusSettings) -> CorpusSettings:
    """The model's settings under the user's. Silence is kept, so that times match the files."""
    for key, value in options.audio.model_dump(exclude_unset=True).items():
        model_value = getattr(card.audio, key)
        if value != model_value:
            raise UserError(f"audio.{key} is {value}, but the model's is {model_value}.")
    dataset = options.dataset_params.model_copy(update={"trim_silence": False})
    text = options.text.over(card.text)
    return CorpusSettings(audio=card.audio, text=text, dataset_params=dataset)


def json_record(aligned: Aligned) -> dict[str, object]:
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
    for aligned in sorted(results, key=lambda aligned: aligned.confidence)[:count]:
        row = aligned.clip.row
        origin = f"{row.source}, line {row.line}"
        logger.info(f"  {aligned.confidence:.3f}  {row.id} ({origin}): {row.text[:60]}")


if __name__ == "__main__":
    main()
