"""Recordings of any length, a block at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from data.audio import downmix
from data.decoding import is_cut_short, open_audio
from data.rows import UnusableClipError
from utils.errors import UserError

BLOCK_SECONDS = 30


def mono_blocks(file: soundfile.SoundFile, sample_rate: int) -> Iterator[np.ndarray]:
    """`(samples,)` floats, `BLOCK_SECONDS` at a time. The last block may be empty."""
    resampler = soxr.ResampleStream(file.samplerate, sample_rate, 1)
    size, last = BLOCK_SECONDS * file.samplerate, False
    while not last:
        samples = file.read(size, "float32", always_2d=True)
        last = len(samples) < size
        mono = downmix(samples) if len(samples) else samples[:, 0]
        yield mono if file.samplerate == sample_rate else resampler.resample_chunk(mono, last)


def checked_blocks(path: Path, sample_rate: int) -> Iterator[np.ndarray]:
    """`mono_blocks` of a file that has to be whole."""
    try:
        with open_audio(path) as file:
            for block in mono_blocks(file, sample_rate):
                if not np.isfinite(block).all():
                    raise UserError(f"{path} has samples that are not numbers.")
                yield block
            if file.tell() == 0:
                raise UserError(f"{path} holds no samples.")
            if is_cut_short(file, file.tell()):
                raise UserError(f"{path} is cut short, as by an unfinished copy.")
    except UnusableClipError as error:
        raise UserError(f"Cannot decode {str(error).partition(': ')[2]}.") from None
