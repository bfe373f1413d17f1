"""What the search hears: the states of a middle layer of Whisper's encoder, every 20 ms.

They show the phones of any language, and little of the voice or the room.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from data.audio.pauses import Pauses
from data.audio.streaming import frame_blocks
from inference.frozen_models import from_pretrained

WHISPER_BASE = "openai/whisper-base"
RATE, FRAME = 16000, 320
FRAME_SECONDS = FRAME / RATE
CHANNELS = 512
SPEECH_DB = -20  # the level to which vowels are brought
_LAYERS = 4  # of its six; later ones blur the phones' times
_WINDOW_FRAMES = 1500
_CONTEXT_FRAMES = 50  # at each end of a window, which only its neighbour's states are kept for
_HOP_FRAMES = _WINDOW_FRAMES - 2 * _CONTEXT_FRAMES
_STORED_TYPE = np.dtype(np.float16)
_FRAME_BYTES = CHANNELS * _STORED_TYPE.itemsize


class Encoder:
    """The model is loaded when it is first needed."""

    def states(
        self, blocks: Iterable[np.ndarray], skipped_windows: int = 0
    ) -> Iterator[np.ndarray]:
        """From `(frames, FRAME)` blocks of audio to `(frames, CHANNELS)` for each window."""
        for number, window in enumerate(_windows(blocks)):
            if number >= skipped_windows:
                yield self._encode(window)[_CONTEXT_FRAMES : len(window) - _CONTEXT_FRAMES]

    @torch.inference_mode()
    def _encode(self, window: np.ndarray) -> np.ndarray:
        inputs = self._mels(window.ravel(), sampling_rate=RATE, return_tensors="pt")
        states = self._network(inputs.input_features).last_hidden_state[0]
        return np.asarray(F.layer_norm(states, [CHANNELS]))

    @cached_property
    def _mels(self) -> Any:
        return from_pretrained("AutoFeatureExtractor", WHISPER_BASE, "--script")

    @cached_property
    def _network(self) -> Any:
        whisper = from_pretrained("AutoModel", WHISPER_BASE, "--script", dtype=torch.float32)
        encoder = whisper.encoder.eval()
        encoder.layers = encoder.layers[:_LAYERS]
        encoder.layer_norm = torch.nn.Identity()  # its scales are the last layer's
        return encoder


class StoredFeatures:
    """A recording's features, less their mean. They stay in `file`, which a stop does not waste."""

    def __init__(self, recording: Path, pauses: Pauses, encoder: Encoder, file: Path) -> None:
        self._file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        gain = np.float32(10 ** ((SPEECH_DB - pauses.speech_db) / 20))
        blocks = (gain * block for block in frame_blocks(recording, RATE, FRAME, "Listening to"))
        with file.open("ab") as stored:
            windows = stored.tell() // (_HOP_FRAMES * _FRAME_BYTES)
            stored.truncate(windows * _HOP_FRAMES * _FRAME_BYTES)
            for states in encoder.states(blocks, windows):
                stored.write(states.astype(_STORED_TYPE).tobytes())
                stored.flush()
                os.fsync(stored.fileno())
        self.frames = file.stat().st_size // _FRAME_BYTES
        starts = range(0, self.frames, _HOP_FRAMES)
        total = sum(self._stored(start, start + _HOP_FRAMES).sum(0) for start in starts)
        self._mean = total / max(1, self.frames)

    def between(self, start: int, end: int) -> np.ndarray:
        """The `(frames, CHANNELS)` from `start` up to `end`, or to the recording's end."""
        return np.asarray(self._stored(start, end) - self._mean)

    def _stored(self, start: int, end: int) -> np.ndarray:
        count = (end - start) * CHANNELS
        values = np.fromfile(self._file, _STORED_TYPE, count, offset=start * _FRAME_BYTES)
        return values.reshape(-1, CHANNELS).astype(np.float32)


def _windows(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    silence = np.zeros((_CONTEXT_FRAMES, FRAME), np.float32)
    waiting = silence
    for block in blocks:
        waiting = np.concatenate([waiting, block])
        while len(waiting) >= _WINDOW_FRAMES:
            yield waiting[:_WINDOW_FRAMES]
            waiting = waiting[_HOP_FRAMES:]
    while len(waiting) > _CONTEXT_FRAMES:
        yield np.concatenate([waiting, silence])[:_WINDOW_FRAMES]
        waiting = waiting[_HOP_FRAMES:]
