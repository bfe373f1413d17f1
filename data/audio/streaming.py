"""Reads recordings of any length, a block at a time."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr

from data.audio.conversion import Mix, downmix
from data.audio.decoding import checked_samples, is_cut_short, open_audio
from data.rows import UnusableClipError
from utils.errors import UserError

BLOCK_SECONDS = 30


def mono_blocks(
    file: soundfile.SoundFile, sample_rate: int, mix: Callable[[np.ndarray], np.ndarray] = downmix
) -> Iterator[np.ndarray]:
    """`(samples,)` floats, `BLOCK_SECONDS` at a time. The last block may be empty."""
    resampler = soxr.ResampleStream(file.samplerate, sample_rate, 1)
    yield from (resampler.resample_chunk(mix(block)) for block in _blocks(file))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def checked_blocks(path: Path, sample_rate: int) -> Iterator[np.ndarray]:
    """Like `mono_blocks`, after a first pass that checks the file and finds one mix for all."""
    try:
        with open_audio(path) as file:
            blocks = _blocks(file)
            first = next(blocks, None)
            if first is None:
                raise UserError(f"{path} holds no samples.")
            mix = Mix.of(checked_samples(block, path) for block in chain([first], blocks))
            if is_cut_short(file, file.tell()):
                raise UserError(f"{path} is cut short, as by an unfinished copy.")
        with open_audio(path) as file:
            yield from mono_blocks(file, sample_rate, mix.mono)
    except UnusableClipError as error:
        raise UserError(f"Cannot decode {str(error).partition(': ')[2]}.") from None


def _blocks(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    while len(block := file.read(BLOCK_SECONDS * file.samplerate, "float32", always_2d=True)):
        yield block
