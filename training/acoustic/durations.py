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
from utils.run.optimizers import learning_rate
from utils.run.settings import OneCycleSettings
from utils.settings import AudioSettings, CorpusSettings

_VERSION = 1  # a part of the cache's key
# As in Configs/aligner.yml, whose stages are these shares of its steps.
_BATCH_SECONDS, _PEAK_RATE, _GUIDED, _WITHOUT_STATES = 40, 0.05, 0.4, 0.5
_WINDOW_SECONDS, _MELS, _TOP_FREQUENCY = 0.025, 40, 8000
_MAX_CLIPS = 4000  # to fit it on; their mels stay in memory


def with_durations(clips: Sequence[Clip], config: CorpusSettings, steps: int) -> list[Clip]:
    """For clips that went through `with_words`. The durations are cached for this set of them."""

    @cache
    def found() -> dict[Row, list[int]]:
        aligned = _fitted(clips, config, steps).align(clips)
        return {own.clip.row: own.durations for own in progress(aligned, len(clips), "Aligning")}

    def compute(clip: Clip) -> Features:
        return Features({"durations": found()[clip.row]})

    corpus = digest([[c.sound.facts["content"], c.samples, places_in(c)] for c in clips])
    settings = {"version": _VERSION, "steps": steps, "corpus": corpus, **config.audio.model_dump()}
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
        batch_seconds=_BATCH_SECONDS,
        group_by_length=True,
        batches_per_step=1,
        seed=0,
    )
    schedule = OneCycleSettings(lr=_PEAK_RATE, cycle_steps=steps, epoch_decay=1)
    with torch.random.fork_rng([]):  # a run is the same whether or not this was cached
        torch.default_generator.manual_seed(0)
        model = build_aligner(card)
        optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True)
        for step, indices in enumerate(progress(islice(plan, steps), steps, "Fitting")):
            model.get_submodule("states").requires_grad_(step >= _WITHOUT_STATES * steps)
            batch = collate_phones([example(index) for index in indices])
            densities = model(*batch.tensors, max(0.0, 1 - step / (_GUIDED * steps)))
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
