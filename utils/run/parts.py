"""The parts of a network that a recipe freezes, starts late or trains at their own rate."""

import math
from collections import defaultdict
from typing import Any

from torch import nn

from utils.console import logger
from utils.errors import UserError, some_of, suggestion
from utils.run.settings import OptimizerSettings, PartSettings


def parameter_groups(
    network: nn.Module, settings: OptimizerSettings, title: str
) -> list[dict[str, Any]]:
    """An optimiser's groups, each with its `start_step` (infinite if frozen) and `lr_scale`."""
    parameters = dict(network.named_parameters())
    for part in (*settings.freeze, *settings.parts):
        if not any(within(name, part) for name in parameters):
            modules = [name for name, _ in network.named_modules()]
            raise UserError(
                f"freeze or parts: the {title} has no part '{part}'.{suggestion(part, modules)} "
                f"It has {some_of(dict(network.named_children()))}; dots lead into them."
            )
    groups = defaultdict(list)
    for name, parameter in parameters.items():
        start = start_step_of(name, settings)
        if not parameter.requires_grad:  # the script froze it, so it must not thaw with its part
            start = 0
        groups[start, narrowest_part(name, settings).lr_scale].append(parameter)
    if settings.freezes:
        first_groups = (group for (start, _), group in groups.items() if start == 0)
        if not any(parameter.requires_grad for group in first_groups for parameter in group):
            raise UserError(f"freeze and parts leave nothing of the {title} to train at step 0.")
        late = [
            name if part.start_step is None else f"{name} until step {part.start_step}"
            for name, part in settings.parts.items()
            if part.start_step != 0
        ]
        logger.info(f"Frozen in the {title}: {', '.join([*settings.freeze, *late])}")
    return [
        {"params": group, "start_step": start, "lr_scale": scale}
        for (start, scale), group in groups.items()
    ]


def start_step_of(name: str, settings: OptimizerSettings) -> float:
    """The step from which the parameter of this dotted name trains; infinite if frozen."""
    start = narrowest_part(name, settings).start_step
    is_frozen = any(within(name, part) for part in settings.freeze)
    return math.inf if is_frozen or start is None else start


def narrowest_part(name: str, settings: OptimizerSettings) -> PartSettings:
    """The settings of the innermost of the recipe's `parts` that holds this dotted name."""
    enclosing = (part for part in settings.parts if within(name, part))
    return settings.parts.get(max(enclosing, key=len, default=""), PartSettings())


def within(name: str, part: str) -> bool:
    """Whether a tensor or a module of this dotted name is, or lies inside, the module `part`."""
    return f"{name}.".startswith(f"{part}.")
