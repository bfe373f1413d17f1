"""Fits one of our own codecs to a corpus, before the language model's first step."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from data.cache import Entry, cache_root, digest, load_arrays
from data.checksums import is_whole, mark_whole
from data.clips import Clip
from data.code_digest import code_digest
from data.features import AudioFeatures
from data.rows import Row
from inference.scoring.readings import evenly_spaced
from inference.speechlm.codecs import FittedCodec, MelCodec, SourceFilterCodec
from models.quick.frames import LOG_PITCH
from models.source_filter.decoder import SourceFilterDecoder
from models.source_filter.losses import energy_distances, pulse_shape_loss
from training.frames import cached_frames, padded_audio
from training.speechlm.settings import SpeechLmRunSettings
from utils.console import logger, progress
from utils.errors import counted
from utils.files import written_aside
from utils.run.muon import Muon, weight_matrices
from utils.run.schedules import learning_rate
from utils.run.settings import OptimizerSettings
from utils.settings import DEMO
from utils.spectrograms import Spectrograms

_FITTING_SECONDS = 3600
_SEGMENTS, _SEGMENT_FRAMES = 8, 40  # in each of the decoder's steps
_MAX_PASSES = 10  # of the decoder over the speech, so that a few clips take no longer than needed
_ADAPTING_SHARE = 0.25  # of its steps, for a decoder that knows another voice already
_DEMO_STEPS = 300  # the demo only shows that training works


def fit_or_read(
    codec: FittedCodec,
    clips: Sequence[Clip],
    config: SpeechLmRunSettings,
    device: torch.device,
    adapts: bool = False,
) -> None:
    """Fits the codec to at most an hour of the clips, unless the cache holds that very fit.

    With `adapts`, it is a source-filter codec that has been fitted to another voice.
    """
    seconds = sum(clip.seconds for clip in clips)
    chosen = evenly_spaced(clips, int(len(clips) * _FITTING_SECONDS / seconds))
    if isinstance(codec, SourceFilterCodec):
        fit = partial(_fit_source_filter, codec, device, adapts)
    else:
        assert isinstance(codec, MelCodec)
        fit = partial(_fit_mel, codec)
    contents = [clip.sound.facts["content"] for clip in chosen]
    choices = code_digest(fit, type(codec)), config.seed, config.model.codec.model_dump()
    key = digest([choices, codec.digest(), sound_settings(config), contents])
    folder = cache_root(config.dataset_params.cache_dir) / "codecs" / key
    if is_whole(folder):
        codec.read(folder)
        return
    logger.info(f"Fitting the codec to {counted(len(chosen), 'clip')}")
    fit(chosen, config)
    with written_aside(folder) as aside:
        aside.mkdir()
        codec.write(aside)
    mark_whole(folder)


def sound_settings(config: SpeechLmRunSettings) -> dict[str, object]:
    """All that a clip's mels and frames depend on, beside its recording."""
    decoded = AudioFeatures(config.audio.sample_rate, config.dataset_params).depends_on
    return decoded | config.audio.model_dump()


def measured_frames(clips: Sequence[Clip], config: SpeechLmRunSettings) -> dict[Row, Entry]:
    """Each clip's cache entry, with the arrays `frames` and `phase`."""
    return cached_frames(clips, config, _SEGMENT_FRAMES * config.audio.hop_length)


def _fit_mel(codec: MelCodec, clips: Sequence[Clip], config: SpeechLmRunSettings) -> None:
    codec.fit((clip.audio() for clip in clips), config.seed)


def _fit_source_filter(
    codec: SourceFilterCodec,
    device: torch.device,
    adapts: bool,
    clips: Sequence[Clip],
    config: SpeechLmRunSettings,
) -> None:
    """The decoder learns from quantised frames, so that it makes up what the codes leave out."""
    quantiser = codec.network.quantiser
    entries = measured_frames(clips, config)
    frames = [torch.from_numpy(load_arrays(entries[clip.row])["frames"]) for clip in clips]
    steps = config.model.codec.decoder_steps
    if adapts:
        quantiser.adapt(frames)
        steps = math.ceil(_ADAPTING_SHARE * steps)
    else:
        quantiser.fit(frames, config.seed)
    quantised = [quantiser.decode(quantiser.encode(clip_frames)) for clip_frames in frames]
    lengths = np.array([len(clip_frames) for clip_frames in frames])
    generator = np.random.default_rng(config.seed)
    hop = config.audio.hop_length

    def draw_segment() -> tuple[Tensor, Tensor, Tensor, Tensor]:
        index = generator.choice(len(clips), p=lengths / lengths.sum())
        start = generator.integers(lengths[index] - _SEGMENT_FRAMES + 1)
        span = slice(start, start + _SEGMENT_FRAMES)
        samples = slice(span.start * hop, span.stop * hop)
        pitch = frames[index][span, LOG_PITCH].exp()
        clip = clips[index]
        phase = torch.from_numpy(load_arrays(entries[clip.row])["phase"][samples]).float()
        audio = torch.from_numpy(padded_audio(clip, _SEGMENT_FRAMES * hop)[None, samples])
        return quantised[index][span], pitch, phase, audio

    steps_per_pass = lengths.sum() / (_SEGMENTS * _SEGMENT_FRAMES)
    steps = min(steps, round(_MAX_PASSES * steps_per_pass))
    if list(map(str, config.train_data)) == [DEMO]:
        steps = min(steps, _DEMO_STEPS)
    trainer = _DecoderTrainer(codec.network.decoder.to(device), config, steps, device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        for step in progress(range(steps), steps, "Training the codec's decoder"):
            segments = zip(*(draw_segment() for _ in range(_SEGMENTS)), strict=True)
            trainer.step(step, *(torch.stack(tensors).to(device) for tensors in segments))
    codec.network.cpu()


class _DecoderTrainer:
    """The losses are those of Configs/vocoder.yml, which need no discriminator."""

    def __init__(
        self,
        decoder: SourceFilterDecoder,
        config: SpeechLmRunSettings,
        steps: int,
        device: torch.device,
    ) -> None:
        self._decoder = decoder
        self._spectrograms = Spectrograms(config.audio).to(device)
        self._optimizer = Muon([{"params": list(decoder.parameters())}], weight_matrices(decoder))
        self._schedule = OptimizerSettings(
            lr=4e-3,
            warmup_steps=30,
            epoch_decay=1,
            decay_start=steps // 3,
            decay_steps=steps - steps // 3,
            decay_to=0.01,
        )

    def step(self, number: int, frames: Tensor, pitch: Tensor, phase: Tensor, real: Tensor) -> None:
        takes = self._decoder.two_takes(frames, pitch, phase)
        distances = energy_distances(real, takes, self._spectrograms)
        loss = 2 * distances.mel + distances.stft + 2 * pulse_shape_loss(real, takes[0])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._decoder.parameters(), 2, error_if_nonfinite=True)
        self._optimizer.param_groups[0]["lr"] = learning_rate(self._schedule, number, 0)
        self._optimizer.step()
        self._optimizer.zero_grad()
