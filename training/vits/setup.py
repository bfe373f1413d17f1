"""The card, the loaders and the networks of a run of train_vits.py, for either kind of voice."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from data.batches.loaders import Loaders
from data.batches.speech import SpeechDataset, collate
from data.cache import Entry, Features, load_arrays
from data.clips import Clip, cached
from data.corpus import Corpus
from data.features import TextFeatures
from data.rows import Row
from inference.scoring.readings import spread
from models.quick.base_encoder import BaseEncoder
from models.quick.frames import FrameStatistics
from models.quick.model import QUICK_TRAINING_ONLY, QuickVoice, build_quick_voice
from models.vits.model import TRAINING_ONLY, Vits, build_vits
from training.vits.analysis import cached_frames
from training.vits.extras import with_extras
from training.vits.lesson import Lesson
from training.vits.pretrained import LESSON
from training.vits.quick_batches import QuickCollator, QuickDataset
from training.vits.settings import VitsRunSettings
from utils.checkpoint_format import TENSORS, prefixed, section
from utils.model_folder import WEIGHTS, ModelCard, read_tensors, tensor_digest
from utils.run.averaging import AveragedPackaging
from utils.run.folder import Run
from utils.run.hardware.processes import in_turn

_CLIPS_FOR_STATISTICS = 500  # of each speaker


class Setup(NamedTuple):
    card: ModelCard
    loaders: Loaders[Any, Any]
    network: Vits | QuickVoice
    packaging: AveragedPackaging[Any]
    training_only: tuple[str, ...]  # begins the names of the tensors that speaking does not need


def set_up(run: Run[VitsRunSettings], corpus: Corpus) -> Setup:
    return _quick_setup(run, corpus) if run.config.model.quick else _vits_setup(run, corpus)


def _vits_setup(run: Run[VitsRunSettings], corpus: Corpus) -> Setup:
    config = run.config
    card, extras = with_extras(run, corpus)
    dataset = partial(SpeechDataset, corpus, min_frames=config.segment_frames, extras=extras)
    loaders = Loaders(corpus, run.accelerator, dataset, collate)
    network = build_vits(card)
    packaging = AveragedPackaging(card, network, config.average_steps, run.accelerator.device)
    return Setup(card, loaders, network, packaging, TRAINING_ONLY)


def _quick_setup(run: Run[VitsRunSettings], corpus: Corpus) -> Setup:
    config, accelerator = run.config, run.accelerator
    clips = corpus.train if corpus.val is corpus.train else corpus.train + corpus.val
    min_samples = config.segment_frames * config.audio.hop_length
    with in_turn(accelerator.is_local_main_process):
        frames = cached_frames(clips, config, min_samples)
    statistics = _speaker_statistics(run, corpus, frames)
    stored_statistics = [torch.stack(speaker).tolist() for speaker in statistics]
    card = corpus.card("vits", config.model, frame_statistics=stored_statistics)
    network = build_quick_voice(card)

    weights, kept = _stored_tensors(run)
    base_states = None
    if network.base_encoder is not None:
        network.base_encoder.load_state_dict(section("base_encoder.", weights))
        with in_turn(accelerator.is_local_main_process):
            base_states = _cached_states(clips, corpus, network.base_encoder)
    lesson_tensors = section(LESSON, kept)
    lesson = Lesson(lesson_tensors) if lesson_tensors else None
    # Several processes would wait for its gradient.
    network.base_voice_vector.requires_grad_(lesson is not None)

    dataset = partial(
        QuickDataset,
        corpus,
        frames=frames,
        base_states=base_states,
        statistics=statistics,
        min_samples=min_samples,
    )
    collator = QuickCollator(
        config.seed,
        config.audio.hop_length,
        config.segment_frames,
        config.segments_per_batch,
        lesson,
        config.lesson.batch_size,
    )
    loaders = Loaders(corpus, accelerator, dataset, collator, counts_visits=True)
    packaging = AveragedPackaging(
        card, network, config.average_steps, accelerator.device, prefixed(LESSON, lesson_tensors)
    )
    return Setup(card, loaders, network, packaging, QUICK_TRAINING_ONLY)


def _stored_tensors(run: Run[VitsRunSettings]) -> tuple[Mapping[str, Tensor], dict[str, Tensor]]:
    """The weights that the run will start from, and what was kept beside them."""
    if run.checkpoint:
        folder = run.checkpoint.folder
        return read_tensors(folder / WEIGHTS), section(
            "unpackaged/", read_tensors(folder / TENSORS)
        )
    if run.pretrained:
        return run.pretrained.weights, section("unpackaged/", run.pretrained.training)
    return {}, {}


def _speaker_statistics(
    run: Run[VitsRunSettings], corpus: Corpus, frames: Mapping[Row, Entry]
) -> list[FrameStatistics]:
    """One for each speaker id. They stay as they were in a resumed run, and for absent speakers."""
    inherited = run.inherited.frame_statistics if run.inherited else []
    statistics = {i: FrameStatistics(*torch.tensor(rows)) for i, rows in enumerate(inherited)}
    if not run.checkpoint:
        clips_by_speaker = defaultdict(list)
        for clip in corpus.train:
            clips_by_speaker[corpus.speaker_id(clip)].append(clip)
        for speaker_id, clips in clips_by_speaker.items():
            entries = (frames[clip.row] for clip in spread(clips, _CLIPS_FOR_STATISTICS))
            measured = [torch.from_numpy(load_arrays(entry)["frames"]) for entry in entries]
            statistics[speaker_id] = FrameStatistics.of(torch.cat(measured))
    return [statistics[speaker_id] for speaker_id in range(len(corpus.speakers))]


def _cached_states(clips: Sequence[Clip], corpus: Corpus, encoder: BaseEncoder) -> dict[Row, Entry]:
    """The encoder is frozen, and running it at every step would cost as much as the flow does."""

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
