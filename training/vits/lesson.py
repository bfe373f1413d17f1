"""What a base voice teaches the quick voice: its own reading of a few hundred sentences.

Minutes of recordings lack most of a language's sounds in most of their neighbourhoods. The base
voice supplies them as one more speaker, and with exact durations, which the aligner learns from.
"""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from data.demo import english_sentences
from data.text.languages import language_family
from inference.analysis.frames import measure_frames
from inference.voice import Voice
from models.quick.frames import FrameStatistics
from models.vits.model import Vits
from utils.console import progress

_NOISE, _DURATION_NOISE = 0.5, 0.6  # less than usual, for a clear reading
_WORDS_PER_SENTENCE = 8  # of those that are strung together from a corpus's words
_SIMILAR_LENGTHS = 16  # a batch is drawn from so many neighbours, which keeps padding low


class Utterance(NamedTuple):
    tokens: Tensor  # (tokens,)
    base_states: Tensor  # (tokens, channels)
    frames: Tensor  # (frames, FRAME_CHANNELS), normalised
    durations: Tensor | None = None  # (tokens,)


class Lesson:
    """Utterances from the shortest to the longest, as a few tensors that a checkpoint can hold."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = dict(tensors)
        token_counts = tensors["token_counts"].tolist()
        self._tokens = tensors["tokens"].split(token_counts)
        self._states = tensors["base_states"].split(token_counts)
        self._durations = tensors["durations"].split(token_counts)
        frame_counts = [int(durations.sum()) for durations in self._durations]
        self._frames = tensors["frames"].split(frame_counts)

    @classmethod
    @torch.no_grad()
    def read_by(cls, voice: Voice, texts: Sequence[str]) -> Self:
        """Have a VITS voice speak. `state_centre` and `state_scale` standardise its states."""
        vits = voice.model
        card = voice.card
        assert isinstance(vits, Vits)
        device = next(vits.parameters()).device
        speaker = vits.speaker_vectors(torch.tensor([card.default_speaker_id], device=device))
        readings = []
        with parametrize.cached():
            for text in progress(texts, len(texts), "Having the base voice speak"):
                tokens = torch.tensor(voice.sentences(text)[0], device=device)
                lengths = torch.tensor([len(tokens)], device=device)
                draft = vits.draft(tokens[None], lengths, speaker, 1.0, _NOISE, _DURATION_NOISE)
                audio = vits.decode(draft, speaker)[0, 0].cpu().numpy()
                frames = measure_frames(audio, card.audio)
                readings.append((tokens, draft.states[0], frames, draft.alignment[0].sum(0).long()))

        readings.sort(key=lambda reading: len(reading[2]))
        columns = zip(*readings, strict=True)
        tokens, states, frames, durations = (torch.cat(column).cpu() for column in columns)
        centre = states.mean(0)
        scale = states.std(0).mean().expand_as(centre).clone()
        return cls(
            {
                "token_counts": torch.tensor([len(reading[0]) for reading in readings]),
                "tokens": tokens,
                "durations": durations,
                "base_states": ((states - centre) / scale).half(),
                "frames": FrameStatistics.from_frames(frames).normalised(frames).half(),
                "state_centre": centre,
                "state_scale": scale,
            }
        )

    def draw(self, count: int, generator: np.random.Generator) -> list[Utterance]:
        """`count` utterances of similar lengths."""
        total = len(self._tokens)
        reach = max(count, _SIMILAR_LENGTHS) // 2
        places = generator.integers(total) + generator.integers(-reach, reach + 1, count)
        return [
            Utterance(
                self._tokens[place],
                self._states[place].float(),
                self._frames[place].float(),
                self._durations[place],
            )
            for place in places.clip(0, total - 1).tolist()
        ]


def lesson_texts(language: str, transcripts: Sequence[str], count: int) -> list[str]:
    """Our own sentences in English. In other languages, the corpus's words in new orders."""
    if language_family(language) == "en":
        return english_sentences()[:count]
    words = sorted({word.strip('.,;:!?"') for text in transcripts for word in text.split()} - {""})
    draw = random.Random(0)
    return [" ".join(draw.choices(words, k=_WORDS_PER_SENTENCE)) + "." for _ in range(count)]
