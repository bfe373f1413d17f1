"""The corpus, the card, the loaders and the network of an acoustic model's run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from data.audio.pitch import cached_pitch
from data.batches.acoustic import (
    AcousticDataset,
    collate_acoustic,
    symbols_in,
    tokens_of,
    with_tokens,
)
from data.batches.loaders import Loaders
from data.cache import Features
from data.clips import Clip, Prepared, cached
from data.corpus import Corpus, load_clips
from data.features import AudioFeatures
from data.speakers import speakers_of
from data.text.front_ends import FrontEnd
from data.text.marked_phones import stand_in
from data.text.symbols import SymbolTable
from data.textgrid_durations import TextGridDurations
from inference.acoustic.voice import AcousticVoice
from inference.conditioning.style_encoders import style_encoder
from inference.scoring.readings import evenly_spaced
from inference.vocoder import GRIFFIN_LIM, Vocoder
from models.acoustic.model import AcousticModel, build_acoustic
from training.acoustic.settings import AcousticRunSettings
from training.acoustic.teacher_mels import check_mel_target
from training.durations import with_durations
from training.setup import Setup
from training.validation import ValidationScores
from utils.acoustic_inputs import FIRST_SYMBOLS
from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import AdapterCard
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.optimizers import trained_parameters
from utils.run.parts import within

_CLIPS_PER_EMBEDDING = 50
_MAX_UNKNOWN_SHARE = 0.05


@dataclass(kw_only=True)
class AcousticSetup(Setup[AcousticModel]):
    vocoder: Vocoder

    def voice(self) -> AcousticVoice:
        return AcousticVoice(self.model, self.card, self.vocoder)


def set_up(run: Run[AcousticRunSettings]) -> AcousticSetup:
    config = run.config
    device = run.accelerator.device
    vocoder = Vocoder.paired(config.vocoder or GRIFFIN_LIM, config.audio, "this run", device)
    front_end = FrontEnd(config.text)
    if config.adapter.is_used and not run.inherited:
        raise UserError("adapter: name the model to adapt in pretrained_model.")
    grids = TextGridDurations(config.textgrids, config.audio) if config.textgrids else None

    def refine(prepared: Prepared) -> Prepared:
        prepared = with_tokens(front_end, prepared)
        return grids.added_to(prepared) if grids else prepared

    train, val = load_clips(run, front_end, refine)
    clips = train + val
    speakers = speakers_of(train, val, run)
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
    card = corpus.card(config.model, speaker_embeddings=embeddings, adapter=adapter)
    dataset = partial(AcousticDataset, corpus, pitch)
    by_speaker = config.batch_by_speaker
    loaders = Loaders(corpus, run.accelerator, dataset, collate_acoustic, by_speaker=by_speaker)

    torch.manual_seed(config.seed + run.accelerator.process_index)  # whatever the caches held
    model = build_acoustic(card)
    _freeze(model, card.adapter, config)
    return AcousticSetup(
        model=model,
        card=card,
        loaders=loaders,
        clip_digests=corpus.identity(),
        scores=ValidationScores(corpus),
        vocoder=vocoder,
    )


def _freeze(model: AcousticModel, adapter: AdapterCard | None, config: AcousticRunSettings) -> None:
    """Freeze all that this run does not train, and say how much is left."""
    parameters = dict(model.named_parameters())
    unused = [] if config.learns_durations else ["aligner"]
    used = [name for name in parameters if name.split(".")[0] not in unused]
    for pattern in config.adapter.train_only:
        if not any(pattern in name for name in used):
            words = {word for name in used for word in name.split(".") if not word.isdigit()}
            raise UserError(
                f"adapter.train_only: no tensor's name contains '{pattern}'."
                f"{suggestion(pattern, words)} They are made of {some_of(sorted(words), 60)}."
            )
    for name, parameter in parameters.items():
        is_frozen = any(within(name, part) for part in (*unused, *config.optimizer_params.freeze))
        parameter.requires_grad_(not is_frozen and (adapter is None or adapter.owns(name)))
    trained = sum(parameter.numel() for parameter in trained_parameters(model))
    total = sum(parameter.numel() for parameter in parameters.values())
    if not trained:
        raise UserError("optimizer_params.freeze leaves nothing to train.")
    logger.info(f"Trainable: {trained:,} of {total:,} parameters, {trained / total:.2%}")


def _symbols(run: Run[AcousticRunSettings], clips: list[Clip], front_end: FrontEnd) -> SymbolTable:
    if not run.inherited:
        return SymbolTable(FIRST_SYMBOLS, "plain").extended(symbols_in(clips))
    if run.inherited.text.phonemizer == front_end.settings.phonemizer:
        front_end.warn_if_version_differs(run.inherited.phonemizer_version)
    table = SymbolTable(run.inherited.symbols, "plain")
    if not run.config.adapter.is_used:
        return table.extended(symbols_in(clips))
    phones = [token.symbol for clip in clips for token in tokens_of(clip)]
    unknown = [phone for phone in phones if phone not in table]
    share = len(unknown) / len(phones)
    if share > _MAX_UNKNOWN_SHARE:
        raise UserError(
            f"The base lacks {share:.0%} of this corpus's phones, and an adapter cannot add any: "
            f"{some_of(sorted(set(unknown)))}.\nUse the base's text "
            "settings, or fine-tune the whole model, with adapter.method null."
        )
    if missing := sorted(symbol for symbol in symbols_in(clips) if symbol not in table):
        pairs = (f"{symbol!r} as {stand_in(symbol, table) or 'a blank'}" for symbol in missing)
        logger.warning(f"The model lacks some symbols, and trains on {some_of(pairs, 20)}.")
    return table


def _speaker_embeddings(
    run: Run[AcousticRunSettings], clips: Sequence[Clip], speakers: list[str]
) -> list[list[float]]:
    """Each speaker's mean embedding. Those of a resumed run and of absent speakers stay."""
    config = run.config
    name = config.model.speaker_encoder
    if not name:
        return []
    if run.checkpoint:
        return run.checkpoint.card.speaker_embeddings
    encoder = style_encoder(name, "model.speaker_encoder")
    rate = config.audio.sample_rate
    settings = AudioFeatures(rate, config.dataset_params).depends_on | {"encoder": name}
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.row.speaker].append(clip)
    chosen = {
        speaker: evenly_spaced(by_speaker[speaker], _CLIPS_PER_EMBEDDING) for speaker in by_speaker
    }
    entries = cached(
        [clip for speaker_clips in chosen.values() for clip in speaker_clips],
        "speakers",
        settings,
        lambda clip: Features({"embedding": encoder(clip.audio(), rate).tolist()}),
    )
    means = {}
    if run.inherited:
        means = dict(zip(run.inherited.speakers, run.inherited.speaker_embeddings, strict=False))
    for speaker, speaker_clips in chosen.items():
        mean = np.mean([entries[clip.row].facts["embedding"] for clip in speaker_clips], 0)
        means[speaker] = (mean / np.linalg.norm(mean)).tolist()
    return [means[speaker] for speaker in speakers]
