"""Trains one network whose gradients and optimiser state are divided among the processes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from utils.errors import UserError
from utils.run.hardware.compiling import begin_step
from utils.run.optimizers import Optimizers, Update, build_optimizer, set_rates
from utils.run.settings import OptimizerSettings


class ShardedOptimizers(Optimizers, ABC):
    """`model` trains, and the network that was handed in stays whole, on the host.

    That one validates, speaks and is saved, so a checkpoint is like any other run's. One process
    alone cannot gather the state, so a failed run is not rescued.
    """

    def __init__(
        self, accelerator: Accelerator, name: str, whole: nn.Module, settings: OptimizerSettings
    ) -> None:
        super().__init__(accelerator)
        if settings.method != "adamw":
            raise UserError(
                "Muon needs whole matrices, and FSDP and DeepSpeed divide them among the "
                "processes. Set optimizer_params.method to adamw."
            )
        self._name = name
        self._whole = whole.cpu()
        network = copy.deepcopy(whole)
        optimizer = build_optimizer(name, network, settings, accelerator.device)
        groups = optimizer.param_groups
        for group in groups:
            if group["start_step"]:  # frozen for good, since nothing starts late here
                for parameter in group["params"]:
                    parameter.requires_grad_(False)
        groups[:] = [group for group in groups if not group["start_step"]]
        self.model, self._optimizer = accelerator.prepare(network, optimizer)
        self.prepared[name] = self.model
        self.networks[name] = whole
        self.settings[name] = settings
        self._shards = {
            key.replace("_checkpoint_wrapped_module.", "").replace("_orig_mod.", ""): shard
            for key, shard in network.named_parameters()
        }
        self._trained = {key: shard for key, shard in self._shards.items() if shard.requires_grad}
        self._moments: dict[str, Tensor] = {}
        self._is_stale = False
        self._scatter_weights()

    def add(self, name: str, *_: object, **__: object) -> None:
        raise UserError(f"FSDP and DeepSpeed train only one network, so '{name}' cannot be added.")

    def step(self, losses: Sequence[Mapping[str, Tensor]], step: int, epoch: int) -> Update:
        rate = set_rates(self._optimizer, self.settings[self._name], step, epoch)
        norm = self._clip_and_step()
        self._moments = {}
        self._is_stale = True
        begin_step(self.accelerator)
        figures: dict[str, Tensor | float] = {f"lr_{self._name}": rate}
        return Update(bool(norm.isfinite()), False, figures | {f"grad_norm_{self._name}": norm})

    @contextmanager
    def whole(self) -> Iterator[None]:
        self._gather_weights()
        self._whole.to(self.accelerator.device)
        try:
            yield
        finally:
            self._whole.cpu()

    def gather(self) -> None:
        self._gather_weights()
        for key, shard in self._trained.items():
            for moment, value in self._moments_of(shard).items():
                if self.accelerator.is_main_process:
                    self._moments[f"{self._name}/{key}/{moment}"] = value.to("cpu", copy=True)

    def state(self) -> dict[str, Tensor]:
        return self._moments

    @torch.no_grad()
    def load_state(self, state: Mapping[str, Tensor], new_parts: tuple[str, ...] = ()) -> None:
        """This also takes over the weights that were loaded into the whole network."""
        self._scatter_weights()
        for key, shard in self._trained.items():
            prefix = f"{self._name}/{key}/"
            if f"{prefix}step" in state and not key.startswith(new_parts):
                moments = {name: state[prefix + name] for name in ("step", "exp_avg", "exp_avg_sq")}
                self._set_moments(shard, moments)

    @torch.no_grad()
    def _gather_weights(self) -> None:
        if self._is_stale:
            for key, shard in self._trained.items():
                self._whole.get_parameter(key).copy_(self._weight_of(shard))
        self._is_stale = False

    @torch.no_grad()
    def _scatter_weights(self) -> None:
        for key, shard in self._shards.items():
            self._set_weight(shard, self._whole.get_parameter(key).to(self.accelerator.device))

    # Every process calls these together, and they take and give whole float32 tensors.

    @abstractmethod
    def _clip_and_step(self) -> Tensor:
        """Apply the gradients if their norm is finite, clear them, and return that norm."""

    @abstractmethod
    def _weight_of(self, shard: Tensor) -> Tensor: ...

    @abstractmethod
    def _set_weight(self, shard: Tensor, weight: Tensor) -> None: ...

    @abstractmethod
    def _moments_of(self, shard: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _set_moments(self, shard: Tensor, moments: Mapping[str, Tensor]) -> None: ...
