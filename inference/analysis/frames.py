"""Measures the frames of a recording. models/quick/frames.py has their layout."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.functional import create_dct

from inference.analysis.pitch import exact_pitch
from models.quick.frames import CEPSTRA, ONSET_LEVELS
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_PERIODS_PER_WINDOW = 3
_UNVOICED_PITCH = 150.0  # in Hz; at least this, so that consonants get a short window
_VOICED_ONSET_SHARE = 0.2  # in a vowel, the quarters' levels mostly show where the pulses fell


def measure_frames(signal: np.ndarray, audio: AudioSettings) -> Tensor:
    """`(samples,)` floats to `(frames, FRAME_CHANNELS)`."""
    pitch, voiced = (torch.from_numpy(track) for track in exact_pitch(signal, audio))
    samples = torch.from_numpy(signal[: len(pitch) * audio.hop_length]).float()
    window_pitch = torch.where(voiced, pitch, pitch.clamp(min=_UNVOICED_PITCH))
    onsets = _onset_levels(samples, audio.hop_length)
    onsets[voiced] *= _VOICED_ONSET_SHARE
    channels = [pitch.log()[:, None], voiced.float()[:, None]]
    return torch.cat([*channels, _envelope(samples, window_pitch, audio), onsets], dim=1)


def _envelope(samples: Tensor, pitch: Tensor, audio: AudioSettings) -> Tensor:
    """`(frames, CEPSTRA)` that hold no trace of the pitch, as in CheapTrick (Morise, 2015).

    A window of three periods evens out the pulses, and a mean over one harmonic's width the rest.
    """
    spectrograms = Spectrograms(audio)
    size = audio.n_fft
    pieces = F.pad(samples, spectrograms.margins).unfold(0, size, audio.hop_length)
    period = audio.sample_rate / pitch[:, None]
    place = (torch.arange(size) - (size - 1) / 2) / (_PERIODS_PER_WINDOW * period).clamp(max=size)
    window = (math.pi * place.clamp(-0.5, 0.5)).cos().square()
    window *= spectrograms.window.norm() / window.norm(dim=1, keepdim=True)
    power = torch.fft.rfft(pieces * window).abs().square()

    smooth_power = _mean_over_bins(power, width=size / period)
    mel = spectrograms.to_mel((smooth_power + 1e-6).sqrt().T[None])[0].T
    cepstra: Tensor = mel @ create_dct(CEPSTRA, audio.n_mels, "ortho")
    return cepstra


def _mean_over_bins(power: Tensor, width: Tensor) -> Tensor:
    """`(frames, bins)` smoothed over a `(frames, 1)` width that need not be a whole number."""
    margin = math.ceil(float(width.max()))
    # In float32, a quiet band would be lost in the rounding of the sum before it.
    sums = F.pad(power.double()[None], (margin, margin), mode="reflect")[0].cumsum(1)
    centres = torch.arange(power.shape[1], dtype=torch.float64) + margin - 0.5

    def sum_up_to(place: Tensor) -> Tensor:
        below = place.floor().long()
        return sums.gather(1, below).lerp(sums.gather(1, below + 1), place - below)

    total = sum_up_to(centres + width / 2) - sum_up_to(centres - width / 2)
    return (total / width).float().clamp(min=0)


def _onset_levels(samples: Tensor, hop: int) -> Tensor:
    """`(frames, ONSET_LEVELS)`: the high frequencies' log power in each part of a frame.

    Each is relative to the frame as a whole. They tell the decoder when a plosive bursts.
    """
    power = samples.diff(prepend=samples[:1]).square()[None]
    parts = F.avg_pool1d(power, hop // ONSET_LEVELS).reshape(-1, ONSET_LEVELS)
    whole = F.avg_pool1d(power, hop + hop // 2, stride=hop, padding=hop // 4).T
    return (parts + 1e-8).log() - (whole + 1e-8).log()
