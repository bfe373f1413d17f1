"""The worker processes that load a run's training batches: how many, and what they hand back."""

import shutil
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from accelerate.utils import recursively_apply, send_to_device
from torch.utils.data import Dataset, get_worker_info

from utils.console import logger
from utils.cores import cores_per_process, local_processes
from utils.errors import UserError
from utils.run.steps import STOP_SIGNALS

Batch = TypeVar("Batch")

_SHARED_MEMORY = Path("/dev/shm")  # on Linux, workers hand their batches over through it
_BATCHES_PER_WORKER = 2  # a DataLoader's `prefetch_factor`
_MOST_WORKERS = 8


@dataclass(frozen=True)
class _HandedBack:
    indices: Sequence[int]


@dataclass(frozen=True)
class WholeBatches(Dataset[Any], Generic[Batch]):
    """Gives a loader whole batches. A worker that meets a `UserError` hands its batch back.

    The training process can then rebuild a lost cache file, or raise the error without a traceback.
    """

    examples: Dataset[Any]
    collate: Callable[[list[Any]], Batch]

    def __getitems__(self, indices: Sequence[int]) -> Batch | _HandedBack:
        try:
            return self.load(indices)
        except UserError:
            if get_worker_info() is None:
                raise
            return _HandedBack(indices)

    def load(self, indices: Sequence[int]) -> Batch:
        return self.collate([self.examples[index] for index in indices])


@dataclass(frozen=True)
class CompletedLoader(Generic[Batch]):
    """Yields a loader's `WholeBatches`, and loads those itself that a worker hands back."""

    loader: Iterable[Batch | _HandedBack]
    batches: WholeBatches[Batch]
    device: torch.device

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            if isinstance(batch, _HandedBack):
                yield send_to_device(self.batches.load(batch.indices), self.device)
            else:
                yield batch


def already_collated(batch: Any) -> Any:
    """The `collate_fn` for `WholeBatches`. Unlike a lambda, it can be sent to a spawned worker."""
    return batch


def outlast_signals(_worker: int) -> None:
    """Signals reach a job's every process. Workers must keep serving while their parent saves."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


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
