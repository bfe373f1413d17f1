"""First embeddings for the speech tokens, in which codes that sound alike lie close together.

From random ones, a model would have to learn every code by itself, from its few occurrences.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# In deviations of the embeddings that are replaced.
_VECTOR_SCALE, _NOISE_SCALE = 2.0, 0.3
_WAVES = (1.5, 3.0, 6.0, 12.0, 24.0)  # in radians, over half of the steps


def vectors_for_steps(count: int) -> Tensor:
    """`(count, channels)` for the codes of a scale, such as pitches: its coarse and fine waves."""
    waves = torch.tensor(_WAVES)
    angles = torch.linspace(-1, 1, count)[:, None] * waves
    return torch.cat([angles.sin(), angles.cos()], 1) / waves.sqrt().repeat(2)


@torch.no_grad()
def embed_vectors(transformer: Any, added: range, vectors: Mapping[range, Tensor]) -> None:
    """Gives each group among the `added` tokens a random projection of its `(tokens, channels)`."""
    for table in _rows_of_added_tokens(transformer, added):
        deviation, mean = torch.std_mean(table, 0)
        for tokens, group in vectors.items():
            centred = group.cpu() - group.cpu().mean(0)
            projected = centred @ torch.randn(group.shape[1], table.shape[1])
            projected *= _VECTOR_SCALE / projected.std().clamp(min=1e-6)
            group_offset = torch.randn(table.shape[1])
            rows = projected + group_offset + _NOISE_SCALE * torch.randn_like(projected)
            first = tokens.start - added.start
            table[first : first + len(tokens)] = mean + deviation * rows.to(table.device)


def _rows_of_added_tokens(transformer: Any, added: range) -> list[Tensor]:
    """Those of the input layer and of an untied head. Under LoRA, peft keeps them apart."""
    parameters = transformer.named_parameters()
    if kept_apart := [rows for name, rows in parameters if "trainable_tokens_delta" in name]:
        return kept_apart
    layers = transformer.get_input_embeddings(), transformer.get_output_embeddings()
    tables = dict.fromkeys(layer.weight for layer in layers)
    return [table[added.start : added.stop] for table in tables]
