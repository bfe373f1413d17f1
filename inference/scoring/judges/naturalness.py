"""Two models that predict how listeners would rate speech.

They are Distill-MOS (Stahl and Gamper, arXiv 2502.05356) and the content enjoyment of Audiobox
Aesthetics (Tjandra et al., arXiv 2502.05139). Both read windows of a fixed length, and mark a clip
down if it is padded to that length. So the clips are joined, and the whole is cut into windows.
"""

import contextlib
import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from data.audio.conversion import resample
from utils.console import logger
from utils.errors import UserError

AUDIOBOX = "facebook/audiobox-aesthetics"
WINDOW_SECONDS = {"mos": 7.68, "enjoyment": 10.0}

_RATE = 16000
_LEVEL = 0.06  # the root mean square that every clip is brought to
_MOS_WINDOW = int(WINDOW_SECONDS["mos"] * _RATE)
_ENJOYMENT_WINDOW = int(WINDOW_SECONDS["enjoyment"] * _RATE)

Sound = tuple[np.ndarray, int]  # `(samples,)` floats and their sample rate


class Ratings(NamedTuple):
    overall: float  # the mean over all windows
    per_clip: list[float]  # the mean over the windows that a clip lies in


def predicted_mos(sounds: Sequence[Sound]) -> Ratings:
    """Distill-MOS, from 1 (bad) to 5 (excellent)."""
    model = _distill_mos()
    return rate_in_windows(sounds, _MOS_WINDOW, lambda window: model(window[None]).item())


def predicted_enjoyment(sounds: Sequence[Sound]) -> Ratings:
    """Audiobox Aesthetics' content enjoyment, from 1 to 10."""
    predictor = _audiobox()

    def rate(window: torch.Tensor) -> float:
        (axes,) = predictor.forward([{"path": window[None], "sample_rate": _RATE}])
        return float(axes["CE"])

    return rate_in_windows(sounds, _ENJOYMENT_WINDOW, rate)


@torch.no_grad()
def rate_in_windows(
    sounds: Sequence[Sound], window_samples: int, rate: Callable[[torch.Tensor], float]
) -> Ratings:
    """Joins the sounds at 16 kHz and one loudness, and calls `rate` on each `(window_samples,)`.

    The last window is filled up from the beginning.
    """
    clips = [_levelled(resample(audio, sample_rate, _RATE)) for audio, sample_rate in sounds]
    joined = np.concatenate(clips)
    window_count = math.ceil(len(joined) / window_samples)
    windows = np.resize(joined, (window_count, window_samples))
    with warnings.catch_warnings(action="ignore"):  # Audiobox's attention masks are deprecated
        ratings = np.array([rate(torch.from_numpy(window)) for window in windows])

    sample_ratings = ratings.repeat(window_samples)
    clip_spans = pairwise(accumulate(map(len, clips), initial=0))
    per_clip = [float(sample_ratings[start:end].mean()) for start, end in clip_spans]
    return Ratings(float(ratings.mean()), per_clip)


def _levelled(audio: np.ndarray) -> np.ndarray:
    level = max(float(np.sqrt(np.square(audio).mean())), 1e-8)
    return (audio * _LEVEL / level).astype(np.float32)


@cache
def _distill_mos() -> Any:
    import distillmos

    with contextlib.redirect_stdout(io.StringIO()):  # it prints the path of its weights
        return distillmos.ConvTransformerSQAModel().eval()


@cache
def _audiobox() -> Any:
    from audiobox_aesthetics.infer import initialize_predictor

    logger.info(f"Loading the rating model {AUDIOBOX}")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return initialize_predictor()
    except Exception as error:  # the hub's errors differ with its HTTP library
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot load {AUDIOBOX}: {reason}\nCheck the connection, or choose other scores "
            "than enjoyment, with --only or with scoring.scores in a recipe."
        ) from None
