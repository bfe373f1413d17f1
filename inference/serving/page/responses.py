"""Audio in the form in which the page plays and downloads it."""

import io

import numpy as np
import soundfile
from fastapi import Response


def wav_bytes(audio: np.ndarray, sample_rate: int) -> bytes:
    """`audio` is `(samples,)` of 16-bit numbers."""
    file = io.BytesIO()
    soundfile.write(file, audio, sample_rate, format="WAV")
    return file.getvalue()


def wav_response(content: bytes) -> Response:
    return Response(content, media_type="audio/wav")
