"""DeepSpeed's ZeRO, which keeps weights and moments in flat float32 partitions."""

from collections.abc import Mapping
from typing import Any

import deepspeed
import torch
from accelerate import Accelerator
from accelerate.utils import DeepSpeedEngineWrapper
from deepspeed import utils as partitions
from torch import Tensor, nn

from utils.run.hardware.sharding.optimizers import ShardedOptimizers
from utils.run.settings import OptimizerSettings

_MOMENTS = "exp_avg", "exp_avg_sq"


class _BackwardAlone(DeepSpeedEngineWrapper):
    """Accelerate's wrapper also steps, before the script has set the step's learning rate."""

    def backward(self, loss: Tensor, sync_gradients: bool = True, **options: Any) -> None:
        self.engine.set_gradient_accumulation_boundary(sync_gradients)
        self.engine.backward(loss, **options)


class ZeroOptimizers(ShardedOptimizers):
    def __init__(
        self, accelerator: Accelerator, name: str, whole: nn.Module, settings: OptimizerSettings
    ) -> None:
        limit = settings.max_grad_norm or 0.0
        accelerator.deepspeed_plugin.deepspeed_config["gradient_clipping"] = limit
        super().__init__(accelerator, name, whole, settings)
        accelerator.deepspeed_engine_wrapped = _BackwardAlone(self.model)

    def _clip_and_step(self) -> Tensor:
        self.model.step()  # which passes over gradients that are not finite
        return torch.as_tensor(self.model.get_global_grad_norm(), dtype=torch.float32)

    def _weight_of(self, shard: Tensor) -> Tensor:
        weight: Tensor = partitions.safe_get_full_fp32_param(shard)
        return weight

    def _set_weight(self, shard: Tensor, weight: Tensor) -> None:
        with deepspeed.zero.GatheredParameters(shard, modifier_rank=0):
            shard.copy_(weight)
        if shard.requires_grad:  # the others have no float32 copy
            partitions.safe_set_full_fp32_param(shard, weight)

    def _moments_of(self, shard: Tensor) -> dict[str, Tensor]:
        states = [state for state in self.model.optimizer.optimizer.state.values() if state]
        if not states:
            return {}
        moments = {name: partitions.safe_get_full_optimizer_state(shard, name) for name in _MOMENTS}
        return {"step": torch.as_tensor(states[0]["step"], dtype=torch.float32), **moments}

    def _set_moments(self, shard: Tensor, moments: Mapping[str, Tensor]) -> None:
        zero = self.model.optimizer
        device = self.accelerator.device
        if not any(zero.optimizer.state.values()):  # only a step would create what is to be set
            is_stage_3 = self.model.zero_optimization_partition_weights()
            if is_stage_3:
                flats = zero.fp32_partitioned_groups_flat
            else:
                flats = zero.single_partition_of_fp32_groups
            for flat in flats:
                zero.optimizer.state[flat] = {name: torch.zeros_like(flat) for name in _MOMENTS}
                zero.optimizer.state[flat]["step"] = moments["step"].to(device, copy=True)
            if not is_stage_3:
                zero._lazy_init_hp_params_optimizer_state()
        for name in _MOMENTS:
            partitions.safe_set_full_optimizer_state(shard, moments[name].to(device), name)
