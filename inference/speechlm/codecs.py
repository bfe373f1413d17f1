"""Audio to codes and back: a codec that is fitted to a corpus, a pretrained one or a user's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from inference.analysis.frames import measure_frames
from inference.frozen_models import from_pretrained
from inference.vocoder import Vocoder, VocoderSource
from models.source_filter.decoder import HOP_MULTIPLE
from models.speechlm.embeddings import vectors_for_steps
from models.speechlm.mel_quantiser import MelQuantiser
from models.speechlm.settings import MEL_CODEC, SOURCE_FILTER_CODEC, CodecSettings
from models.speechlm.source_filter_codec import PITCH_CODES, SourceFilterCodecNetwork
from utils.errors import UserError
from utils.model_folder import CODEC, load_weights, read_tensors, tensor_digest, write_tensors
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

KEY = "model.codec.name"
_REFERENCE_SECONDS = 3


class Codec(ABC):
    """Audio is `(samples,)` at `sample_rate`, and codes are `(frames, codebooks)`, on the CPU."""

    def __init__(
        self, network: nn.Module, sample_rate: int, hop_length: int, codebooks: int, size: int
    ) -> None:
        self.network = network
        self.sample_rate = sample_rate
        self.hop_length = hop_length
        self.codebooks = codebooks
        self.codebook_size = size
        self.codebook_sizes = [size] * codebooks
        self.frame_rate = sample_rate / hop_length

    @abstractmethod
    def _encode(self, audio: Tensor) -> Tensor: ...

    @abstractmethod
    def _decode(self, codes: Tensor) -> Tensor: ...

    def code_vectors(self) -> list[Tensor]:
        """For each codebook, `(codes, channels)` that are near for codes that sound alike.

        A new model's embeddings start from them. Without any, they start at random.
        """
        return []

    def reference_excerpt(self, codes: np.ndarray) -> np.ndarray:
        """The middle seconds of a clip's codes, from which an interleaved model takes a voice."""
        frames = round(_REFERENCE_SECONDS * self.frame_rate)
        start = max(0, (len(codes) - frames) // 2)
        return codes[start : start + frames]

    def frames_in(self, samples: int) -> int:
        return math.ceil(samples / self.hop_length)

    @torch.no_grad()
    def encode(self, audio: np.ndarray) -> np.ndarray:
        whole_frames = F.pad(torch.from_numpy(audio), (0, -len(audio) % self.hop_length))
        return self._encode(whole_frames.to(self._device)).cpu().numpy()

    @torch.no_grad()
    def decode(self, codes: np.ndarray) -> Tensor:
        """Returns exactly `hop_length` samples for each frame."""
        audio = self._decode(torch.from_numpy(codes).long().to(self._device)).cpu().clamp(-1, 1)
        return F.pad(audio, (0, len(codes) * self.hop_length - len(audio)))

    def digest(self) -> str:
        """A hash of everything that the codes depend on."""
        return f"{self.codebooks}-{self.hop_length}-{tensor_digest(self.network.state_dict())}"

    @property
    def _device(self) -> torch.device:
        return next(iter(self.network.state_dict().values()), torch.empty(0)).device


CodecClass = Callable[[CodecSettings, AudioSettings], Codec]


class FittedCodec(Codec):
    """A codec that is fitted to a corpus, and stored with the model. It stays on the CPU."""

    def write(self, folder: Path) -> None:
        write_tensors(folder / CODEC, self.network.state_dict())

    def read(self, folder: Path) -> None:
        load_weights(self.network, read_tensors(folder / CODEC), folder / CODEC)


class SourceFilterCodec(FittedCodec):
    """Quantises timbre and pitch apart, and has a decoder of its own."""

    network: SourceFilterCodecNetwork

    def __init__(self, settings: CodecSettings, audio: AudioSettings) -> None:
        if audio.hop_length % HOP_MULTIPLE:
            raise UserError(
                f"audio.hop_length must be a multiple of {HOP_MULTIPLE} for this codec."
            )
        with torch.random.fork_rng([]):  # so that a fit depends on nothing that was drawn before
            torch.default_generator.manual_seed(0)
            network = SourceFilterCodecNetwork(settings, audio)
        hop_length = audio.hop_length * settings.stacked_frames
        super().__init__(
            network, audio.sample_rate, hop_length, settings.codebooks, settings.codebook_size
        )
        self.codebook_sizes[-1] = PITCH_CODES
        self._audio = audio

    def code_vectors(self) -> list[Tensor]:
        return [*self.network.quantiser.codebooks, vectors_for_steps(PITCH_CODES)]

    def _encode(self, audio: Tensor) -> Tensor:
        return self.network.quantiser.encode(measure_frames(audio.numpy(), self._audio))

    def _decode(self, codes: Tensor) -> Tensor:
        audio: Tensor = self.network(codes)
        return audio


class MelCodec(FittedCodec):
    """Quantises mels, of which a vocoder makes audio."""

    network: MelQuantiser

    def __init__(self, settings: CodecSettings, vocoder: Vocoder) -> None:
        quantiser = MelQuantiser(settings, vocoder.audio.n_mels)
        hop_length = vocoder.audio.hop_length * settings.stacked_frames
        super().__init__(
            quantiser, vocoder.sample_rate, hop_length, settings.codebooks, settings.codebook_size
        )
        self.vocoder = vocoder
        self._spectrograms = Spectrograms(vocoder.audio)

    def fit(self, recordings: Iterable[np.ndarray], seed: int) -> None:
        self.network.fit([self._mel(torch.from_numpy(audio)) for audio in recordings], seed)

    def code_vectors(self) -> list[Tensor]:
        return list(self.network.codebooks)

    def _mel(self, audio: Tensor) -> Tensor:
        return self._spectrograms.mel(audio.cpu()[None, None])[0]

    def _encode(self, audio: Tensor) -> Tensor:
        return self.network.encode(self._mel(audio).to(audio.device))

    def _decode(self, codes: Tensor) -> Tensor:
        return self.vocoder.vocode(self.network.decode(codes))


class PretrainedCodec(Codec):
    """EnCodec, DAC or Mimi, of which only the first `codebooks` are used."""

    network: Any

    def __init__(self, settings: CodecSettings) -> None:
        name = settings.name
        config = from_pretrained("AutoConfig", name, KEY)
        self._kind, hop_length, max_codebooks = _codec_layout(config, name)
        network = from_pretrained("AutoModel", name, KEY, dtype=torch.float32)
        if settings.codebooks > max_codebooks:
            raise UserError(
                f"model.codec.codebooks is {settings.codebooks}, and {name} has {max_codebooks}."
            )
        network.eval().requires_grad_(False)
        super().__init__(
            network, config.sampling_rate, hop_length, settings.codebooks, config.codebook_size
        )

    def _encode(self, audio: Tensor) -> Tensor:
        """A codebook's codes do not depend on those after it, so those are just left out."""
        if self._kind == "encodec":
            widest = max(self.network.config.target_bandwidths)
            codes = self.network.encode(audio[None, None], bandwidth=widest).audio_codes[0]
        else:
            codes = self.network.encode(audio[None, None]).audio_codes
        return codes[0, : self.codebooks].T

    def _decode(self, codes: Tensor) -> Tensor:
        if self._kind == "encodec":
            output = self.network.decode(codes.T[None, None], [None])
        else:
            output = self.network.decode(audio_codes=codes.T[None])
        return output.audio_values.flatten()


def _codec_layout(config: Any, name: str) -> tuple[str, int, int]:
    """A pretrained codec's model type, hop length and number of codebooks."""
    kind = config.model_type
    if kind not in ("encodec", "dac", "mimi"):
        raise UserError(f"{KEY}: {name} is a '{kind}', and no EnCodec, DAC or Mimi.")
    if kind == "dac":
        return kind, math.prod(config.downsampling_ratios), config.n_codebooks
    if config.audio_channels != 1 or getattr(config, "normalize", False):
        raise UserError(f"{KEY}: {name} is in stereo, or needs a level beside its codes.")
    hop_length = config.hop_length if kind == "encodec" else config.frame_size
    return kind, hop_length, config.num_quantizers


def open_codec(
    settings: CodecSettings,
    audio: AudioSettings,
    vocoder: VocoderSource,
    owner: str,
    device: torch.device | str = "cpu",
    user_class: CodecClass | None = None,
) -> Codec:
    """The codec that `settings` name, for the model that error messages call `owner`.

    A `FittedCodec` has yet to be fitted or read. `user_class` is the class in `settings.script`.
    """
    if settings.name == MEL_CODEC and not user_class:
        return MelCodec(settings, Vocoder.paired(vocoder, audio, owner, device))
    if vocoder:
        raise UserError(f"{settings.name} makes its own audio, so {owner} takes no vocoder.")
    if settings.name == SOURCE_FILTER_CODEC and not user_class:
        return SourceFilterCodec(settings, audio)
    if user_class and Codec not in getattr(user_class, "__mro__", ()):
        raise UserError(f"{KEY}: {settings.name} is no subclass of Codec.")
    codec = user_class(settings, audio) if user_class else PretrainedCodec(settings)
    if codec.sample_rate != audio.sample_rate:
        rate = codec.sample_rate
        raise UserError(f"{settings.name} works at {rate} Hz. Set audio.sample_rate={rate}.")
    codec.network.to(device).eval()
    return codec
