"""The audio on a model's card. It is never a recording, and its text is never a transcript."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import soundfile
import torch

from data.audio.conversion import to_pcm16
from data.editing.prompts import shipped_sentences
from data.text.languages import language_family
from inference.any_voice import KINDS_THAT_SPEAK, build_voice
from inference.base_voice import BaseVoice
from inference.vocoder import VocoderSource
from utils.console import logger
from utils.errors import UserError
from utils.pretrained import Pretrained

# No recipe trains on these, so they show how the voice reads new text.
_ENGLISH = (
    "The last ferry leaves the harbor just before sunset.",
    "Have you decided which road we should take tomorrow?",
    "Tickets cost $12.50, and the doors open at 7:30.",
)
_MAX_SPEAKERS = 6


class Sample(NamedTuple):
    file_name: str
    text: str
    speaker: str | None


def write_samples(
    stored: Pretrained, vocoder: VocoderSource, texts: Sequence[str], folder: Path
) -> list[Sample]:
    """Speakers take turns, until each text and each of the first few speakers has been heard."""
    if stored.card.kind not in KINDS_THAT_SPEAK:
        if texts:
            raise UserError("--sample is for a model that reads text.")
        return []
    voice = build_voice(stored, vocoder)
    texts = texts or _shipped_texts(voice)
    if not texts:
        logger.warning(
            "The card has no samples, since no text is shipped for this model. Give --sample."
        )
    speakers = voice.card.speakers[:_MAX_SPEAKERS]
    count = max(len(texts), len(speakers))
    samples = []
    for number, text, speaker in zip(range(1, count + 1), cycle(texts), cycle(speakers)):
        torch.manual_seed(number)
        try:
            audio = voice.speak(text, speaker)
        except UserError as error:
            raise UserError(f"{error.message} Choose the card's texts with --sample.") from None
        sample = Sample(f"sample-{number}.wav", text, speaker if len(speakers) > 1 else None)
        soundfile.write(folder / sample.file_name, to_pcm16(audio.numpy()), voice.sample_rate)
        samples.append(sample)
    return samples


def _shipped_texts(voice: BaseVoice) -> Sequence[str]:
    if voice.card.text.phonemizer == "none":
        return []
    language = voice.language(None)
    if language_family(language) == "en":
        return _ENGLISH
    sentences = shipped_sentences(language).sentences
    return sentences[:: len(sentences) // len(_ENGLISH) + 1]
