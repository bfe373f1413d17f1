"""A recording's style vector, which is its embedding by a speaker encoder."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torchaudio.compliance import kaldi

from data.audio.conversion import resample
from data.audio.decoding import read_reference
from inference.formats.hub import local_path
from inference.scoring.judges.similarity import SpeakerEncoder
from utils.errors import UserError
from utils.extras import require

KEY = "model.inputs.style"
_RATE = 16000

# From `(samples,)` floats and their rate to `(channels,)`.
StyleEncoder = Callable[[np.ndarray, int], np.ndarray]


def style_encoder(name: str, key: str = KEY) -> StyleEncoder:
    """An encoder that loads when it is first needed. Errors name the setting `key`."""
    if name == "resemblyzer":
        require(f"{key}: resemblyzer", "resemblyzer")
        return SpeakerEncoder()
    if not name.endswith(".onnx"):
        raise UserError(f"{key} is '{name}'. Give resemblyzer, or a WeSpeaker model's .onnx file.")
    return WeSpeaker(name, key)


def reference_embedding(clip: Path, encoder: str, key: str = KEY) -> torch.Tensor:
    """The `(channels,)` embedding of a user's reference recording."""
    with torch.random.fork_rng([]):  # building the encoder draws random numbers
        embedding = style_encoder(encoder, key)(*read_reference(clip))
    return torch.from_numpy(embedding).float()


class WeSpeaker:
    """One of the WeSpeaker project's ONNX models: 80 Kaldi filter banks in, an embedding out."""

    def __init__(self, source: str, key: str) -> None:
        self._source = source
        self._key = key

    def __call__(self, audio: np.ndarray, sample_rate: int) -> np.ndarray:
        audio = resample(audio, sample_rate, _RATE)
        audio = np.pad(audio, (0, max(0, _RATE // 4 - len(audio))))
        at_16_bit_scale = torch.from_numpy(audio)[None].float() * 32768
        banks = kaldi.fbank(at_16_bit_scale, num_mel_bins=80, window_type="hamming", dither=0.0)
        inputs = {self._session.get_inputs()[0].name: (banks - banks.mean(0))[None].numpy()}
        return np.asarray(self._session.run(None, inputs)[-1][0])

    @cached_property
    def _session(self) -> Any:
        path = local_path(self._source)
        try:
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common base
            raise UserError(f"{self._key}: cannot load {path}: {str(error)[:200]}") from None
        if [argument.shape[2:] for argument in session.get_inputs()] != [[80]]:
            raise UserError(
                f"{self._key}: {path} does not read 80 filter banks, as WeSpeaker's do."
            )
        return session
