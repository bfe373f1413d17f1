"""Adapts a text model to speech: new tokens, and LoRA through peft."""

import copy
from typing import Any

import torch
from torch import nn

from models.speechlm.settings import LoraSettings


@torch.no_grad()
def grow_vocabulary(transformer: Any, known: int, wanted: int) -> None:
    """Grows to `wanted` tokens. New rows are drawn with the `known` rows' mean and deviation."""
    transformer.resize_token_embeddings(wanted, mean_resizing=False)
    layers = transformer.get_input_embeddings(), transformer.get_output_embeddings()
    for table in dict.fromkeys(layer.weight for layer in layers):
        spread, mean = torch.std_mean(table[:known], 0)
        table[known:] = mean + spread * torch.randn_like(table[known:])


def with_lora(transformer: Any, settings: LoraSettings, new_tokens: range) -> Any:
    """Adds LoRA. Only its updates and the `new_tokens`' rows train, in an untied head too."""
    import peft

    names = {module: name for name, module in transformer.named_modules()}
    table, head = transformer.get_input_embeddings(), transformer.get_output_embeddings()
    layers = [table] if head.weight is table.weight else [table, head]
    config = peft.LoraConfig(
        r=settings.rank or 0,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        lora_dropout=settings.dropout,
        target_modules=settings.targets or "all-linear",
        trainable_token_indices={names[layer]: list(new_tokens) for layer in layers},
    )
    return peft.get_peft_model(transformer, config)


def merge_lora(adapted: Any) -> Any:
    """A copy of a peft model on the host, with the LoRA updates merged into its weights."""
    on_host = {
        id(weight): nn.Parameter(weight.detach().to("cpu", copy=True))
        for weight in adapted.parameters()
    }
    return copy.deepcopy(adapted, on_host).merge_and_unload()
