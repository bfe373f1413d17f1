"""Durations for a corpus without TextGrids, from a Gaussian aligner that is fitted on the spot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import torch

from data.batches.phones import PAUSE, UNKNOWN, PhoneDataset, collate_phones, phones_in, places_in
from data.batches.plan import BatchPlan
from data.cache import Features, digest
from data.clips import Clip, cached
from data.rows import Row
from data.text.symbols import SymbolTable
from inference.aligning import Aligner
from models.aligners.building import build_aligner
from models.aligners.settings import AlignerSettings
from utils.console import logger, progress
from utils.model_folder import ModelCard
from utils.run.schedules import learning_rate
from utils.run.settings import OneCycleSettings
from utils.settings import AudioSettings, CorpusSettings

# This is train_aligner.py's method without a run. A test holds these to Configs/aligner.yml.
BATCH_SECONDS = 40
PEAK_RATE = 0.05
GUIDED_SHARE = 0.4  # of the steps
SHARE_WITHOUT_STATES = 0.5

_WINDOW_SECONDS = 0.025
_MELS = 40
_TOP_FREQUENCY = 8000
_MAX_CLIPS = 4000  # to fit it on; their mels stay in memory


def with_durations(clips: Sequence[Clip], config: CorpusSettings, steps: int) -> list[Clip]:
    """Add durations to clips from `with_words`. They are cached for this very set of clips."""

    @cache
    def durations() -> dict[Row, list[int]]:
        aligned = _fitted(clips, config, steps).align(clips)
        alignments = progress(aligned, len(clips), "Aligning")
        return {alignment.clip.row: alignment.durations for alignment in alignments}

    def compute(clip: Clip) -> Features:
        return Features({"durations": durations()[clip.row]})

    contents = [[clip.sound.facts["content"], clip.samples, places_in(clip)] for clip in clips]
    settings = {"steps": steps, "corpus": digest(contents), **config.audio.model_dump()}
    entries = cached(clips, "durations", settings, compute)
    return [replace(clip, text=clip.text | entries[clip.row].facts) for clip in clips]


def _fitted(clips: Sequence[Clip], config: CorpusSettings, steps: int) -> Aligner:
    logger.info(f"Fitting an aligner for the durations, in {steps} steps")
    table = SymbolTable([PAUSE, UNKNOWN], "plain").extended(phones_in(clips))
    card = ModelCard(
        kind="aligner",
        audio=_sharper(config.audio),
        text=config.text,
        phonemizer_version="",
        symbols=table.symbols,
        speakers=[],
        model=AlignerSettings().model_dump(),
    )
    chosen = clips[:: -(-len(clips) // _MAX_CLIPS)]
    example = cache(PhoneDataset(table, card.audio, chosen).__getitem__)
    plan = BatchPlan(
        [clip.seconds for clip in chosen],
        batch_size=None,
        batch_seconds=BATCH_SECONDS,
        group_by_length=True,
        batches_per_step=1,
        seed=0,
    )
    schedule = OneCycleSettings(lr=PEAK_RATE, cycle_steps=steps, epoch_decay=1)
    with torch.random.fork_rng([]):  # a run is the same whether or not this was cached
        torch.default_generator.manual_seed(0)
        model = build_aligner(card)
        optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True)
        for step, indices in enumerate(progress(islice(plan, steps), steps, "Fitting")):
            model.get_submodule("states").requires_grad_(step >= SHARE_WITHOUT_STATES * steps)
            batch = collate_phones([example(index) for index in indices])
            densities = model(*batch.tensors, max(0.0, 1 - step / (GUIDED_SHARE * steps)))
            (-densities.sum() / batch.frame_lengths.sum()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.param_groups[0]["lr"] = learning_rate(schedule, step, 0)
            optimizer.step()
            optimizer.zero_grad()
    return Aligner(model.eval(), card)


def _sharper(audio: AudioSettings) -> AudioSettings:
    """The same frames, through a shorter window and fewer bands."""
    window = min(audio.n_fft, max(audio.hop_length, round(_WINDOW_SECONDS * audio.sample_rate)))
    bands = {"n_mels": _MELS, "f_min": 20, "f_max": min(_TOP_FREQUENCY, audio.sample_rate / 2)}
    return audio.model_copy(update={"win_length": window, "mel_convention": "vits", **bands})
