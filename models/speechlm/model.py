"""Any of transformers' causal language models, over rows that are packed or padded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.speechlm.row_attention import ROWS


class SpeechLm(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self._context = context_of(transformer.config)
        self._no_split_modules = transformer._no_split_modules  # the blocks that FSDP shards

    def forward(
        self, tokens: Tensor, positions: Tensor, row_lengths: Sequence[int] | None = None
    ) -> Tensor:
        """The cross-entropy of each token given those before it in its row; 0 for the first.

        All are `(sequences, tokens)`. A packed batch is one sequence of `row_lengths`, in each of
        which `positions` count from 0. Otherwise each sequence is a row, padded on the right.
        """
        attends_in_rows = self.transformer.config._attn_implementation == ROWS
        rows = {"row_lengths": row_lengths} if attends_in_rows else {}
        # Padding may reach beyond the context, where learnt positions have no embedding.
        wrapped = positions % self._context if self._context else positions
        logits = self.transformer(tokens, position_ids=wrapped, use_cache=False, **rows).logits
        # The targets move, since moving the logits would copy the largest tensor of the step.
        targets = tokens.roll(-1, 1).flatten()
        losses = F.cross_entropy(logits.flatten(0, 1).float(), targets, reduction="none")
        return losses.view_as(tokens).roll(1, 1) * (positions > 0)

    def keeps_rows_apart(self, packed: bool = True) -> bool:
        """Whether a token's loss depends on the earlier tokens of its row, and on nothing else.

        It checks gradients, since an untrained model's leaks are too faint to show in its losses.
        """
        tokens = torch.arange(3, 19, device=self.transformer.device)[None]
        positions = (tokens - 3) % 8  # two rows of eight
        was_training = self.training
        embedded = []
        hook = self.transformer.get_input_embeddings().register_forward_hook(
            lambda _module, _inputs, output: embedded.append(output.requires_grad_())
        )
        self.eval()
        with _without_tf32():
            losses = alone = self(tokens[:, 8:], positions[:, 8:])
            if packed:
                losses = self(tokens, positions, [8, 8])[:, 8:]
        hook.remove()
        self.train(was_training)
        (gradient,) = torch.autograd.grad(losses[0, 4], embedded[-1])
        leaks = gradient[0, :-8].any() or gradient[0, -4:].any()
        return not leaks and torch.allclose(losses, alone, rtol=0, atol=1e-4)


def context_of(config: Any) -> int | None:
    """The most tokens that a model of transformers can read at once, if it has a limit."""
    limit = getattr(config.get_text_config(), "max_position_embeddings", None)
    return limit if limit and limit > 0 else None


@contextmanager
def _without_tf32() -> Iterator[None]:
    """TF32's rounding depends on a product's shape, and would pass for a leak between rows."""
    matmul = torch.backends.cuda.matmul
    allowed = matmul.allow_tf32
    matmul.allow_tf32 = False
    try:
        yield
    finally:
        matmul.allow_tf32 = allowed
