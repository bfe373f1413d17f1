"""Chooses the class of voice for a stored model of any kind that reads text."""

import torch

from inference.acoustic.voice import AcousticVoice
from inference.base_voice import BaseVoice
from inference.speechlm.voice import SpeechLmVoice
from inference.vocoder import VocoderSource
from inference.voice import Voice
from utils.pretrained import Pretrained

KINDS_WITH_VOCODER = ("acoustic", "speechlm")


def build_voice(
    stored: Pretrained, vocoder: VocoderSource = None, device: torch.device | str = "cpu"
) -> BaseVoice:
    """VITS makes its own audio, and ignores `vocoder`."""
    if stored.card.kind == "acoustic":
        return AcousticVoice.from_stored(stored, vocoder, device)
    if stored.card.kind == "speechlm":
        return SpeechLmVoice.from_stored(stored, vocoder, device)
    return Voice.from_stored(stored, device)
