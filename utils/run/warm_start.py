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

# For the log: the parts that were "Loaded", that are "New", and so on.
Account = dict[str, list[str]]


def load_and_grow(model: nn.Module, card: ModelCard, pretrained: Pretrained) -> Account:
    """Load `model` so that it starts out speaking as `pretrained` does.

    A symbol or a speaker keeps its row in a table, and a new row starts as the mean of the others.
    """
    weights = dict(pretrained.weights)
    parameters = dict(model.named_parameters())
    modules = model.named_modules()
    tables = {f"{name}.weight" for name, module in modules if isinstance(module, nn.Embedding)}
    gains_speakers = len(pretrained.card.speakers) == 1 < len(card.speakers)
    for name, fresh in model.state_dict().items():
        if name in tables and name in weights and not card.adapter:
            weights[name] = _grown(name, weights[name], parameters[name], pretrained.card, card)
        elif name in weights:
            continue
        elif any(within(name, part) or part in name.split(".") for part in pretrained.new):
            weights[name] = fresh
        elif any(within(name, part) for part in pretrained.zeroed):
            weights[name] = torch.zeros_like(fresh) if name in parameters else fresh
        elif gains_speakers and "speaker" in name:
            # The layers that read a speaker start at zero. A normalised weight keeps its direction.
            stays_random = name in tables or name.endswith("original1")
            weights[name] = fresh if stays_random else torch.zeros_like(fresh)
    load_weights(model, weights, Path(pretrained.source))

    grown = []
    new = list(pretrained.new)
    if symbols := card.symbols[len(pretrained.card.symbols) :]:
        grown.append(f"{counted(len(symbols), 'symbol')} ({some_of(map(repr, symbols))})")
    if gains_speakers and "speakers" not in new:
        new.insert(0, f"speakers ({some_of(card.speakers)}), who start out alike")
    if not gains_speakers and (speakers := card.speakers[len(pretrained.card.speakers) :]):
        grown.append(f"{counted(len(speakers), 'speaker')} ({some_of(speakers)})")
    loaded = _parts(name for name in pretrained.weights if name not in pretrained.rebuilt)
    rebuilt = _parts(pretrained.rebuilt)
    zeroed = [part for part in pretrained.zeroed if any(within(name, part) for name in parameters)]
    return {
        "Loaded": loaded,
        "Rebuilt": [f"the training half of {part}" if part in loaded else part for part in rebuilt],
        "Grown by": grown,
        "Added, without effect at first:": zeroed,
        "New": new,
    }


def _grown(name: str, rows: Tensor, table: Tensor, before: ModelCard, card: ModelCard) -> Tensor:
    """A pretrained embedding table's `rows`, extended to the size of the model's `table`."""
    if "tones" in name:
        return rows
    if "languages" in name:  # the config orders them
        known = dict(zip(before.text.languages, rows, strict=True))
        return torch.stack([known.get(language, rows.mean(0)) for language in card.text.languages])
    entries = "speakers" if "speaker" in name else "symbols"
    old_count = len(getattr(before, entries))
    new_count = len(getattr(card, entries))
    grown = torch.cat([rows, table.detach()[len(rows) :].cpu()])
    grown[old_count:new_count] = rows[:old_count].mean(0)
    if new_count > old_count and not table.requires_grad:
        part = name.split(".")[0]
        logger.warning(
            f"The new {entries} cannot be learnt while {part} is frozen. If they matter, "
            f"start it early, with optimizer_params.parts.{part}.start_step."
        )
    return grown


def _parts(names: Iterable[str]) -> list[str]:
    return sorted({name.split(".")[0] for name in names})
