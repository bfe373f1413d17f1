"""Measures what is said in spoken sentences, and whose voice says it."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import torch
from common import ROOT

from inference.base_voice import BaseVoice
from inference.recognition import ENGLISH_CTC, WHISPER, Recogniser
from inference.scoring.judges.naturalness import Sound
from inference.scoring.judges.similarity import SpeakerEncoder
from inference.scoring.judges.words import word_errors

# Written for this test, and never used to choose a setting.
EVERYDAY = (ROOT / "benchmarks/everyday.txt").read_text().splitlines()
EVERYDAY_GERMAN = (ROOT / "benchmarks/everyday_german.txt").read_text("utf-8").splitlines()
# Sentences of the same kind, on which settings are chosen.
TUNING = (ROOT / "benchmarks/tuning.txt").read_text().splitlines()


def word_error(voice: BaseVoice, sentences: Sequence[str], show: bool = False) -> float:
    """The word error rate of a voice's reading of the sentences."""

    def spoken(number: int) -> np.ndarray:
        torch.manual_seed(number)
        return voice.speak(sentences[number]).numpy()

    return misheard(sentences, map(spoken, range(len(sentences))), voice.sample_rate, show)


def misheard(
    sentences: Sequence[str],
    audios: Iterable[np.ndarray],
    sample_rate: int,
    show: bool = False,
    language: str = "en",
) -> float:
    """The word error rate over all sentences. `show` prints each sentence that has an error."""
    wrong = written = 0
    for sentence, audio in zip(sentences, audios, strict=True):
        heard = _recogniser(language)(audio, sample_rate)
        errors = word_errors(sentence, heard, language)
        wrong += errors.wrong
        written += errors.written
        if show and errors.wrong:
            print(f"  {sentence}  ->  {heard.lower()}")
    return wrong / written


def mean_embedding(sounds: Iterable[Sound]) -> np.ndarray:
    """The speaker of these sounds, for `cosine`."""
    return np.asarray(np.mean([_speaker_encoder()(*sound) for sound in sounds], axis=0))


@cache
def _speaker_encoder() -> SpeakerEncoder:
    return SpeakerEncoder()


@cache
def _recogniser(language: str) -> Recogniser:
    return Recogniser(ENGLISH_CTC if language == "en" else WHISPER, language)
