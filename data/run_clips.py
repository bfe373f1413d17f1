"""From a run's `train_data` and `val_data` to the clips that train and those that validate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from data.clip_history import ClipHistory
from data.clips import Clip, Prepared
from data.corpus_packing import PackableCorpus
from data.held_out import differs_from_before, history_of, split
from data.quality.checks import prepare_clips
from data.quality.screening import screened
from data.records import MANIFEST, RECORDS, REPORT, write_records
from data.rows import Row, is_removed
from data.speakers import refuse_other_speakers, with_spellings_of
from data.text.front_ends import FrontEnd
from utils.console import logger
from utils.errors import UserError, some_of
from utils.names import corpus_name
from utils.outputs import OutputFolder
from utils.run.folder import Run
from utils.run.settings import RunSettings
from utils.run.user_files import set_aside

Refine = Callable[[Prepared], Prepared]


@dataclass(frozen=True)
class ReadCorpus:
    """The clips of `train_data` or `val_data`, whose records are still to be written."""

    folder: Path  # for its records
    title: str
    prepared: Prepared
    front_end: FrontEnd | None

    @property
    def clips(self) -> list[Clip]:
        return self.prepared.clips


def read_run_corpus(
    run: Run[RunSettings],
    key: str,
    front_end: FrontEnd | None,
    refine: Refine | None,
    has_other_speakers: bool = False,
    only: Path | None = None,
) -> ReadCorpus:
    """Read `train_data` or `val_data`, or `only` one of its corpora. Stop if no clip is usable."""
    corpora: list[Path] = [only] if only else getattr(run.config, key)
    # Only VITS gives each of its card's tokens a frame.
    layout = run.inherited.token_layout if run.inherited and run.config.kind == "vits" else None
    continues_run = run.checkpoint is not None
    prepared = prepare_clips(
        corpora, run.config, front_end, has_other_speakers, layout, continues_run
    )
    if front_end and run.config.learns_a_voice:
        prepared = screened(prepared, run.config)
    if run.inherited and len(run.inherited.speakers) > 1:
        prepared = with_spellings_of(run.inherited.speakers, prepared)
    prepared = refine(prepared) if refine else prepared
    for rejection in prepared.rejections:
        tell = logger.debug if is_removed(rejection) else logger.warning
        tell(f"Left out {rejection}")
    folder = run.folder / key / (corpus_name(only) if only else "")
    corpus = ReadCorpus(folder, some_of(map(str, corpora)), prepared, front_end)
    if prepared.fault or not prepared.clips:
        if not run.checkpoint:  # whose records must go on describing what has trained
            _record(run, corpus, held_out=set())
        raise UserError(
            prepared.fault
            or f"{key}: no clip in {corpus.title} can be used. First: {prepared.rejections[0]}"
        )
    if run.backup and not only:
        run.backup.corpora[key] = PackableCorpus(folder / MANIFEST, corpus.clips)
    return corpus


def split_and_record(
    run: Run[RunSettings], train_data: Sequence[ReadCorpus], val_data: Sequence[ReadCorpus]
) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on and to validate on, once they prove to suit the run's checkpoint."""
    clips = [clip for corpus in train_data for clip in corpus.clips]
    val_clips = [clip for corpus in val_data for clip in corpus.clips]
    history = ClipHistory()
    if checkpoint := run.checkpoint:
        history = history_of(checkpoint.folder.parent.parent, checkpoint.state, clips + val_clips)
        if clips:
            history.refuse_another_corpus(checkpoint, clips)
            refuse_other_speakers(checkpoint, clips, history)
    train, val = split([corpus.clips for corpus in train_data], val_clips, run.config, history)
    if clips and not train:
        raise UserError(
            "val_data holds all the audio of train_data, which leaves none to train on. Give it "
            "other clips, or set it to null to hold a few out, and validate_every too for none."
        )
    if differs_from_before(val, history):
        run.validation.has_changed = True
    untrained = {clip.row for clip in clips} - {clip.row for clip in train}
    for corpus in train_data:
        _record(run, corpus, untrained)
    for corpus in val_data:
        _record(run, corpus, {clip.row for clip in val})
    return train, val


def _record(run: Run[RunSettings], corpus: ReadCorpus, held_out: set[Row]) -> None:
    if not run.accelerator.is_main_process:
        return
    run.require_folder()
    outputs = OutputFolder(corpus.folder, "training")
    if outputs.wrote(MANIFEST) and outputs.belongs_to_user(MANIFEST):
        raise UserError(
            f"{corpus.folder / MANIFEST} was edited, but every launch writes it anew from "
            f"{corpus.title}. Move it out of the run folder; there, it can serve as a corpus."
        )
    # Releases that kept no ledger wrote these files too, so an edit cannot be ruled out.
    if others := [corpus.folder / name for name in RECORDS if outputs.belongs_to_user(name)]:
        set_aside(run.folder, others, "Every launch writes these anew")
    summary = write_records(
        outputs, corpus.title, corpus.prepared, run.config, corpus.front_end, held_out
    )
    is_time_to_advise = (
        run.config.learns_a_voice and not run.checkpoint and corpus.folder.name == "train_data"
    )
    for line in summary.findings + (summary.advice if is_time_to_advise else []):
        logger.info(line)
    logger.info(f"Report on {corpus.folder.relative_to(run.folder)}: {corpus.folder / REPORT}")
