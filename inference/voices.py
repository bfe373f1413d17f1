"""The voice for whichever kind of model was stored."""

from pathlib import Path

import torch

from inference.acoustic.voice import AcousticVoice
from inference.speaking import BaseVoice
from inference.speechlm.voice import SpeechLmVoice
from inference.voice import Voice
from utils.pretrained import Pretrained


def voice_of(
    stored: Pretrained, vocoder: Path | str | None = None, device: torch.device | str = "cpu"
) -> BaseVoice:
    """The `vocoder` is for those that make mels."""
    if stored.card.kind == "acoustic":
        return AcousticVoice.from_stored(stored, vocoder, device)
    if stored.card.kind == "speechlm":
        return SpeechLmVoice.from_stored(stored, vocoder, device)
    return Voice.from_stored(stored, device)
