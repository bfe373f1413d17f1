"""Starts Accelerate, and tunes the process for the device that it chose."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from accelerate import Accelerator
from accelerate.utils import DataLoaderConfiguration, DistributedDataParallelKwargs, set_seed
from torch import nn

from utils.console import logger
from utils.cores import usable_cores
from utils.errors import UserError, counted
from utils.extras import require
from utils.settings import OptimizerSettings, RunSettings

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def start_accelerator(config: RunSettings) -> Accelerator:
    freezes = any(isinstance(own, OptimizerSettings) and own.freezes for _, own in config)
    require("trackers", *config.trackers)  # Accelerate would leave a missing one out in silence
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
    if accelerator.mixed_precision != "no" and not accelerator.native_amp:
        logger.warning(
            f"Accelerate has no {accelerator.mixed_precision} on {accelerator.device.type}, "
            "so this run is in float32. bf16 works on a CPU."
        )
    if accelerator.device.type == "cpu":
        _use_every_core()
        keep_freed_memory()
    set_seed(config.seed, device_specific=True)
    return accelerator


def describe_hardware(accelerator: Accelerator) -> str:
    device = accelerator.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    if device.type == "cpu":
        name += f" ({counted(torch.get_num_threads(), 'thread')})"
    precision = accelerator.mixed_precision if accelerator.native_amp else "float32"
    processes = (
        "1 process" if accelerator.num_processes == 1 else f"{accelerator.num_processes} processes"
    )
    return f"Device: {name}, {processes}, precision {precision}"


@contextmanager
def evaluating(*networks: nn.Module, seed: int) -> Iterator[None]:
    """No dropout, no gradients, and the same noise every time, drawn apart from training's."""
    device = next(networks[0].parameters()).device
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type), torch.no_grad():
        torch.manual_seed(seed)
        for network in networks:
            network.eval()
        try:
            yield
        finally:
            for network in networks:
                network.train()


def _use_every_core() -> None:
    """Undo the launcher's default of one thread, unless the user asked for that."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or "ACCELERATE_MIXED_PRECISION" not in os.environ:
        return
    launcher = psutil.Process().parent()
    if launcher is None or "OMP_NUM_THREADS" in launcher.environ():
        return
    if not any(
        word.replace("-", "_").startswith("__num_cpu_threads") for word in launcher.cmdline()
    ):
        torch.set_num_threads(max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def keep_freed_memory() -> None:
    """Stop glibc from returning large tensors to the kernel, which zeroes them anew each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
