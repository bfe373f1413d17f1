"""Clips, steps and schedules a script's optimisers: all of them, or none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from utils.processes import on_any
from utils.settings import OptimizerSettings


class Update(NamedTuple):
    applied: bool  # false when a gradient was not finite
    rescaling: bool  # whether that was only because fp16's loss scale was too high
    figures: dict[str, Tensor | float]


def learning_rate(settings: OptimizerSettings, step: int, epoch: int) -> float:
    """The rate after `step` updates and `epoch` epochs. It has no state to save."""
    warmup = min(1.0, (step + 1) / max(1, settings.warmup_steps))
    return settings.lr * warmup * settings.epoch_decay**epoch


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
            name: accelerator.prepare(
                torch.optim.AdamW(
                    self.networks[name].parameters(),
                    betas=settings.betas,
                    eps=settings.eps,
                    weight_decay=settings.weight_decay,
                    fused=accelerator.device.type in ("cpu", "cuda"),
                )
            )
            for name, settings in self._settings.items()
        }

    def step(self, losses: Sequence[Mapping[str, Tensor]], step: int, epoch: int) -> Update:
        """Apply the gradients of `losses`, one mapping per batch, if all are finite; clear them.

        Every process holds the same gradients by now, so all decide alike.
        """
        norms = {name: self._clip(name) for name in self.networks}
        finite = bool(torch.stack(list(norms.values())).isfinite().all())  # the one read-back
        figures: dict[str, Tensor | float] = {}
        for name, optimizer in self._optimizers.items():
            rate = learning_rate(self._settings[name], step, epoch)
            for group in optimizer.param_groups:
                group["lr"] = rate
            figures |= {f"lr_{name}": rate, f"grad_norm_{name}": norms[name]}
            if finite:
                # Under fp16, a prepared optimiser would move the scale that the next one shares.
                (optimizer if self.accelerator.scaler is None else optimizer.optimizer).step()
            optimizer.zero_grad()
        return Update(finite, self._update_scale(finite, losses), figures)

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
            keys = (f"{name}/{key}" for key, _ in self.networks[name].named_parameters())
            by_index = {index: moments[key] for index, key in enumerate(keys) if key in moments}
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
        limit, parameters = self._settings[name].max_grad_norm, self.networks[name].parameters()
        scaled = self.accelerator.scaler is not None
        if scaled:
            # Accelerate's own clipping would unscale every optimiser, each time it is called.
            self.accelerator.unscale_gradients(self._optimizers[name])
        if limit is None:
            return nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        clip = nn.utils.clip_grad_norm_ if scaled else self.accelerator.clip_grad_norm_
        norm: Tensor = clip(parameters, limit)
        return norm
