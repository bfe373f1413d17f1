"""Any of transformers' causal language models, over rows that are packed or padded."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.speechlm.row_attention import ROWS


class SpeechLm(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(
        self, tokens: Tensor, positions: Tensor, row_lengths: Sequence[int] | None = None
    ) -> Tensor:
        """The cross-entropy of each token given those before it in its row; 0 for the first.

        All are `(sequences, tokens)`. A packed batch is one sequence of `row_lengths`, in each of
        which `positions` count from 0. Otherwise each sequence is a row, padded on the right.
        """
        is_ours = self.transformer.config._attn_implementation == ROWS
        rows = {"row_lengths": row_lengths} if is_ours else {}
        logits = self.transformer(tokens, position_ids=positions, use_cache=False, **rows).logits
        # The targets move, since moving the logits would copy the largest tensor of the step.
        targets = tokens.roll(-1, 1).flatten()
        losses = F.cross_entropy(logits.flatten(0, 1).float(), targets, reduction="none")
        return losses.view_as(tokens).roll(1, 1) * (positions > 0)

    @torch.no_grad()
    def keeps_rows_apart(self) -> bool:
        """Whether a packed row's losses stay as they are when the row before it changes."""
        device, training = self.transformer.device, self.training
        both = torch.tensor([[1, 2, 3, 4, 5, 6, 7, 8], [12, 11, 10, 9, 5, 6, 7, 8]], device=device)
        positions = torch.arange(8, device=device)[None] % 4
        self.eval()
        first, second = (self(tokens[None], positions, [4, 4])[0, 4:] for tokens in both)
        self.train(training)
        return torch.allclose(first, second, rtol=0, atol=1e-5)
