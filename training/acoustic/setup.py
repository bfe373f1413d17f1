"""What an acoustic model's run asks for: its settings, its corpus, and its card."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from data.audio.pitch import cached_pitch
from data.batches.acoustic import (
    AcousticBatch,
    AcousticDataset,
    collate_acoustic,
    symbols_in,
    tokens_of,
    with_tokens,
)
from data.batches.loaders import Loaders
from data.cache import Features
from data.clips import Clip, Prepared, cached
from data.corpus import Corpus, load_clips, speakers_of
from data.features import AudioFeatures
from data.text.front_ends import FrontEnd
from data.text.symbols import SymbolTable
from data.textgrid_durations import TextGridDurations
from inference.acoustic.voice import warn_of_stand_ins
from inference.conditioning.style_encoders import style_encoder
from inference.scoring.readings import spread
from models.acoustic.settings import AcousticSettings, AdapterSettings
from training.acoustic.durations import with_durations
from training.acoustic.teacher_mels import check_mel_target
from utils.acoustic_inputs import FIRST_SYMBOLS
from utils.console import logger
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.settings import DroppingSettings, RunSettings
from utils.settings import USUAL_MELS, AudioSettings, ModelSource, UserPath

_CLIPS_PER_EMBEDDING = 50
_MAX_UNKNOWN_SHARE = 0.05


class AcousticRunSettings(RunSettings):
    audio: AudioSettings = USUAL_MELS
    model: AcousticSettings = AcousticSettings()
    adapter: AdapterSettings = AdapterSettings()
    optimizer_params: DroppingSettings = DroppingSettings()
    textgrids: UserPath | None = None
    aligner_steps: Annotated[int, Field(ge=10)] = 600
    hard_alignment_start: NonNegativeInt = 0
    batch_by_speaker: bool = False
    vocoder: ModelSource | None = None
    write_teacher_mels: UserPath | None = None

    @property
    def learns_durations(self) -> bool:
        """A frozen attention would align a new speaker badly, so adapters never use it."""
        return self.model.learn_alignment and not (self.textgrids or self.adapter.is_used)

    @model_validator(mode="after")
    def _check_acoustic(self) -> Self:
        if self.textgrids and self.dataset_params.trim_silence:
            raise ValueError("textgrids time whole recordings, so set trim_silence to false")
        if self.adapter.is_used and not self.load_only_params:
            raise ValueError("an adapter has no use for its base's optimiser: set load_only_params")
        if "" in self.adapter.train_only:
            raise ValueError("adapter.train_only has an empty pattern")
        return self


def load_utterances(
    run: Run[AcousticRunSettings],
) -> tuple[Corpus, ModelCard, Loaders[AcousticDataset, AcousticBatch]]:
    config, front_end = run.config, FrontEnd(run.config.text)
    if config.adapter.is_used and not run.inherited:
        raise UserError("adapter: name the model to adapt in pretrained_model.")
    grids = TextGridDurations(config.textgrids, config.audio) if config.textgrids else None

    def refine(prepared: Prepared) -> Prepared:
        prepared = with_tokens(front_end, prepared)
        return grids.added_to(prepared) if grids else prepared

    train, val = load_clips(run, front_end, refine)
    clips, speakers = train if val is train else train + val, speakers_of(train, val, run)
    if config.write_teacher_mels:
        check_mel_target(config.write_teacher_mels, run, clips)
    with in_turn(run.accelerator.is_local_main_process):
        if not (grids or config.learns_durations):
            clips = with_durations(clips, config, config.aligner_steps)
            train, val = clips[: len(train)], clips[len(clips) - len(val) :]
        pitch = cached_pitch(clips, config)
        embeddings = _speaker_embeddings(run, train, speakers)
    origin = "learnt with the model" if config.learns_durations else "from the fitted aligner"
    logger.info(f"Durations: {config.textgrids or origin}")

    corpus = Corpus(config, train, val, front_end, _symbols(run, train, front_end), speakers)
    adapter = run.inherited.adapter if run.inherited else None
    card = corpus.card("acoustic", config.model, speaker_embeddings=embeddings, adapter=adapter)
    dataset, alone = partial(AcousticDataset, corpus, pitch), config.batch_by_speaker
    loaders = Loaders(corpus, run.accelerator, dataset, collate_acoustic, by_speaker=alone)
    return corpus, card, loaders


def _symbols(run: Run[AcousticRunSettings], clips: list[Clip], front_end: FrontEnd) -> SymbolTable:
    if not run.inherited:
        return SymbolTable(FIRST_SYMBOLS, "plain").extended(symbols_in(clips))
    if run.inherited.text.phonemizer == front_end.settings.phonemizer:
        front_end.warn_unless(run.inherited.phonemizer_version)
    table = SymbolTable(run.inherited.symbols, "plain")
    if not run.config.adapter.is_used:
        return table.extended(symbols_in(clips))
    phones = [token.symbol for clip in clips for token in tokens_of(clip)]
    if (share := fmean(own not in table for own in phones)) > _MAX_UNKNOWN_SHARE:
        raise UserError(
            f"The base lacks {share:.0%} of this corpus's phones, and an adapter cannot add any: "
            f"{some_of(sorted({own for own in phones if own not in table}))}.\nUse the base's text "
            "settings, or fine-tune the whole model, with adapter.method null."
        )
    warn_of_stand_ins(symbols_in(clips), table)
    return table


def _speaker_embeddings(
    run: Run[AcousticRunSettings], clips: Sequence[Clip], speakers: list[str]
) -> list[list[float]]:
    """Each speaker's mean. A resumed run keeps its own, and any run those of absent speakers."""
    config, before = run.config, run.inherited
    if not (name := config.model.speaker_encoder):
        return []
    if run.checkpoint:
        return run.checkpoint.card.speaker_embeddings
    encoder, rate = style_encoder(name, "model.speaker_encoder"), config.audio.sample_rate
    settings = AudioFeatures(rate, config.dataset_params).depends_on | {"encoder": name}
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.row.speaker].append(clip)
    chosen = {who: spread(own, _CLIPS_PER_EMBEDDING) for who, own in by_speaker.items()}
    entries = cached(
        [clip for own in chosen.values() for clip in own],
        "speakers",
        settings,
        lambda clip: Features({"embedding": encoder(clip.audio(), rate).tolist()}),
    )
    means = dict(zip(before.speakers, before.speaker_embeddings, strict=False)) if before else {}
    for who, own in chosen.items():
        mean = np.mean([entries[clip.row].facts["embedding"] for clip in own], 0)
        means[who] = (mean / np.linalg.norm(mean)).tolist()
    return [means[who] for who in speakers]
