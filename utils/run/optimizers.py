"""Clips, steps and schedules a script's optimisers: all of them, or none."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from utils.run.hardware.compiling import begin_step
from utils.run.hardware.processes import on_any
from utils.run.hardware.randomness import random_state
from utils.run.parts import parameter_groups
from utils.run.settings import CosineSettings, DroppingSettings, OneCycleSettings, OptimizerSettings


class Update(NamedTuple):
    applied: bool  # false when a gradient was not finite
    rescaling: bool  # whether that was only because fp16's loss scale was too high
    figures: dict[str, Tensor | float]


def learning_rate(settings: OptimizerSettings, step: int, epoch: int, start: int = 0) -> float:
    """The rate after `step` updates and `epoch` epochs, for a part that trains from `start`."""
    since = step - max(start, settings.start_step)
    warmup = min(1.0, max(0, since + 1) / max(1, settings.warmup_steps))
    fallen = min(1.0, max(0, step - settings.decay_start) / max(1, settings.decay_steps))
    if isinstance(settings, CosineSettings):
        fallen = (1 - math.cos(math.pi * fallen)) / 2
    decay = (1 - fallen * (1 - settings.decay_to)) * settings.epoch_decay**epoch
    if isinstance(settings, OneCycleSettings):
        decay *= _one_cycle(settings, step)
    if isinstance(settings, DroppingSettings):
        decay *= settings.drop_to ** sum(step >= drop for drop in settings.drop_steps)
        if settings.inverse_sqrt:
            decay /= math.sqrt(max(1.0, (since + 1) / max(1, settings.warmup_steps)))
    return settings.lr * warmup * decay


def _one_cycle(settings: OneCycleSettings, step: int) -> float:
    """As torch's OneCycleLR has it, but a function of the step, which holds its last value."""
    first, last = 1 / 25, 1 / 25e4
    peak, end = settings.pct_start * settings.cycle_steps - 1, settings.cycle_steps - 1
    if step < peak:
        return 1 + (first - 1) * (1 + math.cos(math.pi * step / peak)) / 2
    return last + (1 - last) * (1 + math.cos(math.pi * min(1, (step - peak) / (end - peak)))) / 2


def trained_parameters(network: nn.Module) -> list[nn.Parameter]:
    """Those that are not frozen at this step."""
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def adamw(
    network: nn.Module, settings: OptimizerSettings, name: str, device: torch.device
) -> torch.optim.AdamW:
    return torch.optim.AdamW(
        parameter_groups(network, settings, name),
        betas=settings.betas,
        eps=settings.eps,
        weight_decay=settings.weight_decay,
        fused=device.type in ("cpu", "cuda"),
    )


def set_rates(
    optimizer: torch.optim.Optimizer, settings: OptimizerSettings, step: int, epoch: int
) -> float:
    """Give each part its rate, and return the network's."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate(settings, step, epoch, group["start_step"]) * group["lr_scale"]
    return learning_rate(settings, step, epoch)


class Optimizers:
    """A prepared AdamW for each named network."""

    def __init__(
        self, accelerator: Accelerator, **networks: tuple[nn.Module, OptimizerSettings]
    ) -> None:
        self.accelerator = accelerator
        self.networks: dict[str, nn.Module] = {
            name: accelerator.unwrap_model(network, keep_torch_compile=False)
            for name, (network, _) in networks.items()
        }
        self._settings = {name: settings for name, (_, settings) in networks.items()}
        self._optimizers = {
            name: accelerator.prepare(adamw(self.networks[name], own, name, accelerator.device))
            for name, own in self._settings.items()
        }
        # The step that the last update ended on, and the random state then. None during an update.
        self.settled: tuple[int, dict[str, Tensor]] | None = None
        self.thaw(0)

    @property
    def starts_late(self) -> bool:
        """Whether a later step will train more than the first one does."""
        return any(own.starts_late for own in self._settings.values())

    def thaw(self, step: int) -> None:
        """Compute gradients for just those parts that train after `step` updates.

        Parts that start at 0 are left alone, since a script may freeze them by hand.
        """
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                for parameter in group["params"] if group["start_step"] else []:
                    parameter.requires_grad_(step >= group["start_step"])

    def step(self, losses: Sequence[Mapping[str, Tensor]], step: int, epoch: int) -> Update:
        """Apply the gradients of `losses`, one mapping per batch, if all are finite; clear them.

        Every process holds the same gradients by now, so all decide alike.
        """
        norms = {name: self._clip(name) for name in self.networks}
        finite = bool(torch.stack(list(norms.values())).isfinite().all())  # the one read-back
        figures: dict[str, Tensor | float] = {}
        self.settled = None
        for name, optimizer in self._optimizers.items():
            settings = self._settings[name]
            figures[f"lr_{name}"] = set_rates(optimizer, settings, step, epoch)
            figures[f"grad_norm_{name}"] = norms[name]
            if finite and step >= settings.start_step:
                # Under fp16, a prepared optimiser would move the scale that the next one shares.
                (optimizer if self.accelerator.scaler is None else optimizer.optimizer).step()
            optimizer.zero_grad()
        self.thaw(step + finite)
        update = Update(finite, self._update_scale(finite, losses), figures)
        self.settled = step + finite, random_state(self.accelerator.device)
        begin_step(self.accelerator)
        return update

    def whole(self) -> AbstractContextManager[None]:
        """Within it, the bare networks are current and on the device, even if they train sharded.

        Call on every process.
        """
        return nullcontext()

    def gather(self) -> None:
        """Make `networks` and `state` current, if they are sharded. Call on every process."""

    def state(self) -> dict[str, Tensor]:
        """Adam's moments, keyed `network/parameter/moment`."""
        return {
            f"{name}/{parameter_name}/{moment}": value
            for name, optimizer in self._optimizers.items()
            for parameter_name, parameter in self.networks[name].named_parameters()
            for moment, value in optimizer.state.get(parameter, {}).items()
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        moments: dict[str, dict[str, Tensor]] = {}
        for key, value in state.items():
            parameter_name, _, moment = key.rpartition("/")
            moments.setdefault(parameter_name, {})[moment] = value.clone()
        for name, optimizer in self._optimizers.items():
            keys = {p: f"{name}/{key}" for key, p in self.networks[name].named_parameters()}
            ordered = [p for group in optimizer.param_groups for p in group["params"]]
            by_index = {
                index: {moment: _grown(value, p) for moment, value in moments[keys[p]].items()}
                for index, p in enumerate(ordered)
                if keys[p] in moments
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": by_index})

    def _update_scale(self, finite: bool, losses: Sequence[Mapping[str, Tensor]]) -> bool:
        """Move fp16's loss scale, and say whether it was to blame for a skipped update."""
        scaler = self.accelerator.scaler
        if scaler is None:
            return False
        if finite:
            scaler.update()
            return False
        # No scale mends a loss that is not finite, and lowering it would flush gradients to zero.
        (hopeless,) = on_any(not all(loss.isfinite() for own in losses for loss in own.values()))
        scaler.update(scaler.get_scale() if hopeless else None)
        return not hopeless and scaler.get_scale() >= 1

    def _clip(self, name: str) -> Tensor:
        """Clip one network's gradients, and return their norm before that."""
        limit = self._settings[name].max_grad_norm
        parameters = [p for p in self.networks[name].parameters() if p.grad is not None]
        if not parameters:  # a network that has not started yet
            return torch.zeros((), device=self.accelerator.device)
        scaled = self.accelerator.scaler is not None
        if scaled:
            # Accelerate's own clipping would unscale every optimiser, each time it is called.
            self.accelerator.unscale_gradients(self._optimizers[name])
        if limit is None:
            return nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        clip = nn.utils.clip_grad_norm_ if scaled else self.accelerator.clip_grad_norm_
        norm: Tensor = clip(parameters, limit)
        return norm


def _grown(moment: Tensor, parameter: Tensor) -> Tensor:
    """A table's new rows start without momentum."""
    if moment.ndim == 0 or len(moment) == len(parameter):
        return moment
    return torch.cat([moment, moment.new_zeros(len(parameter) - len(moment), *moment.shape[1:])])
