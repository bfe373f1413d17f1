"""Another model's mels, as `.npy` files."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from data.clips import Clip, Prepared
from data.rows import Rejection
from utils.errors import UserError
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

_SPARE_FRAMES = 2  # tools differ by this much in how they pad a signal
_COMPARED_CLIPS = 16
_LEAST, _MOST = -30.0, 10.0  # far beyond the floors, and beyond full scale
# In nepers. A good model's mels are about 0.5 from the real ones; in another base, about 3.
_MAX_DISTANCE = 1.5


def read_mel(path: Path, mels: int) -> np.ndarray:
    """`(mels, frames)`, mapped. The file may also hold its transpose, unless square."""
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
        self._folder, self._audio = folder, audio

    def __call__(self, clip: Clip) -> Tensor:
        """`(mels, frames)`, with a tiny difference in length trimmed or filled."""
        path = self._folder / f"{clip.row.id}.npy"
        mel, frames = read_mel(path, self._audio.n_mels), clip.samples // self._audio.hop_length
        if abs(mel.shape[1] - frames) > _SPARE_FRAMES:
            raise UserError(f"{path} has {mel.shape[1]} frames, and its audio has {frames}.")
        if len(mel) == mel.shape[1]:  # only its content can tell which way round it is
            both = _fitted(mel, frames), _fitted(mel.T, frames)
            return min(both, key=lambda own: self._distance(clip, own))
        return _fitted(mel, frames)

    def checked(self, prepared: Prepared) -> Prepared:
        """Reject the clips without a usable mel, and refuse mels that are not of this kind."""

        def judge(clip: Clip) -> Clip | Rejection:
            try:
                self(clip)
            except UserError as error:
                return clip.row.rejected(f"bad teacher mel: {error.message}")
            return clip

        prepared = prepared.judged(judge)
        if compared := prepared.clips[:_COMPARED_CLIPS]:
            distance = float(np.median([self._distance(clip, self(clip)) for clip in compared]))
            if distance > _MAX_DISTANCE:
                raise UserError(
                    f"teacher_mels: those in {self._folder} are {distance:.1f} nepers from the "
                    "recordings' own, so they are defined otherwise, or normalised. The audio "
                    "section, which a pretrained_model brings, must be that of their model."
                )
        return prepared

    def _distance(self, clip: Clip, mel: Tensor) -> float:
        spectrograms = Spectrograms(self._audio)
        real = spectrograms.mel(torch.from_numpy(clip.audio())[None, None])[0]
        return float((mel - real).abs().mean()) * spectrograms.nepers


def _fitted(mel: np.ndarray, frames: int) -> Tensor:
    return torch.from_numpy(mel.take(range(frames), axis=1, mode="clip").astype(np.float32))
