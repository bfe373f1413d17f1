"""Searches for the few-step noise schedule with which a trained WaveGrad copies speech best."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data.audio.conversion import resample
from data.clips import Clip
from inference.vocoder import Vocoder
from models.vocoders.losses import stft_loss
from utils.console import logger, progress
from utils.spectrograms import Spectrograms

Schedule = tuple[float, ...]

_CLIPS = 4
_FRAMES = 32  # of each clip
# The first and the last variances of the schedules to start from.
_AUDIO_BETAS = (1e-6, 1e-5, 1e-4), (0.01, 0.1, 0.7)
_RESIDUAL_BETAS = (0.003, 0.02, 0.1), (0.6, 0.8, 0.95)  # a residual is far louder than audio
_FACTORS = (3.0, 1.5)  # by which a variance is moved, in each round


def search_schedule(
    vocoder: Vocoder, clips: Sequence[Clip], sample_rate: int, steps: int, seed: int = 0
) -> list[float]:
    """The best of some geometric schedules, improved one variance at a time.

    That costs at most `9 + 4 * steps` trials, where a grid of three values would cost `3 ** steps`.
    Every trial meets the same noise, on the loudest part of a few clips.
    """
    model = vocoder.wavegrad
    samples = _FRAMES * vocoder.audio.hop_length
    signals = (resample(clip.audio(), sample_rate, vocoder.sample_rate) for clip in clips[:_CLIPS])
    excerpts = [_loudest_excerpt(torch.from_numpy(signal), samples) for signal in signals]
    audio = torch.stack(excerpts)[:, None]
    full_band = Spectrograms(vocoder.audio.full_band())
    mel = Spectrograms(vocoder.audio).mel(audio).to(model.levels.device)
    target = full_band.mel(audio)

    @cache
    def distance(schedule: Schedule) -> float:
        torch.manual_seed(seed)
        copy = model.synthesize(mel, schedule).cpu()
        # By the mel alone, a whisper would do as well as a voice.
        error = F.l1_loss(full_band.mel(copy), target) + stft_loss(audio, copy)
        return float(error.nan_to_num(math.inf))

    ends = product(*(_AUDIO_BETAS if model.envelope is None else _RESIDUAL_BETAS))
    starts = [_rounded(np.geomspace(last, first, steps)) for first, last in ends]
    best = start = min(progress(starts, len(starts), "Trying schedules"), key=distance)
    moves = [(factor, step) for factor in _FACTORS for step in reversed(range(steps))]
    for factor, step in progress(moves, len(moves), "Improving the best"):
        moved = (best[step] * factor, best[step] / factor)
        nearby = [
            _rounded([*best[:step], beta, *best[step + 1 :]]) for beta in moved if beta < 0.99
        ]
        best = min([best, *nearby], key=distance)
    logger.info(
        f"Spectral distance: {distance(start):.3f} at first, {distance(best):.3f} in the end."
    )
    return list(best)


def _rounded(betas: Sequence[float] | np.ndarray) -> Schedule:
    """The variances in rising order, rounded just as they will be printed."""
    return tuple(sorted(float(f"{beta:.2g}") for beta in betas))


def _loudest_excerpt(audio: Tensor, samples: int) -> Tensor:
    windows = F.pad(audio, (0, max(0, samples - len(audio)))).unfold(0, samples, samples // 4)
    return windows[windows.square().sum(1).argmax()]
