"""Dynamic time warping, at a cost that grows with the readings' length and not with its square."""

from itertools import pairwise

import numpy as np

MAX_WHOLE_PAIRS = 4000**2  # two readings of 40 s, in frames of 10 ms
_POOLED_FRAMES = 8
_STEPS_BETWEEN_ANCHORS = 128  # of the pooled path: about 10 s


def warping_path(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The `(steps, 2)` pairs of frames that best match two `(frames, channels)` readings.

    Long readings are first matched coarsely, and then exactly between points of that match.
    """
    if len(first) * len(second) <= MAX_WHOLE_PAIRS:
        return _exact_path(first, second)
    coarse = warping_path(_pooled(first), _pooled(second))
    anchors = [*(_POOLED_FRAMES * coarse[::_STEPS_BETWEEN_ANCHORS])]
    anchors.append(np.array([len(first), len(second)]) - 1)
    pieces = [anchors[0][None]]
    for start, end in pairwise(anchors):
        piece = _exact_path(first[start[0] : end[0] + 1], second[start[1] : end[1] + 1])
        pieces.append(start + piece[1:])  # the piece before it ends with its first pair
    return np.concatenate(pieces)


def _exact_path(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    import librosa

    _, path = librosa.sequence.dtw(first.T, second.T)
    return np.asarray(path[::-1])


def _pooled(frames: np.ndarray) -> np.ndarray:
    starts = np.arange(0, len(frames), _POOLED_FRAMES)
    counts = np.diff(starts, append=len(frames))
    return np.asarray(np.add.reduceat(frames, starts) / counts[:, None])
