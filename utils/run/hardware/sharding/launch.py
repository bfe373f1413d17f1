"""Sets a sharded launch up, and refuses one that would fail late or train amiss."""

import importlib.metadata
import shlex

from accelerate import Accelerator, DistributedType
from accelerate.utils import is_deepspeed_available, parse_flag_from_env
from packaging.requirements import Requirement

from utils.errors import UserError
from utils.run.settings import RunSettings

# zero.py uses private parts of both packages, which any other release may change.
_ZERO_REQUIREMENTS = "deepspeed>=0.20.3,<0.21", "accelerate>=1.16,<1.17"


def is_sharded(accelerator: Accelerator) -> bool:
    return accelerator.distributed_type in (DistributedType.FSDP, DistributedType.DEEPSPEED)


def requested_sharding(can_shard: bool) -> str | None:
    """FSDP or DeepSpeed, if the launcher asked for one. Call before there is an `Accelerator`."""
    names = ("FSDP", "DeepSpeed")
    requested = (name for name in names if parse_flag_from_env(f"ACCELERATE_USE_{name.upper()}"))
    name = next(requested, None)
    if name and not can_shard:
        raise UserError(
            f"This launch asks for {name}, which serves train_speechlm.py alone. "
            "For several GPUs, launch with --multi_gpu."
        )
    if name == "DeepSpeed":
        _require_known_versions()
    return name


def _require_known_versions() -> None:
    install = shlex.join(["pip", "install", *_ZERO_REQUIREMENTS])
    if not is_deepspeed_available():
        raise UserError(f"DeepSpeed is not installed. Add it with:\n  {install}")
    for requirement in map(Requirement, _ZERO_REQUIREMENTS):
        installed = importlib.metadata.version(requirement.name)
        if not requirement.specifier.contains(installed, prereleases=True):
            raise UserError(
                f"Checkpoints under DeepSpeed are not known to be whole with {requirement.name} "
                f"{installed}. Launch with FSDP, or run:\n  {install}"
            )


def set_up_sharding(name: str, accelerator: Accelerator, config: RunSettings) -> None:
    if not is_sharded(accelerator):
        raise UserError(
            f"This launch asks for {name}, which Accelerate passes over here "
            f"({accelerator.distributed_type.value}, on {accelerator.device.type}). "
            "Launch without it, or on GPUs."
        )
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise UserError(f"Under {name}, set mixed_precision to bf16 or no.")
    if config.batch_seconds == "auto" and not config.batch_size:
        raise UserError(f"batch_seconds: auto cannot measure a step under {name}. Set a number.")
    if accelerator.distributed_type == DistributedType.FSDP:
        plugin = accelerator.state.fsdp_plugin
        if plugin.fsdp_version != 2 or plugin.cpu_ram_efficient_loading:
            raise UserError("Set fsdp_version to 2, and fsdp_cpu_ram_efficient_loading to false.")
        return
    deepspeed_config = accelerator.deepspeed_plugin.deepspeed_config
    zero = deepspeed_config.get("zero_optimization", {})
    if zero.get("stage") not in (1, 2, 3) or accelerator.deepspeed_plugin.zero3_init_flag:
        raise UserError("Set DeepSpeed's zero_stage to 1, 2 or 3, and zero3_init_flag to false.")
    offloads = (zero.get(f"offload_{what}", {}).get("device") for what in ("optimizer", "param"))
    if deepspeed_config.keys() & {"optimizer", "scheduler"} or set(offloads) - {None, "none"}:
        raise UserError(
            "optimizer_params sets the optimiser and its schedule, and nothing is offloaded. "
            "Remove optimizer, scheduler and offloading from DeepSpeed's config."
        )
    deepspeed_config["gradient_accumulation_steps"] = config.gradient_accumulation_steps
    deepspeed_config["train_micro_batch_size_per_gpu"] = 1  # required, but only feeds reports
