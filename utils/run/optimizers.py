"""Clips gradients, sets learning rates, and steps all of a script's optimisers or none."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from accelerate import Accelerator
from accelerate.optimizer import AcceleratedOptimizer
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from utils.checkpoint_format import prefixed, section
from utils.errors import UserError, some_of
from utils.run import optimizer_state
from utils.run.hardware.compiling import begin_step
from utils.run.hardware.processes import on_any
from utils.run.hardware.randomness import random_state
from utils.run.muon import Muon, weight_matrices
from utils.run.parts import parameter_groups
from utils.run.schedules import learning_rate
from utils.run.settings import OptimizerSettings

OptimizerClass = Callable[..., Optimizer]  # or a `functools.partial` of one


class Update(NamedTuple):
    applied: bool  # false when a gradient was not finite
    rescaling: bool  # whether that was only because fp16's loss scale was too high
    figures: dict[str, Tensor | float]  # learning rates and gradient norms, for the log


def trained_parameters(*networks: nn.Module) -> list[nn.Parameter]:
    """The parameters that are not frozen at this step."""
    parameters = (parameter for network in networks for parameter in network.parameters())
    return [parameter for parameter in parameters if parameter.requires_grad]


def build_optimizer(
    name: str,
    network: nn.Module,
    settings: OptimizerSettings,
    device: torch.device,
    optimizer_class: OptimizerClass = AdamW,
) -> Optimizer:
    """The optimiser gets those of the recipe's keys that it takes, unless a partial sets them.

    The recipe's `method` counts only where the script names no class of its own.
    """
    chosen = getattr(optimizer_class, "keywords", {})
    if isinstance(optimizer_class, Optimizer) or "lr" in chosen:
        raise UserError(
            f"The recipe sets the parameter groups and the learning rate of the {name}. Give "
            "optimizers.add a class, or a partial without lr: partial(SGD, momentum=0.9)."
        )
    options = settings.model_dump(include={"betas", "eps", "weight_decay"})
    if optimizer_class is AdamW:
        options["fused"] = device.type in ("cpu", "cuda")
    accepted = inspect.signature(optimizer_class).parameters
    options = {key: options[key] for key in options if key in accepted and key not in chosen}
    if "eps" in options and isinstance(accepted["eps"].default, tuple):  # as Adafactor's is
        del options["eps"]
    groups = parameter_groups(network, settings, name)
    if optimizer_class is AdamW and settings.method == "muon":
        return Muon(groups, weight_matrices(network), lr=settings.lr, **options)
    return optimizer_class(groups, lr=settings.lr, **options)


def set_rates(optimizer: Optimizer, settings: OptimizerSettings, step: int, epoch: int) -> float:
    """Give each parameter group its learning rate, and return that of the network as a whole."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate(settings, step, epoch, group["start_step"]) * group["lr_scale"]
    return learning_rate(settings, step, epoch)


class Optimizers:
    """The networks that train, by name, each with its optimiser."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.prepared: dict[str, nn.Module] = {}  # as Accelerate wrapped them, for training passes
        self.networks: dict[str, nn.Module] = {}  # bare, for validating and saving
        self.settings: dict[str, OptimizerSettings] = {}
        self.is_restored = False  # once it is, no network can be added
        self.after_update: Callable[[int], None] = lambda step: None
        # The step that the last update ended on, and the random state then. None during an update.
        self.last_whole_step: tuple[int, dict[str, Tensor]] | None = None
        self._optimizers: dict[str, AcceleratedOptimizer] = {}

    def add(
        self,
        name: str,
        prepared: nn.Module,
        settings: OptimizerSettings,
        optimizer_class: OptimizerClass = AdamW,
    ) -> None:
        """Have a network trained, saved and restored. It must come from `accelerator.prepare`."""
        if not isinstance(prepared, nn.Module):
            raise UserError(f"The {name} is no nn.Module. Put parameters in an nn.ParameterDict.")
        accelerator = self.accelerator
        network = accelerator.unwrap_model(prepared, keep_torch_compile=False)
        if self.is_restored:
            raise UserError(f"Add the {name} before `with bookkeeping(...)`, which restores it.")
        if name in self.networks:
            raise UserError(f"Two networks are added as '{name}'. Rename one.")
        if accelerator.num_processes > 1 and network is prepared and trained_parameters(network):
            raise UserError(
                f"Each process would train a {name} of its own. Pass it through "
                "accelerator.prepare before optimizers.add."
            )
        optimizer = build_optimizer(name, network, settings, accelerator.device, optimizer_class)
        self.prepared[name] = prepared
        self.networks[name] = network
        self.settings[name] = settings
        self._optimizers[name] = accelerator.prepare(optimizer)
        self.thaw(0)

    @property
    def starts_late(self) -> bool:
        """Whether a later step will train more than the first one does."""
        return any(settings.starts_late for settings in self.settings.values())

    def started_at(self, step: int) -> tuple[str, ...]:
        """The names of the networks that have reached their `start_step`."""
        return tuple(name for name in self.networks if step >= self.settings[name].start_step)

    def thaw(self, step: int) -> None:
        """Compute gradients for just those parts that train after `step` updates.

        Parts that start at 0 are left alone, since a script may freeze them by hand.
        """
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                if group["start_step"]:
                    for parameter in group["params"]:
                        parameter.requires_grad_(step >= group["start_step"])

    def check_coverage(self) -> None:
        """Refuse a parameter that was put into a network after its optimiser was built."""
        for name, optimizer in self._optimizers.items():
            covered = {tensor for group in optimizer.param_groups for tensor in group["params"]}
            parameters = self.networks[name].named_parameters()
            if missed := [key for key, parameter in parameters if parameter not in covered]:
                raise UserError(
                    f"These parameters of the {name} would never train: {some_of(missed, 3)}. "
                    "Change a network before accelerator.prepare and optimizers.add."
                )

    def step(self, losses: Sequence[Mapping[str, Tensor]], step: int, epoch: int) -> Update:
        """Apply the gradients of `losses`, one mapping per batch, if all are finite; clear them.

        Every process holds the same gradients by now, so all decide alike.
        """
        norms = {name: self._clip(name, step) for name in self.networks}
        finite = bool(torch.stack(list(norms.values())).isfinite().all())  # the one read-back
        figures: dict[str, Tensor | float] = {}
        self.last_whole_step = None
        for name, optimizer in self._optimizers.items():
            settings = self.settings[name]
            figures[f"lr_{name}"] = set_rates(optimizer, settings, step, epoch)
            figures[f"grad_norm_{name}"] = norms[name]
            if finite and step >= settings.start_step:
                # Under fp16, a prepared optimiser would move the scale that the next one shares.
                (optimizer if self.accelerator.scaler is None else optimizer.optimizer).step()
            optimizer.zero_grad()
        next_step = step + 1 if finite else step
        self.thaw(next_step)
        if finite:
            self.after_update(step)
        rescaling = self._update_scale(finite, losses)
        self.last_whole_step = next_step, random_state(self.accelerator.device)
        begin_step(self.accelerator)
        return Update(finite, rescaling, figures)

    def whole(self) -> AbstractContextManager[None]:
        """Within it, the bare networks are current and on the device, even if they train sharded.

        Call on every process.
        """
        return nullcontext()

    def gather(self) -> None:
        """A sharded subclass makes `networks` and `state` current. Call on every process."""

    def state(self) -> dict[str, Tensor]:
        """Every optimiser's state. Each key begins with its network's name."""
        state: dict[str, Tensor] = {}
        for name, optimizer in self._optimizers.items():
            tensors = optimizer_state.state_of(optimizer.optimizer, self.networks[name])
            state |= prefixed(f"{name}/", tensors)
        return state

    def load_state(self, state: Mapping[str, Tensor], new_parts: tuple[str, ...] = ()) -> None:
        for name, optimizer in self._optimizers.items():
            network = self.networks[name]
            tensors = section(f"{name}/", state)
            optimizer_state.load_state(optimizer.optimizer, network, tensors, name, new_parts)

    def _update_scale(self, finite: bool, losses: Sequence[Mapping[str, Tensor]]) -> bool:
        """Move fp16's loss scale, and say whether it was to blame for a skipped update."""
        scaler = self.accelerator.scaler
        if scaler is None:
            return False
        if finite:
            scaler.update()
            return False
        # No scale mends a loss that is not finite, and lowering it would flush gradients to zero.
        all_losses = (loss for batch_losses in losses for loss in batch_losses.values())
        (has_bad_loss,) = on_any(not all(loss.isfinite() for loss in all_losses))
        scaler.update(scaler.get_scale() if has_bad_loss else None)
        return not has_bad_loss and scaler.get_scale() >= 1

    def _clip(self, name: str, step: int) -> Tensor:
        """Clip one network's gradients, and return their norm before that."""
        settings = self.settings[name]
        network = self.networks[name]
        parameters = network.parameters()
        gradients = {tensor: tensor.grad for tensor in parameters if tensor.grad is not None}
        if not gradients and step == settings.start_step and trained_parameters(network):
            raise UserError(
                f"The network '{name}' has no gradient at its first step, {step}. Give it a loss, "
                "and call accelerator.backward before optimizers.step; or set its start_step."
            )
        if not gradients:
            return torch.zeros((), device=self.accelerator.device)
        is_scaled = self.accelerator.scaler is not None
        if is_scaled:
            # Accelerate's own clipping would unscale every optimiser, each time it is called.
            self.accelerator.unscale_gradients(self._optimizers[name])
        if settings.max_grad_norm is None:
            return nn.utils.get_total_norm(gradients.values())
        clip = nn.utils.clip_grad_norm_ if is_scaled else self.accelerator.clip_grad_norm_
        norm: Tensor = clip(list(gradients), settings.max_grad_norm)
        return norm
