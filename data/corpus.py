"""A run's training and validation clips, with their symbols and speakers."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

from data.cache import digest
from data.checks import prepare_clips
from data.clips import Clip, Prepared
from data.records import REPORT, duration, write_records
from data.text.front_ends import FrontEnd
from data.text.symbols import SPECIALS, SymbolTable
from utils.checkpoint_format import Checkpoint
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard
from utils.names import corpus_name
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.settings import RunSettings
from utils.settings import DatasetSettings, Settings

Refine = Callable[[Prepared], Prepared]


@dataclass(frozen=True)
class Recordings:
    config: RunSettings
    train: list[Clip]
    val: list[Clip]

    @property
    def clips(self) -> list[Clip]:
        return all_clips(self.train, self.val)

    def identity(self) -> list[str]:
        """A digest of each clip, which a checkpoint keeps in order to know this corpus again."""
        return sorted(identity_of(self.train if self.config.val_data else self.train + self.val))


@dataclass(frozen=True)
class Corpus(Recordings):
    front_end: FrontEnd
    symbols: SymbolTable
    speakers: list[str]

    def sentence_tokens(self, clip: Clip) -> list[list[int]]:
        return [self.symbols.encode(self.front_end.symbols(text)) for text in clip.sentences]

    def tokens(self, clip: Clip) -> list[int]:
        return [token for sentence in self.sentence_tokens(clip) for token in sentence]

    def speaker_id(self, clip: Clip) -> int:
        """A model's only speaker stands for any name."""
        return self._speaker_ids[clip.row.speaker] if len(self.speakers) > 1 else 0

    @cached_property
    def _speaker_ids(self) -> dict[str, int]:
        return {speaker: index for index, speaker in enumerate(self.speakers)}

    def card(self, sizes: Settings, **more: Any) -> ModelCard:
        """The description of a model trained on this corpus. `more` are further fields of it."""
        return ModelCard(
            kind=self.config.kind,
            audio=self.config.audio,
            text=self.config.text,
            phonemizer_version=self.front_end.version,
            symbols=self.symbols.symbols,
            token_layout=self.symbols.layout,
            speakers=self.speakers,
            default_speaker_id=first_speaker_in(self.train, self.speakers),
            default_language=commonest_language(self.train),
            synthesis=self.config.synthesis,
            model=sizes.model_dump(),
            **more,
        )


def all_clips(train: list[Clip], val: list[Clip]) -> list[Clip]:
    """Each clip once. A corpus that can spare none validates on its training clips."""
    return train if val is train else train + val


def first_speaker_in(clips: list[Clip], speakers: list[str]) -> int:
    """The id of the first of a model's `speakers` who has any of these clips."""
    present = {clip.row.speaker for clip in clips}
    return next((index for index, speaker in enumerate(speakers) if speaker in present), 0)


def commonest_language(clips: list[Clip]) -> str | None:
    return statistics.mode(clip.language for clip in clips) if clips else None


def load_corpus(run: Run[RunSettings], min_frames: int = 1) -> Corpus:
    """`load_clips`, with symbols and speakers. Clips under `min_frames` are only reported."""
    config = run.config
    front_end = FrontEnd(config.text)
    train, val = load_clips(run, front_end)
    clips = all_clips(train, val)
    symbols = _symbol_table(clips, front_end, run.inherited)
    speakers = speakers_of(train, val, run)
    hop = config.audio.hop_length
    if short := [clip.row.id for clip in clips if clip.samples // hop < min_frames]:
        seconds = min_frames * hop / config.audio.sample_rate
        logger.info(f"Padded with silence to the model's {seconds:.2f} s: {some_of(short)}")
    return Corpus(config, train, val, front_end, symbols, speakers)


def load_clips(
    run: Run[RunSettings], front_end: FrontEnd | None, refine: Refine | None = None
) -> tuple[list[Clip], list[Clip]]:
    """Prepare `train_data` and `val_data`, once per machine, and say what was kept.

    `refine` may add to the clips, or reject more of them, before they are recorded. Without a
    `front_end`, only their audio is used.
    """
    config = run.config
    with in_turn(run.accelerator.is_local_main_process):
        train = usable_clips(run, "train_data", front_end, refine)
        if config.val_data:
            has_other_speakers = len({clip.row.speaker for clip in train}) > 1
            val = usable_clips(run, "val_data", front_end, refine, has_other_speakers)
            warn_of_overlap(train, val)
        elif config.validate_every is None:
            val = []
        else:
            train, val = split(train, config.dataset_params)
    clips = all_clips(train, val)
    logger.info(
        f"Kept {counted(len(clips), 'clip')}, {duration(sum(clip.seconds for clip in clips))}: "
        f"{len(train):,} to train on and {len(val):,} to validate on"
    )
    return train, val


def split(clips: list[Clip], settings: DatasetSettings) -> tuple[list[Clip], list[Clip]]:
    """Hold out clips by a hash of their ids, so that the choice survives edits to the corpus.

    At least one is held out, but never a speaker's last.
    """
    draws = [int(digest(clip.row.id)[:8], 16) / 16**8 for clip in clips]
    clips_left = Counter(clip.row.speaker for clip in clips)
    held: set[int] = set()
    for index, draw in sorted(enumerate(draws), key=itemgetter(1)):
        if held and (draw >= settings.val_fraction or len(held) == settings.val_max_clips):
            break
        if clips_left[clips[index].row.speaker] > 1:
            clips_left[clips[index].row.speaker] -= 1
            held.add(index)
    if not held:
        logger.warning("No clip can be spared for validation, so it uses the training clips.")
        return clips, clips
    train = [clip for index, clip in enumerate(clips) if index not in held]
    return train, [clips[index] for index in sorted(held)]


def usable_clips(
    run: Run[RunSettings],
    key: str,
    front_end: FrontEnd | None,
    refine: Refine | None,
    has_other_speakers: bool = False,
    only: Path | None = None,
) -> list[Clip]:
    """The clips of `train_data` or `val_data`, with their records in a folder of that name.

    With `only` one of its corpora, the records go into a folder within that.
    """
    config = run.config
    folder = run.folder / key / (corpus_name(only) if only else "")
    corpora: list[Path] = [only] if only else getattr(config, key)
    names = some_of(map(str, corpora))
    # Only VITS gives each of its card's tokens a frame.
    layout = run.inherited.token_layout if run.inherited and config.kind == "vits" else None
    continues_run = run.checkpoint is not None
    prepared = prepare_clips(corpora, config, front_end, has_other_speakers, layout, continues_run)
    prepared = refine(prepared) if refine else prepared
    clips = prepared.clips
    for rejection in prepared.rejections:
        logger.warning(f"Left out {rejection}")
    if run.checkpoint and clips and key == "train_data" and not only:
        refuse_another_corpus(run.checkpoint, identity_of(clips))
    is_main = run.accelerator.is_main_process
    findings = write_records(folder, names, prepared, config, front_end) if is_main else []
    if prepared.fault:
        raise UserError(prepared.fault)
    if not clips:
        raise UserError(f"{key}: no clip in {names} can be used. First: {prepared.rejections[0]}")
    for finding in findings:
        logger.info(finding)
    logger.info(f"Report on {key}: {folder / REPORT}")
    return clips


def identity_of(clips: list[Clip]) -> set[str]:
    """A digest per clip, which survives moving the corpus and mending its transcripts."""
    return {
        digest([clip.row.audio.stem, round(clip.sound.facts["recorded_seconds"], 2)])[:12]
        for clip in clips
    }


def refuse_another_corpus(checkpoint: Checkpoint, now: set[str]) -> None:
    before = set(checkpoint.state.clips)
    if 2 * len(before & now) < len(before):
        raise UserError(
            f"{checkpoint.folder} was trained on another corpus: only {len(before & now)} of its "
            f"{counted(len(before), 'clip')} are in train_data.\nTo carry its weights over, add "
            + _new_run_from(checkpoint)
        )
    if before != now:
        logger.info(
            f"Clips since the checkpoint: {len(now - before)} new, {len(before - now)} gone."
        )


def _new_run_from(checkpoint: Checkpoint) -> str:
    """An adapter serves one corpus, so the next starts from its base."""
    start = checkpoint.card.adapter.base if checkpoint.card.adapter else checkpoint.folder
    return f"--set log_dir=NEW_FOLDER --set pretrained_model={start}"


def warn_of_overlap(train: list[Clip], val: list[Clip]) -> None:
    trained = {clip.sound.facts["content"] for clip in train}
    if both := [clip.row.id for clip in val if clip.sound.facts["content"] in trained]:
        logger.warning(
            f"In both train_data and val_data, which flatters the losses: {some_of(both)}"
        )


def _symbol_table(
    clips: list[Clip], front_end: FrontEnd, inherited: ModelCard | None
) -> SymbolTable:
    if inherited:
        known = SymbolTable(inherited.symbols, inherited.token_layout)
    else:
        known = front_end.stock_symbols()
    sentences = (sentence for clip in clips for sentence in clip.sentences)
    used = {symbol for sentence in sentences for symbol in front_end.symbols(sentence)}
    table = known.extended(used)
    if len(known.symbols) > len(SPECIALS) and (added := table.symbols[len(known.symbols) :]):
        logger.info(f"Added to the symbol table: {some_of(map(repr, added), 40)}")
    if inherited and inherited.text.phonemizer == front_end.settings.phonemizer:
        front_end.warn_if_version_differs(inherited.phonemizer_version)
    return table


def speakers_of(train: list[Clip], val: list[Clip], run: Run[RunSettings]) -> list[str]:
    """The speakers, by id. A pretrained model's keep their ids, unless it has only one."""
    speakers = sorted({clip.row.speaker for clip in train})
    known = run.inherited.speakers if run.inherited else []
    new = [speaker for speaker in speakers if speaker not in known]
    if run.checkpoint and new and max(len(known), len(speakers)) > 1:
        raise UserError(
            f"train_data has speakers that the model lacks: {some_of(new)}. The model has "
            f"{some_of(known)}. Use those names, or add them in a new run, with "
            + _new_run_from(run.checkpoint)
        )
    if len(known) > 1:
        speakers = known + new
    if len(speakers) > 1 and (new := sorted({clip.row.speaker for clip in val} - set(speakers))):
        raise UserError(f"val_data has speakers that train_data lacks: {some_of(new)}.")
    logger.info(f"{counted(len(speakers), 'speaker')}: {some_of(speakers)}")
    return speakers
