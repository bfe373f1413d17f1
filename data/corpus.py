"""A run's training and validation clips, with their symbols and speakers."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from data.clip_history import digest_of
from data.clips import Clip
from data.records import duration
from data.run_clips import Refine, read_run_corpus, split_and_record
from data.speakers import speaker_with_most_speech, speakers_of
from data.text.front_ends import FrontEnd
from data.text.symbols import SPECIALS, SymbolTable
from utils.checkpoint_format import ClipDigest, Role
from utils.console import logger
from utils.errors import counted, some_of
from utils.model_folder import ModelCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.settings import RunSettings
from utils.settings import Settings


@dataclass(frozen=True)
class Recordings:
    config: RunSettings
    train: list[Clip]
    val: list[Clip]

    @property
    def clips(self) -> list[Clip]:
        return self.train + self.val

    def identity(self) -> list[ClipDigest]:
        """A digest of each clip, which a checkpoint keeps in order to know this corpus again."""
        val_role: Role = "val_data" if self.config.val_data else "held_out"
        digests = [digest_of(clip, "train") for clip in self.train]
        return digests + [digest_of(clip, val_role) for clip in self.val]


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
            default_speaker_id=speaker_with_most_speech(self.train, self.speakers),
            default_language=commonest_language(self.train),
            synthesis=self.config.synthesis,
            model=sizes.model_dump(),
            **more,
        )


def commonest_language(clips: list[Clip]) -> str | None:
    return statistics.mode(clip.language for clip in clips) if clips else None


def load_corpus(run: Run[RunSettings], min_frames: int = 1) -> Corpus:
    """`load_clips`, with symbols and speakers. Clips under `min_frames` are only reported."""
    config = run.config
    front_end = FrontEnd(config.text)
    train, val = load_clips(run, front_end)
    clips = train + val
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
    with in_turn(run.accelerator.is_local_main_process):
        train_data = read_run_corpus(run, "train_data", front_end, refine)
        val_data = []
        if run.config.val_data:
            has_other_speakers = len({clip.row.speaker for clip in train_data.clips}) > 1
            val_data.append(read_run_corpus(run, "val_data", front_end, refine, has_other_speakers))
        train, val = split_and_record(run, [train_data], val_data)
    clips = train + val
    logger.info(
        f"Kept {counted(len(clips), 'clip')}, {duration(sum(clip.seconds for clip in clips))}: "
        f"{len(train):,} to train on and {len(val):,} to validate on"
    )
    return train, val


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
