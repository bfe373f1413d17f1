"""Loads pretrained weights into a model that may have more symbols and speakers than they had."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from utils.console import logger
from utils.errors import counted, some_of
from utils.model_folder import ModelCard, load_weights
from utils.pretrained import Pretrained
from utils.run.parts import within


def load_and_grow(model: nn.Module, card: ModelCard, stored: Pretrained) -> dict[str, list[str]]:
    """Start `model` out speaking as `stored` does. Returns what was loaded, grown and so on.

    A name keeps its row in a table, and a new name's row starts as the mean of the others.
    """
    weights, before = dict(stored.weights), stored.card
    tables = {f"{n}.weight": m for n, m in model.named_modules() if isinstance(m, nn.Embedding)}
    parameters = dict(model.named_parameters())
    gains_speakers = len(before.speakers) == 1 < len(card.speakers)
    for name, fresh in model.state_dict().items():
        if name in tables and name in weights and not card.adapter:
            weights[name] = _grown_table(name, weights[name], tables[name], before, card)
        elif name in weights:
            continue
        elif any(within(name, part) or part in name.split(".") for part in stored.new):
            weights[name] = fresh
        elif any(within(name, part) for part in stored.zeroed):
            weights[name] = torch.zeros_like(fresh) if name in parameters else fresh
        elif gains_speakers and "speaker" in name:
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
    zeroed = [part for part in stored.zeroed if any(within(name, part) for name in parameters)]
    return {
        "Loaded": loaded,
        "Rebuilt": rebuilt,
        "Grown by": grown,
        "Added, without effect at first:": zeroed,
        "New": [alike] * (gains_speakers and "speakers" not in stored.new) + list(stored.new),
    }


def _grown_table(
    name: str, rows: Tensor, table: nn.Embedding, before: ModelCard, card: ModelCard
) -> Tensor:
    if "tones" in name:
        return rows
    if "languages" in name:  # the config orders them
        known = dict(zip(before.text.languages, rows, strict=True))
        return torch.stack([known.get(language, rows.mean(0)) for language in card.text.languages])
    names = "speakers" if "speaker" in name else "symbols"
    old, now = len(getattr(before, names)), len(getattr(card, names))
    grown = torch.cat([rows, table.weight.detach()[len(rows) :].cpu()])
    grown[old:now] = rows[:old].mean(0)
    if now > old and not table.weight.requires_grad:
        part = name.split(".")[0]
        logger.warning(
            f"The new {names} cannot be learnt while {part} is frozen. If they matter, "
            f"start it early, with optimizer_params.parts.{part}.start_step."
        )
    return grown


def _parts(names: Iterable[str]) -> list[str]:
    return sorted({name.split(".")[0] for name in names})
