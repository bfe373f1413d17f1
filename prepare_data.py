"""Check a corpus, or make one from long recordings. Training does the checks by itself too."""

import shlex
from pathlib import Path

import click

from data.checks import mostly_rejected, prepare_clips
from data.clips import Prepared
from data.records import (
    MANIFEST,
    RECORDS,
    REPORT,
    duration,
    refuse_another_corpus,
    refuse_writing_into,
    write_records,
)
from data.text.front_ends import FrontEnd, language_family
from training.recipes import recipe_kind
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
    help="The folder for the manifest and the report, and for the new corpus of --transcribe.",
)
@config_options(required=False)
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
    transcribe: bool,
    check_transcripts: bool,
    audio_only: bool,
    recogniser: str | None,
) -> None:
    """Read CORPUS (folders or lists), and write manifest.jsonl, rejected.jsonl and report.html."""
    config = load_sections(CorpusSettings, config_path, overrides)
    if audio_only and (transcribe or check_transcripts):
        raise click.UsageError("--audio-only cannot go with --transcribe or --check-transcripts.")
    front_end = None if audio_only else FrontEnd(config.text)
    corpora = list(corpus)
    outputs = OutputFolder(out, "prepare_data.py")
    if not transcribe:
        refuse_writing_into(corpora, out)
    outputs.refuse_replacing(RECORDS)
    unread: list[str] = []
    if check_transcripts:
        require("--check-transcripts", "transformers", "jiwer")
        if config.text.phonemizer == "none":
            raise UserError("--check-transcripts needs words, but text.phonemizer is none.")
    if transcribe:
        require("--transcribe", "transformers", "silero-vad")
        unread = make_corpus(corpora, out, config, recogniser, overrides)
        corpora = [out]
    refuse_another_corpus(corpora, outputs)

    prepared = prepare_clips(corpora, config, front_end)
    fault = prepared.fault
    if check_transcripts and front_end and not fault:
        prepared = without_wrong_transcripts(prepared, config, front_end, recogniser)
        fault = mostly_rejected(prepared)
    findings = write_records(outputs, some_of(map(str, corpora)), prepared, config, front_end)
    summarise(prepared, findings, out)
    if fault or unread or not prepared.clips:
        raise UserError(fault or "\n".join(unread[:SHOWN_REJECTIONS]) or "No clip can be used.")
    if transcribe:
        logger.info(f"Read {out / 'metadata.csv'} through, and correct it: a model wrote it.")
    source = out if transcribe and not check_transcripts else out / MANIFEST
    logger.info(f"To train: {training_command(source, config_path, overrides, audio_only)}")


def training_command(
    train_data: Path, config_path: Path | None, overrides: tuple[str, ...], audio_only: bool
) -> str:
    kind = recipe_kind(config_path.name if config_path else "", "vocoder" if audio_only else "vits")
    arguments = ["-p", str(config_path or f"Configs/{kind}.yml")]
    for setting in (f"train_data={train_data}", *overrides):
        arguments += ["--set", setting]
    return f"accelerate launch train_{kind}.py {shlex.join(arguments)}"


def make_corpus(
    sources: list[Path],
    out: Path,
    config: CorpusSettings,
    model: str | None,
    overrides: tuple[str, ...],
) -> list[str]:
    """Cuts and transcribes recordings into `out`. Returns why any could not be read."""
    # Imported late, here and below, so that checking a corpus does not wait for torch.
    from inference.recognition import WHISPER, Recogniser
    from inference.transcription import Transcription
    from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

    tune_cpu(kernels=KERNELS_TO_INFER)
    recogniser = Recogniser(model or WHISPER, config.text.language)
    sets_language = any("language" in override for override in overrides)
    language_is_assumed = config.text.language == TextSettings().language and not sets_language
    transcription = Transcription(out, recogniser, check_language=language_is_assumed)
    faults = [fault for source in sources for fault in transcription.add(source)]
    if not transcription.list.exists():
        raise UserError("\n".join(faults[:SHOWN_REJECTIONS]) or "There is no speech to transcribe.")
    return faults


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


def summarise(prepared: Prepared, findings: list[str], out: Path) -> None:
    clips, rejections = prepared.clips, prepared.rejections
    speakers = counted(len({clip.row.speaker for clip in clips}), "speaker")
    seconds = sum(clip.seconds for clip in clips)
    logger.info(f"Kept {counted(len(clips), 'clip')}, {duration(seconds)}, {speakers}")
    for finding in findings:
        logger.info(finding)
    for rejection in rejections[:SHOWN_REJECTIONS]:
        logger.info(f"  {rejection}")
    logger.info(f"Every fault, with a player: {out / REPORT}")


if __name__ == "__main__":
    main()
