"""What a recogniser makes of sentences that have no recording."""

from collections.abc import Sequence
from functools import cache

import torch
from common import ROOT

from inference.recognition import ENGLISH_CTC, Recogniser
from inference.scoring.words import word_errors
from inference.speaking import BaseVoice

# Written for this test, and never used to choose a setting.
EVERYDAY = (ROOT / "benchmarks/everyday.txt").read_text().splitlines()


def word_error(voice: BaseVoice, sentences: Sequence[str], shown: bool = False) -> float:
    """Over all words. What is `shown` is each sentence that was misheard."""
    wrong = written = 0
    for number, sentence in enumerate(sentences):
        torch.manual_seed(number)
        heard = _recogniser()(voice.speak(sentence).numpy(), voice.sample_rate, "en-us")
        errors = word_errors(sentence, heard)
        wrong, written = wrong + errors.wrong, written + errors.written
        if shown and errors.wrong:
            print(f"  {sentence}  ->  {heard.lower()}")
    return wrong / written


@cache
def _recogniser() -> Recogniser:
    return Recogniser(ENGLISH_CTC, "en-us")
