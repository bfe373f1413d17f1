"""The corpus, the card, the loaders and the network, for either kind of voice."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import torch
from torch import Tensor

from data.batches.loaders import Loaders
from data.batches.speech import Field, Per, SpeechDataset, collate
from data.cache import Entry, Features, load_arrays
from data.clips import Clip, cached
from data.corpus import Corpus, load_corpus
from data.features import TextFeatures
from data.rows import Row
from inference.scoring.readings import evenly_spaced
from models.quick.base_encoder import BaseEncoder
from models.quick.frames import FrameStatistics
from models.quick.model import QUICK_TRAINING_ONLY, QuickVoice, build_quick_voice
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from training.frames import cached_frames
from training.pulses import cached_tracks
from training.setup import Setup
from training.validation import ValidationScores
from training.vits.extras import with_extras
from training.vits.lesson import Lesson
from training.vits.new_text import parts_with_new_text, starting_at_once
from training.vits.pretrained import LESSON
from training.vits.quick_batches import QuickCollator, QuickDataset
from training.vits.settings import VitsRunSettings
from utils.checkpoint_format import TENSORS, prefixed, section
from utils.errors import UserError
from utils.model_folder import WEIGHTS, ModelCard, read_tensors, tensor_digest
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn
from utils.run.packaging import Packaging
from utils.run.settings import OptimizerSettings

_CLIPS_FOR_STATISTICS = 500  # of each speaker

_Built = tuple[Vits | QuickVoice, ModelCard, Loaders[Any, Any], Callable[..., Packaging]]


@dataclass(kw_only=True)
class VitsSetup(Setup[Vits | QuickVoice]):
    corpus: Corpus

    def optimizer_of(self, name: str) -> OptimizerSettings:
        """A network's optimiser settings, in which no part waits that has new text to learn."""
        config = self.corpus.config
        assert isinstance(config, VitsRunSettings)
        early_parts = self.card.early_parts if name == "generator" else []
        return starting_at_once(config.optimizer_of(name), early_parts)

    def add_field(self, name: str, per: Per, compute: Callable[[Clip], Tensor]) -> None:
        """Give each batch a tensor `batch.fields[name]`, padded if it is per token or frame."""
        if per not in get_args(Per):
            raise UserError(f"add_field: per is one of {', '.join(get_args(Per))}, not '{per}'.")
        if isinstance(self.model, QuickVoice):
            raise UserError("add_field is for VITS. Add a quick voice's to QuickBatch itself.")
        for dataset in (self.loaders.train_set, self.loaders.val_set):
            dataset.fields[name] = Field(per, compute)


def set_up(run: Run[VitsRunSettings]) -> VitsSetup:
    config = run.config
    corpus = load_corpus(run, min_frames=config.segment_frames)
    build = _build_quick_voice if config.model.quick else _build_vits
    model, card, loaders, packaging_class = build(run, corpus)
    return VitsSetup(
        model=model,
        card=card,
        loaders=loaders,
        clip_digests=corpus.identity(),
        scores=ValidationScores(corpus),
        packaging_class=partial(packaging_class, average_steps=config.average_steps),
        corpus=corpus,
    )


def _build_vits(run: Run[VitsRunSettings], corpus: Corpus) -> _Built:
    card, extras = with_extras(run, corpus)
    card = card.model_copy(update={"early_parts": parts_with_new_text(run, corpus)})
    tracks = None
    if run.config.model.source_filter:
        with in_turn(run.accelerator.is_local_main_process):
            tracks = cached_tracks(corpus.clips, run.config)
    min_frames = run.config.segment_frames
    dataset = partial(SpeechDataset, corpus, min_frames=min_frames, extras=extras, tracks=tracks)
    loaders = Loaders(corpus, run.accelerator, dataset, collate)
    return build_vits(card), card, loaders, partial(Packaging, training_only=TRAINING_ONLY)


def _build_quick_voice(run: Run[VitsRunSettings], corpus: Corpus) -> _Built:
    config = run.config
    accelerator = run.accelerator
    clips = corpus.clips
    min_samples = config.segment_frames * config.audio.hop_length
    with in_turn(accelerator.is_local_main_process):
        frames = cached_frames(clips, config, min_samples)
    statistics = _speaker_statistics(run, corpus, frames)
    stored_statistics = [torch.stack(speaker).tolist() for speaker in statistics]
    card = corpus.card(config.model, frame_statistics=stored_statistics)
    network = build_quick_voice(card)

    weights, kept = _stored_tensors(run)
    base_states = None
    if network.base_encoder is not None:
        network.base_encoder.load_state_dict(section("base_encoder.", weights))
        with in_turn(accelerator.is_local_main_process):
            base_states = _cached_states(clips, corpus, network.base_encoder)
    lesson_tensors = section(LESSON, kept)
    lesson = Lesson(lesson_tensors) if lesson_tensors else None
    # Without a lesson it gets no gradient, for which several processes would wait.
    network.base_voice_vector.requires_grad_(lesson is not None)

    dataset = partial(QuickDataset, corpus, frames, base_states, statistics, min_samples)
    collator = QuickCollator(config, lesson)
    loaders = Loaders(corpus, accelerator, dataset, collator, counts_visits=True)
    packaging_class = partial(
        Packaging, training_only=QUICK_TRAINING_ONLY, extra_tensors=prefixed(LESSON, lesson_tensors)
    )
    return network, card, loaders, packaging_class


def _stored_tensors(run: Run[VitsRunSettings]) -> tuple[Mapping[str, Tensor], dict[str, Tensor]]:
    """The weights that the run will start from, and what was kept beside them."""
    if run.checkpoint:
        weights = read_tensors(run.checkpoint.folder / WEIGHTS)
        return weights, section("unpackaged/", read_tensors(run.checkpoint.folder / TENSORS))
    if run.pretrained:
        return run.pretrained.weights, section("unpackaged/", run.pretrained.training)
    return {}, {}


def _speaker_statistics(
    run: Run[VitsRunSettings], corpus: Corpus, frames: Mapping[Row, Entry]
) -> list[FrameStatistics]:
    """Statistics by speaker id. Those of a resumed run and of absent speakers stay as they were."""
    inherited = run.inherited.frame_statistics if run.inherited else []
    statistics = dict(enumerate(FrameStatistics(*torch.tensor(rows)) for rows in inherited))
    if not run.checkpoint:
        clips_by_speaker = defaultdict(list)
        for clip in corpus.train:
            clips_by_speaker[corpus.speaker_id(clip)].append(clip)
        for speaker_id, clips in clips_by_speaker.items():
            entries = (frames[clip.row] for clip in evenly_spaced(clips, _CLIPS_FOR_STATISTICS))
            measured = [torch.from_numpy(load_arrays(entry)["frames"]) for entry in entries]
            statistics[speaker_id] = FrameStatistics.from_frames(torch.cat(measured))
    return [statistics[speaker_id] for speaker_id in range(len(corpus.speakers))]


def _cached_states(clips: Sequence[Clip], corpus: Corpus, encoder: BaseEncoder) -> dict[Row, Entry]:
    """The encoder is frozen, and running it at every step would cost as much as the flow does."""
    encoder = copy.deepcopy(encoder)  # it stays on the CPU, to compute lost states again

    @torch.no_grad()
    def compute(clip: Clip) -> Features:
        # Sentence by sentence, as when the voice speaks.
        sentences = [torch.tensor([tokens]) for tokens in corpus.sentence_tokens(clip)]
        masks = [torch.ones_like(tokens, dtype=torch.bool)[..., None] for tokens in sentences]
        states = torch.cat([encoder(*inputs)[0] for inputs in zip(sentences, masks, strict=True)])
        return Features({}, {"states": states.half().numpy()})

    settings = TextFeatures(corpus.front_end).depends_on | {
        "symbols": corpus.symbols.symbols,
        "layout": corpus.symbols.layout,
        "encoder": tensor_digest(encoder.state_dict()),
    }
    return cached(clips, "base states", settings, compute)
