"""The acoustic model's losses, each as `(batch,)` means within the clips.

A clip's loss does not depend on its batch, so any division into batches gives the same gradient.
"""

import torch
from torch import Tensor

from models.acoustic.variances import Timing, unrounded_frames
from models.layers.sequences import clip_means


def mel_losses(predicted: Tensor, real: Tensor, timing: Timing) -> Tensor:
    """The L1 distance of two `(batch, mels, frames)`."""
    return clip_means((predicted - real).abs().mT, timing.frame_mask)


def duration_losses(log_durations: Tensor, gaps: Tensor, timing: Timing) -> dict[str, Tensor]:
    """Squared errors of logarithms: of each token, each word, and the sentence.

    `log_durations` and `gaps` are `(batch, tokens)`. A word includes the gap before it.
    """
    real = timing.durations.float()
    tokens = torch.stack([unrounded_frames(log_durations), real], 2)  # predicted beside real
    word_ids = (gaps.cumsum(1) - 1)[..., None].expand_as(tokens)
    words = torch.zeros_like(tokens).scatter_add(1, word_ids, tokens)
    return {
        "phones": clip_means((log_durations - real.log1p())[..., None].square(), timing.token_mask),
        "words": clip_means(words.log1p().diff().square(), words[..., 1:] > 0),
        "sentence": tokens.sum(1).log1p().diff().square()[:, 0],
    }
