"""Loads pretrained weights into a model that may have more symbols and speakers than they had."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn

from utils.console import logger
from utils.errors import counted, some_of
from utils.model_folder import ModelCard, load_weights
from utils.pretrained import Pretrained


def load_and_grow(model: nn.Module, card: ModelCard, stored: Pretrained) -> dict[str, list[str]]:
    """Start `model` out speaking as `stored` does. Returns what was loaded, grown and so on.

    A name keeps its row in a table, and a new name's row starts as the mean of the others.
    """
    weights, before = dict(stored.weights), stored.card
    tables = {f"{n}.weight": m for n, m in model.named_modules() if isinstance(m, nn.Embedding)}
    gains_speakers = len(before.speakers) == 1 < len(card.speakers)
    for name, fresh in model.state_dict().items():
        if name in tables and name in weights:
            names = "speakers" if "speaker" in name else "symbols"
            old, now = len(getattr(before, names)), len(getattr(card, names))
            stored_rows = weights[name]
            weights[name] = torch.cat([stored_rows, fresh[len(stored_rows) :].cpu()])
            weights[name][old:now] = stored_rows[:old].mean(0)
            if now > old and not tables[name].weight.requires_grad:
                part = name.split(".")[0]
                logger.warning(
                    f"The new {names} cannot be learnt while {part} is frozen. If they matter, "
                    f"start it early, with optimizer_params.parts.{part}.start_step."
                )
        elif name not in weights and gains_speakers and "speaker" in name:
            # The layers that read a speaker start at zero. A normalised weight keeps its direction.
            keeps = name in tables or name.endswith("original1")
            weights[name] = fresh if keeps else torch.zeros_like(fresh)
    load_weights(model, weights, Path(stored.source))

    grown = []
    if symbols := card.symbols[len(before.symbols) :]:
        grown.append(f"{counted(len(symbols), 'symbol')} ({some_of(map(repr, symbols))})")
    if not gains_speakers and (speakers := card.speakers[len(before.speakers) :]):
        grown.append(f"{counted(len(speakers), 'speaker')} ({some_of(speakers)})")
    loaded = _parts(name for name in stored.weights if name not in stored.rebuilt)
    rebuilt = [f"the training half of {p}" if p in loaded else p for p in _parts(stored.rebuilt)]
    alike = f"speakers ({some_of(card.speakers)}), who start out alike"
    return {
        "Loaded": loaded,
        "Rebuilt": rebuilt,
        "Grown by": grown,
        "New": [alike] if gains_speakers else [],
    }


def _parts(names: Iterable[str]) -> list[str]:
    return sorted({name.split(".")[0] for name in names})
