"""Check a corpus, or make one from long recordings. Training does the checks by itself too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from data.clips import Prepared
from data.layouts.data_sets import UNPACKED, unpacked
from data.quality.checks import mostly_rejected, prepare_clips
from data.quality.screening import screened
from data.records import (
    MANIFEST,
    RECORDS,
    REPORT,
    Summary,
    duration,
    refuse_another_corpus,
    refuse_writing_into,
    write_records,
)
from data.rows import Rejection
from data.text.front_ends import FrontEnd
from data.text.languages import language_family
from training.recipes import training_command
from utils.config import config_options, load_sections
from utils.console import logger
from utils.errors import UserError, counted, naming_disk_faults, some_of
from utils.extras import require
from utils.outputs import OutputFolder
from utils.settings import CorpusSettings, TextSettings

SHOWN_REJECTIONS = 5


@click.command()
@click.argument("corpus", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the manifest and the report, and for the clips of a new corpus.",
)
@config_options(required=False)
@click.option(
    "--script",
    type=click.Path(exists=True, path_type=Path),
    help="Cut recordings of someone who reads this text into clips. A folder has a text for each.",
)
@click.option("--transcribe", is_flag=True, help="Cut long recordings into transcribed clips.")
@click.option(
    "--check-transcripts",
    is_flag=True,
    help="Reject clips in which a speech recogniser hears other words than the transcript's.",
)
@click.option("--audio-only", is_flag=True, help="Need no transcripts, as when training a vocoder.")
@click.option(
    "--recogniser",
    metavar="MODEL",
    help="The Whisper or wav2vec2 model that transcribes or checks: a hub id or a folder.",
)
@naming_disk_faults()
def main(
    corpus: tuple[Path, ...],
    out: Path,
    config_path: Path | None,
    overrides: tuple[str, ...],
    script: Path | None,
    transcribe: bool,
    check_transcripts: bool,
    audio_only: bool,
    recogniser: str | None,
) -> None:
    """Check CORPUS, and write manifest.jsonl, rejected.jsonl and report.html.

    CORPUS is a folder, a list, a recording with its subtitles, or hf://datasets/owner/name. With
    --script or --transcribe, it is a recording or a folder of them.
    """
    config = load_sections(CorpusSettings, config_path, overrides)
    cuts_clips = bool(script or transcribe)
    if script and transcribe:
        raise click.UsageError("Give either --script or --transcribe.")
    if audio_only and (cuts_clips or check_transcripts):
        raise click.UsageError("--audio-only cannot go with an option that needs transcripts.")
    front_end = None if audio_only else FrontEnd(config.text)
    if (script or check_transcripts) and config.text.phonemizer == "none":
        raise UserError("--script and --check-transcripts need words, but text.phonemizer is none.")
    if check_transcripts:
        require("--check-transcripts", "transformers", "jiwer")
    outputs = OutputFolder(out, "prepare_data.py")
    if not cuts_clips:
        refuse_writing_into(corpus, out)
        refuse_another_corpus(corpus, outputs)
    outputs.refuse_replacing(RECORDS)

    undone: list[str] = []
    left_out: list[Rejection] = []
    if script and front_end:
        undone, left_out = cut_by_script(corpus, script, out, config, front_end, recogniser)
    if transcribe:
        undone = cut_and_transcribe(corpus, out, config, recogniser, overrides)
    if cuts_clips and not (out / "metadata.csv").exists():
        raise UserError("\n".join(undone[:SHOWN_REJECTIONS]) or "There is no speech to transcribe.")
    corpora = [out] if cuts_clips else [unpacked(source, out / UNPACKED) for source in corpus]

    prepared = prepare_clips(corpora, config, front_end)
    if front_end:
        prepared = screened(prepared, config)
    fault = prepared.fault
    if check_transcripts and front_end and not fault:
        prepared = without_wrong_transcripts(prepared, config, front_end, recogniser)
        fault = mostly_rejected(prepared)
    prepared = replace(prepared, outcomes=[*prepared.outcomes, *left_out])
    summary = write_records(outputs, some_of(map(str, corpus)), prepared, config, front_end)
    summarise(prepared, summary, out)
    if fault or undone or not prepared.clips:
        raise UserError(fault or "\n".join(undone[:SHOWN_REJECTIONS]) or "No clip can be used.")
    if transcribe:
        logger.info(f"Read {out / 'metadata.csv'} through, and correct it: a model wrote it.")
    source = out if cuts_clips and not check_transcripts else out / MANIFEST
    logger.info(f"To train: {training_command(source, config_path, overrides, audio_only)}")


def cut_by_script(
    sources: Sequence[Path],
    script: Path,
    out: Path,
    config: CorpusSettings,
    front_end: FrontEnd,
    model: str | None,
) -> tuple[list[str], list[Rejection]]:
    """Cuts recordings into `out`. Returns what could not be done, and what was left out."""
    require("--script", "transformers")
    # Imported late, here and below, so that checking a corpus does not wait for torch.
    from inference.read_aloud.corpus import ScriptedCorpus
    from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

    tune_cpu(kernels=KERNELS_TO_INFER)
    corpus = ScriptedCorpus(out, config, front_end, model)
    return corpus.add(sources, script), corpus.left_out


def cut_and_transcribe(
    sources: Sequence[Path],
    out: Path,
    config: CorpusSettings,
    model: str | None,
    overrides: tuple[str, ...],
) -> list[str]:
    """Cuts and transcribes recordings into `out`. Returns what could not be done."""
    require("--transcribe", "transformers", "silero-vad")
    from inference.recognition import WHISPER, Recogniser
    from inference.transcription import Transcription
    from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

    tune_cpu(kernels=KERNELS_TO_INFER)
    recogniser = Recogniser(model or WHISPER, config.text.language)
    sets_language = any("language" in override for override in overrides)
    language_is_assumed = config.text.language == TextSettings().language and not sets_language
    transcription = Transcription(out, recogniser, check_language=language_is_assumed)
    return [fault for source in sources for fault in transcription.add(source)]


def without_wrong_transcripts(
    prepared: Prepared, config: CorpusSettings, front_end: FrontEnd, model: str | None
) -> Prepared:
    from inference.recognition import ENGLISH_CTC, WHISPER, Recogniser
    from inference.transcript_check import check_transcripts
    from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

    tune_cpu(kernels=KERNELS_TO_INFER)
    is_english = all(language_family(clip.language) == "en" for clip in prepared.clips)
    recogniser = Recogniser(model or (ENGLISH_CTC if is_english else WHISPER), config.text.language)
    return check_transcripts(prepared, config, front_end, recogniser)


def summarise(prepared: Prepared, summary: Summary, out: Path) -> None:
    clips, rejections = prepared.clips, prepared.rejections
    speakers = counted(len({clip.row.speaker for clip in clips}), "speaker")
    seconds = sum(clip.seconds for clip in clips)
    logger.info(f"Kept {counted(len(clips), 'clip')}, {duration(seconds)}, {speakers}")
    for finding in summary.findings:
        logger.info(finding)
    for rejection in rejections[:SHOWN_REJECTIONS]:
        logger.info(f"  {rejection}")
    for line in summary.advice:
        logger.info(line)
    logger.info(f"Every fault, with a player: {out / REPORT}")


if __name__ == "__main__":
    main()
