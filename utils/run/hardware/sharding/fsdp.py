"""FSDP 2, whose parameters and moments are distributed tensors."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from utils.run.hardware.sharding.optimizers import ShardedOptimizers


class FsdpOptimizers(ShardedOptimizers):
    def _clip_and_step(self) -> Tensor:
        limit = self.settings[self._name].max_grad_norm or math.inf
        norm = _whole(self.accelerator.clip_grad_norm_(self.model.parameters(), limit))
        if norm.isfinite():
            self._optimizer.step()
        self._optimizer.zero_grad()
        return norm

    def _weight_of(self, shard: Tensor) -> Tensor:
        return _whole(shard)

    def _set_weight(self, shard: Tensor, weight: Tensor) -> None:
        shard.copy_(_divided(weight, shard))

    def _moments_of(self, shard: Tensor) -> dict[str, Tensor]:
        moments = self._optimizer.state.get(shard, {})
        return {name: _whole(moment) for name, moment in moments.items()}

    def _set_moments(self, shard: Tensor, moments: Mapping[str, Tensor]) -> None:
        self._optimizer.state[shard] = {
            name: _divided(moment, shard) if moment.ndim else moment.to(shard.device, copy=True)
            for name, moment in moments.items()
        }


def _whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _divided(tensor: Tensor, like: Any) -> Tensor:
    return distribute_tensor(tensor.clone(), like.device_mesh, like.placements, src_data_rank=None)
