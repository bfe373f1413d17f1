"""Loads a stored model of any kind that reads text."""

from collections.abc import Mapping
from pathlib import Path

import torch

from inference.acoustic.voice import AcousticVoice
from inference.base_voice import BaseVoice
from inference.formats.sources import read_adapted, read_model
from inference.speechlm.voice import SpeechLmVoice
from inference.vocoder import VocoderSource
from inference.voice import Voice
from utils.dictionaries import read_dictionary
from utils.errors import UserError
from utils.pretrained import Edit, Pretrained
from utils.settings import NEWEST_READING

KINDS_WITH_VOCODER = ("acoustic", "speechlm")
KINDS_THAT_SPEAK = ("vits", *KINDS_WITH_VOCODER)


def read_voice(model: str, adapter: Path | str | None, edit: Edit | None = None) -> Pretrained:
    stored = read_adapted(model, adapter) if adapter else read_model(model)
    return stored.with_edit(edit)


def build_voice(
    stored: Pretrained, vocoder: VocoderSource = None, device: torch.device | str = "cpu"
) -> BaseVoice:
    """VITS makes its own audio, and ignores `vocoder`."""
    if stored.card.kind == "acoustic":
        return AcousticVoice.from_stored(stored, vocoder, device)
    if stored.card.kind == "speechlm":
        return SpeechLmVoice.from_stored(stored, vocoder, device)
    return Voice.from_stored(stored, device)


def with_text_options(
    voice: BaseVoice, dictionary: Path | str | Mapping[str, str] | None, reading: int | None
) -> BaseVoice:
    """The voice with further pronunciations, from a file or not, and another `text.reading`."""
    if isinstance(dictionary, Mapping):
        voice = voice.with_dictionary(dictionary)
    elif dictionary is not None:
        voice = voice.with_dictionary(read_dictionary(Path(dictionary)))
    if reading is not None and reading not in range(NEWEST_READING + 1):
        raise UserError(f"reading must be a whole number from 0 to {NEWEST_READING}.")
    return voice if reading is None else voice.with_reading(reading)
