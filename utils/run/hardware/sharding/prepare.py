"""Prepares a script's one network in the way that the launch asks for."""

from accelerate import Accelerator, DistributedType
from torch import nn

from utils.errors import UserError
from utils.run.hardware.sharding.launch import is_sharded
from utils.run.optimizers import Optimizers
from utils.run.settings import OptimizerSettings


def prepare_with_optimizer(
    accelerator: Accelerator, name: str, bare: nn.Module, settings: OptimizerSettings
) -> tuple[nn.Module, Optimizers]:
    """FSDP and DeepSpeed need both at once. Use `bare` only within `Optimizers.whole`."""
    if not is_sharded(accelerator):
        model = accelerator.prepare(bare)
        optimizers = Optimizers(accelerator)
        optimizers.add(name, model, settings)
        return model, optimizers
    if settings.starts_late:
        raise UserError(
            "optimizer_params: under FSDP and DeepSpeed, nothing can have a start_step. Set it to "
            "0, or train the first stage with `freeze`, and continue without that."
        )
    if accelerator.distributed_type == DistributedType.FSDP:  # either is slow to import
        from utils.run.hardware.sharding.fsdp import FsdpOptimizers

        optimizers = FsdpOptimizers(accelerator, name, bare, settings)
    else:
        from utils.run.hardware.sharding.zero import ZeroOptimizers

        optimizers = ZeroOptimizers(accelerator, name, bare, settings)
    return optimizers.prepared[name], optimizers
