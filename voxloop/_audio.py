"""Speech as a NumPy array that knows its sample rate."""

import base64
import io
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from voxloop._toolkit import as_a_library, toolkit


class Audio(np.ndarray[tuple[int], np.dtype[np.float32]]):
    """`(samples,)` between -1 and 1. A notebook shows it as a player."""

    sample_rate: int

    def __new__(cls, samples: ArrayLike, sample_rate: int) -> Self:
        audio = np.asarray(samples, np.float32).view(cls)
        audio.sample_rate = sample_rate
        return audio

    @property
    def seconds(self) -> float:
        return len(self) / self.sample_rate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .wav, .flac, .mp3, .opus, .m4a, .aac or .ogg file, whole or not at all."""
        import torch

        with as_a_library():
            write_audio = toolkit("inference.speaking.audio_output").write_audio
            write_audio(Path(path), [torch.tensor(np.asarray(self))], self.sample_rate)

    def _repr_html_(self) -> str | None:
        if self.ndim != 1 or self.dtype.kind != "f":  # such as the result of a comparison
            return None
        file = io.BytesIO()
        with toolkit("inference.speaking.encoding").Encoder(file, "wav", self.sample_rate) as wav:
            wav.write(np.asarray(self))
        content = base64.b64encode(file.getvalue()).decode()
        return f'<audio controls src="data:audio/wav;base64,{content}"></audio>'

    def __array_finalize__(self, origin: Any) -> None:
        """A slice or a product keeps the sample rate."""
        self.sample_rate = getattr(origin, "sample_rate", 0)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A sum or a maximum is a plain number."""
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context, False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (np.asarray(self), self.sample_rate)
