"""Mels or recordings of any length to audio, with a trained vocoder or with Griffin-Lim."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Self, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from inference.loadable import Loadable
from models.source_filter.vocoder import PulseKeeper, SourceFilterVocoder
from models.vocoders.building import build_vocoder
from models.vocoders.crossfades import join_pieces
from models.vocoders.griffin_lim import GriffinLim
from models.vocoders.wavegrad import WaveGrad
from models.vocoders.wavernn import WaveRnn
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import CARD, has_our_card, read_card
from utils.pretrained import Pretrained
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

GRIFFIN_LIM = "griffin-lim"  # accepted in place of a vocoder's path

WINDOW_FRAMES = 1024  # vocoded at a time
_CONTEXT_FRAMES = 64  # on each side of a window: more than any recipe's generator can see
_FADE_FRAMES = 2  # between windows, which differ there if the vocoder draws noise
_MIN_FRAMES = 16  # shorter mels are too short for the convolutions' reflection padding

Generator = Callable[[Tensor], Tensor]  # `(1, mels, frames)` to `(1, 1, samples)`
VocoderSource: TypeAlias = "Vocoder | Pretrained | Path | str | None"  # `None` is Griffin-Lim


class Vocoder(Loadable):
    """Audio comes back on the CPU, as `(samples,)` in [-1, 1]."""

    kind = "vocoder"

    def __init__(self, model: nn.Module, audio: AudioSettings, name: str = "the vocoder") -> None:
        self.model = model
        self.audio = audio
        self.name = name
        self.sample_rate = audio.sample_rate
        self._spectrograms = Spectrograms(audio)

    @classmethod
    def _build(cls, stored: Pretrained, device: torch.device | str = "cpu") -> Self:
        return cls(stored.built(build_vocoder).to(device), stored.card.audio, stored.source)

    @classmethod
    def griffin_lim(cls, audio: AudioSettings, device: torch.device | str = "cpu") -> "Vocoder":
        return cls(GriffinLim(audio).to(device), audio, "Griffin-Lim")

    @classmethod
    def paired(
        cls,
        source: VocoderSource,
        audio: AudioSettings,
        owner: str,
        device: torch.device | str = "cpu",
    ) -> "Vocoder":
        """Loads a vocoder, and checks that it suits the mels that `audio` defines.

        `owner` names the model that makes those mels, for the error message.
        """
        if source is None:
            logger.info("No --vocoder was given, so this uses Griffin-Lim. It sounds metallic.")
        if source is None or source == GRIFFIN_LIM:
            return cls.griffin_lim(audio, device)
        if isinstance(source, Pretrained):
            source = cls.from_stored(source, device)
        vocoder = source if isinstance(source, Vocoder) else cls.load(source, device)
        _check_same_mels(owner, audio, vocoder.name, vocoder.audio)
        return vocoder

    @property
    def wavegrad(self) -> WaveGrad:
        """The network, for changing its `schedule`. Fails unless it is a WaveGrad."""
        if not isinstance(self.model, WaveGrad):
            raise UserError(f"A noise schedule is for WaveGrad, and {self.name} is not one.")
        return self.model

    def vocode(self, mel: Tensor) -> Tensor:
        """Turns `(mels, frames)` into `frames * hop_length` samples."""
        return torch.cat(list(self.stream([mel])))

    def copy(self, audio: Tensor) -> Tensor:
        """Rebuilds `(samples,)` at `sample_rate` from its mel, with just as many samples."""
        return torch.cat(list(self.stream_copy([audio])))

    def stream(self, mels: Iterable[Tensor]) -> Iterator[Tensor]:
        """Like `vocode`, for a long mel that comes in consecutive parts. Memory stays flat."""
        return self._in_windows(mels, 1, partial(self._vocode_window, self._generator()))

    def stream_copy(self, blocks: Iterable[Tensor]) -> Iterator[Tensor]:
        """Like `copy`, for a long recording that comes in consecutive blocks."""
        copy_window = partial(self._copy_window, self._generator())
        return self._in_windows(blocks, self.audio.hop_length, copy_window)

    def _generator(self) -> Generator:
        """The function that vocodes one stream's windows. It may carry state between them."""
        if isinstance(self.model, SourceFilterVocoder):
            return PulseKeeper(self.model, WINDOW_FRAMES, _CONTEXT_FRAMES)
        return self.model.synthesize if isinstance(self.model, WaveGrad | WaveRnn) else self.model

    def _in_windows(
        self, parts: Iterable[Tensor], per_frame: int, to_audio: Callable[[Tensor], Tensor]
    ) -> Iterator[Tensor]:
        """Regroups `parts` into overlapping windows, and crossfades the windows' audio.

        The parts are mels or audio, and `per_frame` steps of their last axis make one frame.
        """
        hop = self.audio.hop_length

        def windows() -> Iterator[Tensor]:
            pending = torch.empty(0)
            start = 0  # the frames of `pending` before this one are only context
            for part in parts:
                pending = torch.cat([pending, part.cpu()], dim=-1)
                while pending.shape[-1] // per_frame >= start + WINDOW_FRAMES + 2 * _CONTEXT_FRAMES:
                    end = start + WINDOW_FRAMES
                    audio = to_audio(pending[..., : (end + _CONTEXT_FRAMES) * per_frame])
                    yield audio[start * hop : (end + _FADE_FRAMES) * hop]
                    pending = pending[..., (end - _CONTEXT_FRAMES) * per_frame :]
                    start = _CONTEXT_FRAMES
            yield to_audio(pending)[start * hop :]

        return (piece.clamp(-1, 1) for piece in join_pieces(windows(), _FADE_FRAMES * hop))

    def _copy_window(self, generate: Generator, audio: Tensor) -> Tensor:
        whole_frames = F.pad(audio, (0, -len(audio) % self.audio.hop_length))
        mel = self._spectrograms.mel(whole_frames[None, None])[0]
        return self._vocode_window(generate, mel)[: len(audio)]

    @torch.no_grad()
    def _vocode_window(self, generate: Generator, mel: Tensor) -> Tensor:
        frames = mel.shape[1]
        device = [*self.model.parameters(), *self.model.buffers()][0].device
        mel = F.pad(mel[None].float(), (0, max(0, _MIN_FRAMES - frames)), "replicate").to(device)
        return generate(mel)[0, 0, : frames * self.audio.hop_length].cpu()


def _check_same_mels(owner: str, audio: AudioSettings, vocoder: str, wanted: AudioSettings) -> None:
    if differences := audio.differences(wanted):
        raise UserError(
            f"{owner} and {vocoder} define their mels differently: {', '.join(differences)}.\n"
            "Use a vocoder that was trained with the first one's audio section."
        )


def check_mel_folder(folder: Path, vocoder: str, wanted: AudioSettings) -> None:
    """Refuses a folder of mels whose `config.json`, if it has one, does not suit the vocoder."""
    if has_our_card(folder):
        _check_same_mels(str(folder / CARD), read_card(folder).audio, vocoder, wanted)
