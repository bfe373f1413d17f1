"""Draws speech tokens one by one, over a cache of keys and values."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from utils.errors import UserError
from utils.settings import SamplingSettings


@torch.no_grad()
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
    device = transformer.device
    drawn: list[int] = []
    cache = None
    choices = [torch.tensor(codebook, device=device) for codebook in codebooks]
    first_or_end = torch.tensor([*codebooks[0], end], device=device)
    used = torch.zeros(max(end, codebooks[-1][-1]) + 1, dtype=torch.bool, device=device)
    inputs = torch.tensor([prompt], device=device)
    while True:
        output = transformer(inputs, use_cache=True, cache=cache, logits_to_keep=1)
        cache = output.get("cache")
        frames, slot = divmod(len(drawn), len(codebooks))
        valid = first_or_end if frames and not slot else choices[slot]
        logits = output.logits[0, -1, valid].float()
        if not logits.isfinite().all():
            raise UserError("The model's output is not finite.")
        token = valid[probabilities(logits, used[valid], settings).multinomial(1)[0]]
        if token == end or frames == max_frames:
            return drawn, bool(token == end)
        drawn.append(int(token))
        used[token] = True
        # A model without a cache reads everything again.
        inputs = torch.cat([inputs, token.view(1, 1)], 1) if cache is None else token.view(1, 1)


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
