"""Writes audio files piece by piece, as a voice or a vocoder makes the audio."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor

from data.audio.mel_files import read_mel
from data.audio.streaming import checked_blocks
from inference.speaking.encoding import Encoder
from inference.vocoder import WINDOW_FRAMES, Vocoder, check_mel_folder
from utils.console import logger
from utils.errors import UserError
from utils.files import written_aside

FILE_FORMATS = ("wav", "flac", "mp3", "opus", "m4a", "aac", "ogg")

# libvorbis copies each write to the stack, which a long one would overflow.
_BLOCK_SAMPLES = 2**14
_MAX_WAV_SAMPLES = 2**31 - 64  # of 16 bits each: a WAV's header counts its bytes in 32 bits
_PROGRESS_SECONDS = 10


def file_format(path: Path) -> str | None:
    suffix = path.suffix[1:].lower()
    return suffix if suffix in FILE_FORMATS else None


def write_audio(path: Path, pieces: Iterable[Tensor], sample_rate: int) -> float:
    """Writes `(samples,)` pieces as they come, so that memory stays flat. Returns the seconds."""
    with written_aside(path, durable=False) as aside:
        return encode_audio(aside, path, pieces, sample_rate)


def encode_audio(aside: Path, path: Path, pieces: Iterable[Tensor], sample_rate: int) -> float:
    """Like `write_audio`, for a caller that moves the file from `aside` to `path` itself."""
    format_name = file_format(path)
    if format_name is None:
        raise UserError(f"{path}: end the name in one of .{', .'.join(FILE_FORMATS)}.")
    samples = 0
    with ExitStack() as stack:
        encoder: Encoder | soundfile.SoundFile
        if format_name == "ogg":  # PyAV's wheels have no encoder for Vorbis
            encoder = soundfile.SoundFile(aside, "w", sample_rate, 1, format="ogg")
        else:
            encoder = Encoder(stack.enter_context(aside.open("wb")), format_name, sample_rate)
        stack.enter_context(encoder)
        for piece in pieces:
            samples += len(piece)
            if not piece.isfinite().all():
                raise UserError(f"{path} was not written: the model's output is not finite.")
            if format_name == "wav" and samples > _MAX_WAV_SAMPLES:
                raise UserError(f"{path} was not written: a WAV file ends at 4 GB. Use .flac.")
            for block in piece.split(_BLOCK_SAMPLES):
                encoder.write(block.numpy())
    return samples / sample_rate


def vocode_file(vocoder: Vocoder, source: Path, out: Path, seed: int | None, is_mel: bool) -> None:
    """Writes the audio that a vocoder makes of a mel's file, or of a recording's mel."""
    if seed is not None:
        torch.manual_seed(seed)
    if is_mel:
        check_mel_folder(source.parent, vocoder.name, vocoder.audio)
        mel = read_mel(source, vocoder.audio.n_mels)
        if len(mel) == mel.shape[1]:
            logger.warning(f"{source} is square, so its axes are taken to be (mels, frames).")
        parts = np.array_split(mel, mel.shape[1] // WINDOW_FRAMES + 1, axis=1)
        pieces = vocoder.stream(torch.from_numpy(part.astype(np.float32)) for part in parts)
    else:
        blocks = checked_blocks(source, vocoder.sample_rate)
        pieces = vocoder.stream_copy(map(torch.from_numpy, blocks))
    seconds = write_audio(
        out, _with_progress(pieces, out, vocoder.sample_rate), vocoder.sample_rate
    )
    logger.info(f"Wrote {out} ({seconds:.1f} s at {vocoder.sample_rate} Hz)")


def _with_progress(pieces: Iterable[Tensor], out: Path, sample_rate: int) -> Iterator[Tensor]:
    last_line = time.monotonic()
    samples = 0
    for piece in pieces:
        yield piece
        samples += len(piece)
        if time.monotonic() - last_line >= _PROGRESS_SECONDS:
            logger.info(f"{out}: {samples / sample_rate:,.0f} s of audio so far")
            last_line = time.monotonic()
