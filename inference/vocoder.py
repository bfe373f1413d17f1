"""Mels or recordings of any length to audio, with a trained vocoder or with Griffin-Lim."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from inference.formats.sources import read_model
from models.source_filter.vocoder import PulseKeeper, SourceFilterVocoder
from models.vocoders.building import build_vocoder
from models.vocoders.crossfades import joined
from models.vocoders.griffin_lim import GriffinLim
from models.vocoders.wavegrad import WaveGrad
from models.vocoders.wavernn import WaveRnn
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import CARD, has_our_card, read_card
from utils.pretrained import Pretrained
from utils.settings import USUAL_MELS as USUAL_MELS
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

GRIFFIN_LIM = "griffin-lim"  # stands for a MODEL

WINDOW_FRAMES = 1024  # voiced at a time
_CONTEXT_FRAMES = 64  # on each side of those: more than any recipe's generator can see
_FADE_FRAMES = 2  # between windows, which differ there if the vocoder draws noise
_MIN_FRAMES = 16  # that convolutions can reflect

Generator = Callable[[Tensor], Tensor]  # `(1, mels, frames)` to `(1, 1, samples)`


class Vocoder:
    """Audio comes back on the CPU, as `(samples,)` in [-1, 1]."""

    def __init__(self, model: nn.Module, audio: AudioSettings, name: str = "the vocoder") -> None:
        self.model, self.audio, self.name = model, audio, name
        self.sample_rate, self._spectrograms = audio.sample_rate, Spectrograms(audio)

    @classmethod
    def load(cls, source: Path | str, device: torch.device | str = "cpu") -> "Vocoder":
        """From one of our folders, a HiFi-GAN of another tool's, or `hf://owner/repo/path`."""
        return cls.from_stored(read_model(source), device)

    @classmethod
    def from_stored(cls, stored: Pretrained, device: torch.device | str = "cpu") -> "Vocoder":
        card, source = stored.card, stored.source
        if card.kind != "vocoder":
            raise UserError(f"{source} holds a model of kind '{card.kind}', not a vocoder.")
        return cls(stored.built(build_vocoder).to(device), card.audio, stored.source)

    @classmethod
    def griffin_lim(cls, audio: AudioSettings, device: torch.device | str = "cpu") -> "Vocoder":
        return cls(GriffinLim(audio).to(device), audio, "Griffin-Lim")

    @classmethod
    def paired(
        cls,
        source: Path | str | None,
        audio: AudioSettings,
        owner: str,
        device: torch.device | str = "cpu",
    ) -> "Vocoder":
        """A vocoder for the mels of `owner`, which `audio` defines. `None` is Griffin-Lim."""
        if source is None:
            logger.info("No --vocoder was given, so this uses Griffin-Lim. It sounds metallic.")
        if source is None or source == GRIFFIN_LIM:
            return cls.griffin_lim(audio, device)
        vocoder = cls.load(source, device)
        refuse_other_mels(owner, audio, vocoder.name, vocoder.audio)
        return vocoder

    @property
    def wavegrad(self) -> WaveGrad:
        """The model, for whoever would change its `schedule`."""
        if not isinstance(self.model, WaveGrad):
            raise UserError(f"A noise schedule is for WaveGrad, and {self.name} is none.")
        return self.model

    def vocode(self, mel: Tensor) -> Tensor:
        """`(mels, frames)` to `frames * hop_length` samples."""
        return torch.cat(list(self.stream([mel])))

    def copy(self, audio: Tensor) -> Tensor:
        """`(samples,)` at `sample_rate`, through its mel, to just as many samples."""
        return torch.cat(list(self.stream_copy([audio])))

    def stream(self, mels: Iterable[Tensor]) -> Iterator[Tensor]:
        """`vocode` of consecutive parts, in memory that does not grow with their number."""
        return self._in_windows(mels, 1, partial(self._voiced, self._generator()))

    def stream_copy(self, blocks: Iterable[Tensor]) -> Iterator[Tensor]:
        """Likewise for `copy`."""
        copied = partial(self._copied, self._generator())
        return self._in_windows(blocks, self.audio.hop_length, copied)

    def _generator(self) -> Generator:
        """For the windows of one stream."""
        if isinstance(self.model, SourceFilterVocoder):
            return PulseKeeper(self.model, WINDOW_FRAMES, _CONTEXT_FRAMES)
        return self.model.synthesize if isinstance(self.model, WaveGrad | WaveRnn) else self.model

    def _in_windows(
        self, parts: Iterable[Tensor], per_frame: int, voice: Callable[[Tensor], Tensor]
    ) -> Iterator[Tensor]:
        hop = self.audio.hop_length

        def windows() -> Iterator[Tensor]:
            held, lead = torch.empty(0), 0  # `lead` frames of it are only context
            for part in parts:
                held = torch.cat([held, part.cpu()], dim=-1)
                while held.shape[-1] >= (lead + WINDOW_FRAMES + 2 * _CONTEXT_FRAMES) * per_frame:
                    end = lead + WINDOW_FRAMES
                    audio = voice(held[..., : (end + _CONTEXT_FRAMES) * per_frame])
                    yield audio[lead * hop : (end + _FADE_FRAMES) * hop]
                    held, lead = held[..., (end - _CONTEXT_FRAMES) * per_frame :], _CONTEXT_FRAMES
            yield voice(held)[lead * hop :]

        return (piece.clamp(-1, 1) for piece in joined(windows(), _FADE_FRAMES * hop))

    def _copied(self, generate: Generator, audio: Tensor) -> Tensor:
        whole_frames = F.pad(audio, (0, -len(audio) % self.audio.hop_length))
        mel = self._spectrograms.mel(whole_frames[None, None])[0]
        return self._voiced(generate, mel)[: len(audio)]

    @torch.no_grad()
    def _voiced(self, generate: Generator, mel: Tensor) -> Tensor:
        model, frames = self.model, mel.shape[1]
        device = next(iter([*model.parameters(), *model.buffers()])).device
        mel = F.pad(mel[None].float(), (0, max(0, _MIN_FRAMES - frames)), "replicate").to(device)
        return generate(mel)[0, 0, : frames * self.audio.hop_length].cpu()


def refuse_other_mels(owner: str, own: AudioSettings, vocoder: str, wanted: AudioSettings) -> None:
    if differences := own.differences(wanted):
        raise UserError(
            f"{owner} and {vocoder} define their mels differently: {', '.join(differences)}.\n"
            "Use a vocoder that was trained with the first one's audio section."
        )


def check_mel_folder(folder: Path, vocoder: str, wanted: AudioSettings) -> None:
    """A folder of mels may hold the `config.json` of the model that predicted them."""
    if has_our_card(folder):
        refuse_other_mels(str(folder / CARD), read_card(folder).audio, vocoder, wanted)
