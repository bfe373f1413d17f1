"""Each clip's frames and pulses, on which a source-filter decoder trains, in the cache."""

import importlib.metadata
from collections.abc import Sequence
from functools import partial

import numpy as np

from data.cache import Entry, Features
from data.clips import Clip, cached
from data.features import AudioFeatures
from data.rows import Row
from inference.analysis.frames import measure_frames
from models.quick.frames import LOG_PITCH, VOICED
from training.pulses import pulse_phase
from utils.settings import AudioSettings, CorpusSettings


def padded_audio(clip: Clip, min_samples: int) -> np.ndarray:
    """`(samples,)`, with silence after a clip that is shorter than a decoder's segment."""
    return np.pad(clip.audio(), (0, max(0, min_samples - clip.samples)))


def cached_frames(
    clips: Sequence[Clip], config: CorpusSettings, min_samples: int
) -> dict[Row, Entry]:
    """Entries with the arrays `frames` and `phase`, for each clip's `padded_audio`."""
    settings = AudioFeatures(config.audio.sample_rate, config.dataset_params).depends_on | {
        "audio": config.audio.model_dump(),
        "min_samples": min_samples,
        "pitch_tracker": importlib.metadata.version("swift-f0"),
    }
    measure = partial(_measure_clip, config.audio, min_samples)
    return cached(clips, "frames and pulses", settings, measure, parallel=True)


def _measure_clip(audio: AudioSettings, min_samples: int, clip: Clip) -> Features:
    signal = padded_audio(clip, min_samples)
    frames = measure_frames(signal, audio).numpy()
    phase = pulse_phase(signal, np.exp(frames[:, LOG_PITCH]), frames[:, VOICED], audio)
    return Features({}, {"frames": frames, "phase": phase})
