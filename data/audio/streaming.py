"""Reads recordings of any length, a block at a time."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soxr

from data.audio.audio_file import AudioFile
from data.audio.conversion import Mix, downmix
from data.audio.decoding import checked_samples, open_audio
from data.rows import UnusableClipError
from utils.console import progress
from utils.errors import UserError

_BLOCK_SECONDS = 30


def mono_blocks(
    file: AudioFile, sample_rate: int, mix: Callable[[np.ndarray], np.ndarray] = downmix
) -> Iterator[np.ndarray]:
    """`(samples,)` floats, half a minute at a time. The last block may be empty."""
    resampler = soxr.ResampleStream(file.sample_rate, sample_rate, 1)
    yield from (resampler.resample_chunk(mix(block)) for block in _blocks(file))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def frame_blocks(path: Path, sample_rate: int, frame: int, task: str) -> Iterator[np.ndarray]:
    """A recording as blocks of `(frames, frame)` samples, behind a progress bar for the `task`."""
    with open_audio(path) as file:
        count = int((file.stated_seconds or 0) // _BLOCK_SECONDS) + 2
        left_over = np.zeros(0, np.float32)
        for block in progress(mono_blocks(file, sample_rate), count, f"{task} {path.name}"):
            audio = np.concatenate([left_over, block])
            whole, left_over = np.split(audio, [len(audio) - len(audio) % frame])
            yield whole.reshape(-1, frame)
        yield np.pad(left_over, (0, -len(left_over) % frame)).reshape(-1, frame)


def checked_blocks(path: Path, sample_rate: int) -> Iterator[np.ndarray]:
    """Like `mono_blocks`, after a first pass that checks the file and finds one mix for all."""
    try:
        with open_audio(path) as file:
            blocks = _blocks(file)
            first = next(blocks, None)
            if first is None:
                raise UserError(f"{path} holds no samples.")
            mix = Mix.of(chain([first], blocks))
        with open_audio(path) as file:
            yield from mono_blocks(file, sample_rate, mix.mono)
    except UnusableClipError as error:
        raise UserError(f"{str(error).partition(': ')[2]}.") from None


def decoded_seconds(path: Path) -> float:
    """Measures a recording by decoding it, since a header may only guess."""
    with open_audio(path) as file:
        return sum(map(len, _blocks(file))) / file.sample_rate


def _blocks(file: AudioFile) -> Iterator[np.ndarray]:
    while len(block := file.read(_BLOCK_SECONDS * file.sample_rate)):
        yield checked_samples(block, file.path)
    file.require_whole()
