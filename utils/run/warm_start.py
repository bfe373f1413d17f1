"""Loads pretrained weights into a model that may have more symbols and speakers than they had."""

import math
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard, load_weights
from utils.pretrained import Pretrained
from utils.run.parts import start_step_of, within
from utils.run.settings import OptimizerSettings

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


def refuse_frozen_growth(
    model: nn.Module, card: ModelCard, before: ModelCard, settings: OptimizerSettings
) -> None:
    """Stop if the corpus adds symbols or speakers, and no table that holds them will ever train."""
    tables = [name for name, module in model.named_modules() if isinstance(module, nn.Embedding)]
    for entries in ("symbols", "speakers"):
        added = getattr(card, entries)[len(getattr(before, entries)) :]
        holders = [name for name in tables if _entries_of(name) == entries]
        starts = [start_step_of(f"{name}.weight", settings) for name in holders]
        if added and starts and min(starts) == math.inf:
            raise UserError(
                f"The corpus has {entries} that pretrained_model lacks "
                f"({some_of(map(repr, added))}), and they cannot be learnt while {holders[0]} is "
                "frozen. Let it train, in optimizer_params.freeze or optimizer_params.parts."
            )


def _entries_of(table_name: str) -> str:
    """What the rows of the embedding table of this name stand for."""
    if "speaker" in table_name:
        return "speakers"
    return next((kind for kind in ("tones", "languages") if kind in table_name), "symbols")


def _grown(name: str, rows: Tensor, table: Tensor, before: ModelCard, card: ModelCard) -> Tensor:
    """A pretrained embedding table's `rows`, extended to the size of the model's `table`."""
    entries = _entries_of(name)
    if entries == "tones":
        return rows
    if entries == "languages":  # the config orders them
        known = dict(zip(before.text.languages, rows, strict=True))
        return torch.stack([known.get(language, rows.mean(0)) for language in card.text.languages])
    old_count = len(getattr(before, entries))
    new_count = len(getattr(card, entries))
    grown = torch.cat([rows, table.detach()[len(rows) :].cpu()])
    grown[old_count:new_count] = rows[:old_count].mean(0)
    return grown


def _parts(names: Iterable[str]) -> list[str]:
    return sorted({name.split(".")[0] for name in names})
