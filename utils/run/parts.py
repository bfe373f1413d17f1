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
        narrowest = max((p for p in settings.parts if within(name, p)), key=len, default="")
        own = settings.parts.get(narrowest, PartSettings())
        frozen = any(within(name, p) for p in settings.freeze)
        start = math.inf if frozen or own.start_step is None else own.start_step
        # What the script has frozen itself must not be thawed with the rest of its part.
        groups[start if parameter.requires_grad else 0, own.lr_scale].append(parameter)
    at_first = (p for (start, _), own in groups.items() if start == 0 for p in own)
    if settings.freezes and not any(parameter.requires_grad for parameter in at_first):
        raise UserError(f"freeze and parts leave nothing of the {title} to train at step 0.")
    late = [
        name if part.start_step is None else f"{name} until step {part.start_step}"
        for name, part in settings.parts.items()
        if part.start_step != 0
    ]
    if settings.freezes:
        logger.info(f"Frozen in the {title}: {', '.join([*settings.freeze, *late])}")
    return [
        {"params": own, "start_step": start, "lr_scale": scale}
        for (start, scale), own in groups.items()
    ]


def within(name: str, part: str) -> bool:
    return f"{name}.".startswith(f"{part}.")
