"""Draws speech tokens one by one, over a cache of keys and values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from utils.errors import UserError
from utils.settings import SamplingSettings


class Continuation:
    """A row that grows by the tokens that are drawn, and by those that it is given."""

    def __init__(self, transformer: Any, prompt: Sequence[int], settings: SamplingSettings) -> None:
        self._transformer = transformer
        self._settings = settings
        self._tokens = list(prompt)
        self._cache = None
        self._cached_tokens = 0
        vocabulary_size = transformer.get_input_embeddings().weight.shape[0]
        self._is_used = torch.zeros(vocabulary_size, dtype=torch.bool, device=transformer.device)

    def give(self, tokens: Sequence[int]) -> None:
        self._tokens += tokens

    def draw(self, choices: Tensor) -> int:
        """One of the `(choices,)` tokens."""
        chances = probabilities(self._logits(choices), self._is_used[choices], self._settings)
        token = int(choices[chances.multinomial(1)])
        self._is_used[token] = True
        self._tokens.append(token)
        return token

    def draw_duration(self, choices: Tensor) -> int:
        """Frames, for `(choices,)` tokens from 0 frames up. A low temperature nears the median.

        It must not near the likeliest duration, which is shorter than most, and would rush speech.
        """
        spread = min(1.0, self._settings.temperature)
        quantile = 0.5 + spread * (float(torch.rand(())) - 0.5)
        frames = int((self._logits(choices).softmax(0).cumsum(0)[:-1] < quantile).sum())
        self._tokens.append(int(choices[frames]))
        return frames

    @torch.no_grad()
    def _logits(self, choices: Tensor) -> Tensor:
        while self._cached_tokens < len(self._tokens):
            # Not every architecture can add several tokens to its cache at once.
            end = len(self._tokens) if self._cache is None else self._cached_tokens + 1
            inputs = torch.tensor([self._tokens[self._cached_tokens : end]], device=choices.device)
            output = self._transformer(inputs, use_cache=True, cache=self._cache, logits_to_keep=1)
            self._cache = output.get("cache")
            if self._cache is None:  # such a model reads everything again
                break
            self._cached_tokens = end
        logits: Tensor = output.logits[0, -1, choices].float()
        if not logits.isfinite().all():
            raise UserError("The model's output is not finite.")
        return logits


def sample_speech(
    transformer: Any,
    prompt: Sequence[int],
    codebooks: Sequence[range],
    end: int,
    max_frames: int,
    settings: SamplingSettings,
) -> tuple[list[int], bool]:
    """Returns at least one whole frame of tokens, and whether the model ended the speech itself.

    A frame takes a token from each of `codebooks` in turn, and `end` can only follow a frame.
    """
    row = Continuation(transformer, prompt, settings)
    first, *others = (torch.tensor(codebook, device=transformer.device) for codebook in codebooks)
    first_or_end = torch.cat([first, first.new_tensor([end])])
    drawn: list[int] = []
    while (token := row.draw(first_or_end if drawn else first)) != end:
        if len(drawn) == max_frames * len(codebooks):
            return drawn, False
        drawn += [token, *map(row.draw, others)]
    return drawn, True


def sample_interleaved(
    transformer: Any,
    prompt: Sequence[int],
    cues: Sequence[Sequence[int]],
    codebooks: Sequence[range],
    durations: range,
    max_frames: int,
    settings: SamplingSettings,
) -> tuple[list[int], bool]:
    """Returns the tokens of whole frames, and whether the last cue was spoken within `max_frames`.

    The model is given each of the `cues`, draws one of `durations`, and then so many frames.
    """
    row = Continuation(transformer, prompt, settings)
    frame = [torch.tensor(codebook, device=transformer.device) for codebook in codebooks]
    duration_tokens = torch.tensor(durations, device=transformer.device)
    longest = len(durations) - 1
    drawn: list[int] = []
    for cue in cues:
        row.give(cue)
        frames = longest
        while frames == longest:
            frames = row.draw_duration(duration_tokens)
            for _ in range(frames):
                if len(drawn) == max_frames * len(codebooks):
                    return drawn, False
                drawn += map(row.draw, frame)
    return drawn, bool(drawn)


def has_loop(codes: np.ndarray, frames: int) -> bool:
    """Whether `(frames, codebooks)` codes repeat themselves exactly for so many frames in a row."""
    for period in range(1, min(frames, len(codes) - frames) + 1):
        repeats = (codes[period:] == codes[:-period]).all(1)
        if sliding_window_view(repeats, frames).all(1).any():
            return True
    return False


def probabilities(logits: Tensor, is_used: Tensor, settings: SamplingSettings) -> Tensor:
    """`(choices,)`, after the repetition penalty, the temperature, top-k and top-p, in turn.

    transformers' logits processors would draw other tokens where logits tie, as they often do in
    bf16. They are also slower, since their top-p sorts every choice.
    """
    penalty = settings.repetition_penalty
    logits = torch.where(logits > 0, logits / penalty, logits * penalty).where(is_used, logits)
    top_k = min(settings.top_k or len(logits), len(logits)) if settings.temperature else 1
    best, indices = logits.topk(top_k)
    chances = ((best - best[0]) / (settings.temperature or 1)).softmax(0)
    chances = chances * (chances.cumsum(0) - chances < settings.top_p)
    return torch.zeros_like(logits).scatter(0, indices, chances / chances.sum())
