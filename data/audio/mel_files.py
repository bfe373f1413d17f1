"""Reads mel spectrograms that another model predicted, from `.npy` files."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data.clips import Clip, Prepared
from data.rows import Rejection
from utils.errors import UserError
from utils.outputs import safe_stem
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_SPARE_FRAMES = 2  # tools differ by this much in how they pad a signal
_COMPARED_CLIPS = 16
_LEAST, _MOST = -30.0, 10.0  # log magnitudes, far below any floor and above full scale
# In nepers. A good model's mels are about 0.5 from the real ones; in another base, about 3.
_MAX_DISTANCE = 1.5


def mel_name(clip_id: str) -> str:
    return f"{safe_stem(clip_id)}.npy"


def read_mel(path: Path, mels: int) -> np.ndarray:
    """Memory-maps a mel as `(mels, frames)`. The file may hold its transpose, unless square."""
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, EOFError):
        raise UserError(f"{path} is no array as numpy.save writes it, or is cut short.") from None
    if not isinstance(stored, np.ndarray) or stored.dtype.kind != "f":
        raise UserError(f"{path} must hold one array of floats, as numpy.save writes it.")
    mel: np.ndarray = stored[0] if stored.ndim == 3 and len(stored) == 1 else stored
    if mel.ndim != 2 or mel.size == 0 or mels not in mel.shape:
        raise UserError(f"{path} has the shape {stored.shape}, and not ({mels}, frames).")
    least, most = float(mel.min()), float(mel.max())
    if not np.isfinite([least, most]).all():
        raise UserError(f"{path} has values that are not finite.")
    if not _LEAST < least < 0 or most > _MOST:
        raise UserError(
            f"{path} ranges from {least:.3g} to {most:.3g}, so it holds no logarithms of "
            "magnitudes. Decibels, powers and plain magnitudes do not suit a vocoder."
        )
    return mel if len(mel) == mels else mel.T


class TeacherMels:
    """A folder with `<id>.npy` for each clip: what a model predicted, given the true durations."""

    def __init__(self, folder: Path, audio: AudioSettings) -> None:
        if not folder.is_dir():
            raise UserError(f"teacher_mels: {folder} is no folder (looked from {Path.cwd()}).")
        self._folder = folder
        self._audio = audio

    def __call__(self, clip: Clip) -> Tensor:
        """The clip's mel as `(mels, frames)`, trimmed or padded by a frame or two to fit it."""
        path = self._folder / mel_name(clip.row.id)
        mel = read_mel(path, self._audio.n_mels)
        frames = clip.samples // self._audio.hop_length
        if abs(mel.shape[1] - frames) > _SPARE_FRAMES:
            raise UserError(f"{path} has {mel.shape[1]} frames, and its audio has {frames}.")
        if len(mel) == mel.shape[1]:  # only its content can tell which way round it is
            both = _fitted(mel, frames), _fitted(mel.T, frames)
            return min(both, key=lambda candidate: self._distance(clip, candidate))
        return _fitted(mel, frames)

    def checked(self, prepared: Prepared) -> Prepared:
        """Rejects clips without a usable mel, and refuses mels made with other audio settings."""

        def check(clip: Clip) -> Clip | Rejection:
            try:
                self(clip)
            except UserError as error:
                return clip.row.rejected(f"bad teacher mel: {error.message}")
            return clip

        prepared = prepared.map_clips(check)
        if compared := prepared.clips[:_COMPARED_CLIPS]:
            distance = float(np.median([self._distance(clip, self(clip)) for clip in compared]))
            if distance > _MAX_DISTANCE:
                raise UserError(
                    f"teacher_mels: the mels in {self._folder} are {distance:.1f} nepers from the "
                    "recordings' own, so they have other settings or are normalised. The audio "
                    "section (or that of pretrained_model) must match the model that made them."
                )
        return prepared

    def _distance(self, clip: Clip, mel: Tensor) -> float:
        spectrograms = Spectrograms(self._audio)
        real = spectrograms.mel(torch.from_numpy(clip.audio())[None, None])[0]
        return float((mel - real).abs().mean()) * spectrograms.nepers


def _fitted(mel: np.ndarray, frames: int) -> Tensor:
    return torch.from_numpy(mel.take(range(frames), axis=1, mode="clip").astype(np.float32))
