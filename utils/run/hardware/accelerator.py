"""Starts Accelerate, and tunes the process for the device that it chose."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from accelerate import Accelerator
from accelerate.utils import (
    DataLoaderConfiguration,
    DistributedDataParallelKwargs,
    DynamoBackend,
    set_seed,
)
from torch import nn

from utils.console import logger
from utils.cores import cores_per_process
from utils.errors import UserError, counted
from utils.extras import require
from utils.run.hardware.compiling import compiles, set_up_compiler
from utils.run.hardware.cpu_tuning import tune_cpu
from utils.run.hardware.network_interface import choose_gloo_interface
from utils.run.hardware.randomness import separate_random_stream
from utils.run.hardware.sharding.launch import is_sharded, requested_sharding, set_up_sharding
from utils.run.settings import OptimizerSettings, RunSettings


def start_accelerator(config: RunSettings) -> Accelerator:
    """Build the `Accelerator` that the launch asks for, and seed this process."""
    sharding = requested_sharding(config.can_shard)
    freezes = any(isinstance(value, OptimizerSettings) and value.freezes for _, value in config)
    require("trackers", *config.trackers)  # Accelerate would leave a missing one out in silence
    choose_gloo_interface()
    accelerator = Accelerator(
        log_with=config.trackers or None,
        project_dir=config.log_dir or "runs",
        # Otherwise the processes would wait for a frozen part's gradients.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=freezes)],
        gradient_accumulation_steps=config.gradient_accumulation_steps,
        # Training batches are planned to divide evenly, and validation must not repeat a clip.
        dataloader_config=DataLoaderConfiguration(even_batches=False, non_blocking=True),
    )
    launched = int(os.environ.get("WORLD_SIZE", accelerator.num_processes))
    if launched != accelerator.num_processes:
        raise UserError(
            f"{launched} processes were launched, but each would train a copy of its own. "
            "Without GPUs, put ACCELERATE_USE_CPU=true before the command."
        )
    if accelerator.gradient_accumulation_steps != config.gradient_accumulation_steps:
        raise UserError(
            "The launch sets gradient_accumulation_steps otherwise than the recipe. "
            "Remove it from Accelerate's config, flags and environment."
        )
    # DDP compares strides even along axes of size 1, where they mean nothing.
    warnings.filterwarnings("ignore", r"(?s)Grad strides do not match.*sizes\(\) = \[[^]]*\b1\b")
    if sharding:
        set_up_sharding(sharding, accelerator, config)
    if compiles(accelerator) and not config.can_compile:
        logger.warning("This model has nothing to gain from torch.compile, and runs without.")
        accelerator.state.dynamo_plugin.backend = DynamoBackend.NO
    set_up_compiler(accelerator)
    if accelerator.mixed_precision != "no" and precision_of(accelerator) == "float32":
        logger.warning(
            f"Accelerate has no {accelerator.mixed_precision} on {accelerator.device.type}, "
            "so this run is in float32. bf16 works on a CPU."
        )
    _use_every_core()  # beside a GPU too, for the work that stays on the host
    if accelerator.device.type == "cpu":
        tune_cpu(config.cpu_kernels)
    if accelerator.device.type == "cuda":
        _tune_for_cuda(accelerator, fixed_shapes=config.dataset_params.fixed_shapes is not False)
    set_seed(config.seed, device_specific=True)
    return accelerator


def precision_of(accelerator: Accelerator) -> str:
    """The precision that is in effect, which may not be the one that the launch asked for."""
    asked: str = accelerator.mixed_precision
    takes_effect = accelerator.native_amp or is_sharded(accelerator)
    return asked if asked != "no" and takes_effect else "float32"


def describe_hardware(accelerator: Accelerator) -> str:
    device = accelerator.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    if device.type == "cpu":
        name += f" ({counted(torch.get_num_threads(), 'thread')})"
    count = accelerator.num_processes
    processes = "1 process" if count == 1 else f"{count} processes"
    if is_sharded(accelerator):
        processes += f" under {accelerator.distributed_type.value}"
    compiled = ", compiled (the first steps take minutes)" if compiles(accelerator) else ""
    return f"Device: {name}, {processes}, precision {precision_of(accelerator)}{compiled}"


def suggest_bf16(accelerator: Accelerator) -> None:
    """Say what bf16 would gain, on a CPU that has instructions for it and is not using them."""
    if accelerator.device.type != "cpu" or precision_of(accelerator) != "float32":
        return
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        logger.info(
            "This CPU has bf16, in which vits.yml trained 1.6 times as fast on an AMD Zen 5; small "
            "networks gain less. To use it: accelerate launch --mixed_precision bf16 ..."
        )


@contextmanager
def evaluating(*networks: nn.Module, seed: int) -> Iterator[None]:
    """No dropout, no gradients, and the same noise every time, drawn apart from training's."""
    device = next(networks[0].parameters()).device
    # Each module gets its own mode back, since a script may keep a frozen part in eval mode.
    modes = {module: module.training for network in networks for module in network.modules()}
    with separate_random_stream(device, seed), torch.no_grad():
        for network in networks:
            network.eval()
        was_timing_kernels = torch.backends.cudnn.benchmark
        torch.backends.cudnn.benchmark = False  # here, every batch has a shape of its own
        try:
            yield
        finally:
            torch.backends.cudnn.benchmark = was_timing_kernels
            for module, was_training in modes.items():
                module.training = was_training


def _tune_for_cuda(accelerator: Accelerator, fixed_shapes: bool) -> None:
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if accelerator.mixed_precision == "bf16" and not has_bf16:
        raise UserError(
            f"{torch.cuda.get_device_name(accelerator.device)} only emulates bf16, which is slower "
            "than float32. Launch with --mixed_precision fp16."
        )
    torch.backends.cuda.matmul.allow_tf32 = True  # convolutions have TF32 by default
    # cuDNN times its kernels for each new shape, which pays only if the shapes come again.
    torch.backends.cudnn.benchmark = fixed_shapes
    # cuDNN's attention would plan anew for each length of a row.
    torch.backends.cuda.enable_cudnn_sdp(False)


def _use_every_core() -> None:
    """Undo the launcher's default of one thread, unless the user asked for that."""
    if os.environ.get("OMP_NUM_THREADS") != "1":
        return
    if "VOXLOOP_EVERY_CORE" in os.environ or _parent_chose_the_threads():
        torch.set_num_threads(cores_per_process())


def _parent_chose_the_threads() -> bool:
    """Whether `accelerate launch` started this process, and was told no number of threads."""
    launcher = psutil.Process().parent()
    try:
        if launcher is None or "OMP_NUM_THREADS" in launcher.environ():
            return False
    except psutil.AccessDenied:  # another user's process, such as init, is no launcher of ours
        return False
    words = [word.replace("-", "_") for word in launcher.cmdline()]
    is_accelerate = any(word.endswith("launch") for word in words)
    return is_accelerate and not any(word.startswith("__num_cpu_threads") for word in words)
