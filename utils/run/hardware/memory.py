"""How much memory a training step takes, and how much there is."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from utils.cores import local_processes
from utils.errors import UserError
from utils.run.hardware.randomness import random_state, set_random_state
from utils.run.optimizers import Optimizers, trained_parameters

LESS_MEMORY = (
    "Lower batch_size, or set it to null and batch_seconds to auto, and make up for that with "
    "gradient_accumulation_steps."
)
# The rest is for fragments, for batches of other shapes, and on a CPU for all that is no tensor.
_USABLE_SHARE = {"cuda": 0.8, "cpu": 0.5}
_COPIES_OF_WEIGHTS = 4  # Adam's two moments, accumulated gradients, and those being sent
_KINETO_SILENT = "6"


def largest_fitting(cost: Callable[[int], float | None], room: float) -> int:
    """The largest of 1, 2, 3, 4, 6, 8, 12, ... that costs at most `room`, and not `None`.

    A CPU's lack of memory kills the process, so a size is not tried if the last two foretell that.
    """
    size = 1
    used = cost(size) or 0.0
    if used > room:
        raise UserError(
            f"batch_seconds: auto finds no room for even one clip in {room / 1e9:.1f} GB. Lower "
            "dataset_params.max_seconds, take a smaller model, or launch with bf16."
        )
    slope = 0.0
    while True:
        larger = size + max(1, 2 ** (size.bit_length() - 2))
        needed = None if used + slope * (larger - size) > room else cost(larger)
        if needed is None or needed > room:
            return size
        slope = max(slope, (needed - used) / (larger - size))
        size = larger
        used = needed


def usable_bytes(device: torch.device) -> float:
    """What this process may spend on training, beside its weights."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return _USABLE_SHARE["cuda"] * (torch.cuda.mem_get_info(device)[0] + idle)
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container sees all of its host's memory
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return _USABLE_SHARE["cpu"] * total / local_processes()


def check_room(needed: float, device: torch.device) -> None:
    if needed > usable_bytes(device) / _USABLE_SHARE[device.type]:
        raise UserError(
            "The largest batch would not fit into memory once the late parts and discriminators "
            f"have started.\n{LESS_MEMORY}"
        )


def memory_in_use(device: torch.device) -> dict[str, float]:
    """In gigabytes: this process's resident memory, and the most that torch has held on its GPU."""
    used = {"memory_gigabytes": psutil.Process().memory_info().rss / 1e9}
    if device.type == "cuda":
        used["gpu_memory_gigabytes"] = torch.cuda.max_memory_reserved(device) / 1e9
    return used


def step_bytes(optimizers: Optimizers, losses: Callable[[], Mapping[str, Tensor]]) -> float:
    """The memory of a step on these losses, once every part has started. It leaves no trace."""
    with _on_trial(optimizers):
        weights = trained_parameters(*optimizers.networks.values())

        def step() -> None:
            total = torch.stack([loss.float() for loss in losses().values()]).sum()
            # A GAN keeps its graph for a second pass.
            # Unlike `backward`, `grad` starts no all-reduce.
            torch.autograd.grad(total, weights, retain_graph=True, allow_unused=True)

        try:
            peak = peak_bytes(step, optimizers.accelerator.device)
        except torch.OutOfMemoryError:
            return math.inf
    return peak + _COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in weights)


def peak_bytes(work: Callable[[], object], device: torch.device) -> int:
    """The most memory that the tensors made by `work` take at one time."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    # The profiler would print its start and its end, and an ERROR on a machine without a GPU.
    os.environ.setdefault("KINETO_LOG_LEVEL", _KINETO_SILENT)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    events = profiler.profiler.kineto_results.events()
    allocations = [event for event in events if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(allocations, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


@contextmanager
def _on_trial(optimizers: Optimizers) -> Iterator[None]:
    """Before the first step: thaw every part, and put back what a forward pass changes."""
    device = optimizers.accelerator.device
    networks = optimizers.networks.values()
    buffers = [(buffer, buffer.clone()) for network in networks for buffer in network.buffers()]
    random = random_state(device)
    optimizers.thaw(sys.maxsize)
    try:
        yield
    finally:
        optimizers.thaw(0)
        set_random_state(random, device)
        for buffer, before in buffers:
            buffer.copy_(before)
