"""How many worker processes load a run's training batches."""

import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from accelerate.utils import recursively_apply

from utils.console import logger
from utils.cores import cores_per_process, local_processes

_SHARED_MEMORY = Path("/dev/shm")  # on Linux, workers hand their batches over through it
_BATCHES_PER_WORKER = 2  # a DataLoader's `prefetch_factor`
_MOST_WORKERS = 8


def worker_count(
    requested: int | None, device: torch.device, largest_batch: Callable[[], object]
) -> int:
    """The `requested` number, or one that suits the device, reduced to fit shared memory.

    A worker that finds shared memory full drops its batch, and training waits for it for ever.
    """
    if requested is None:  # on a CPU, workers would only take cores from the step
        requested = 0 if device.type == "cpu" else min(_MOST_WORKERS, cores_per_process())
    if not requested or not _SHARED_MEMORY.is_dir():
        return requested
    free_bytes = shutil.disk_usage(_SHARED_MEMORY).free
    bytes_per_process = free_bytes // local_processes()
    batch_bytes = _tensor_bytes(largest_batch())
    # Two more batches are in use: the step's, and the one that Accelerate reads ahead.
    fitting = max(0, (bytes_per_process // batch_bytes - 2) // _BATCHES_PER_WORKER)
    if fitting < requested:
        logger.warning(
            f"{_SHARED_MEMORY} has {free_bytes / 1e6:.0f} MB free and a batch takes "
            f"{batch_bytes / 1e6:.0f} MB, so {fitting} workers load batches in place of "
            f"{requested}. In Docker, --shm-size=8g makes room for all."
        )
    return min(requested, fitting)


def _tensor_bytes(batch: object) -> int:
    sizes: list[int] = []
    recursively_apply(lambda tensor: sizes.append(tensor.nbytes), batch)
    return sum(sizes)
