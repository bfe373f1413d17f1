"""The loaders that serve a corpus in batches, whatever a script takes from each clip."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from data.batching import BatchPlan, cut
from data.clips import Clip
from data.corpus import Recordings
from utils.cores import end_workers_at_exit, outlast_signals, usable_cores
from utils.settings import RunSettings

Examples = TypeVar("Examples", bound=Dataset[Any])
Batch = TypeVar("Batch")


class Loaders(Generic[Examples, Batch]):
    """A corpus's prepared loaders: `train` never ends, and `val` gives each clip to one process.

    With `segment_seconds`, the dataset is indexed by visits (see `BatchPlan`), and gives that much
    of a clip at each. Some clips get more than one in an epoch, so that every batch is full however
    small the corpus. Validation pays `val_visits` to each clip. `by_speaker` fills each training
    batch from one speaker.
    """

    def __init__(
        self,
        corpus: Recordings,
        accelerator: Accelerator,
        dataset: Callable[[Sequence[Clip]], Examples],
        collate: Callable[[Any], Batch],
        segment_seconds: float | None = None,
        val_visits: int = 1,
        by_speaker: bool = False,
    ) -> None:
        config = corpus.config
        per_step = accelerator.num_processes * accelerator.gradient_accumulation_steps
        lengths, size = [clip.seconds for clip in corpus.train], config.batch_size
        if segment_seconds:
            size = size or max(1, int((config.batch_seconds or 0) / segment_seconds))
            lengths = [segment_seconds] * (len(lengths) + -len(lengths) % (size * per_step))
        self.plan = BatchPlan(
            lengths,
            batch_size=size,
            batch_seconds=config.batch_seconds,
            group_by_length=config.dataset_params.group_by_length,
            batches_per_step=per_step,
            seed=config.seed,
            counts_visits=segment_seconds is not None,
            speakers=[clip.row.speaker for clip in corpus.train] if by_speaker else None,
        )
        seconds = np.array([segment_seconds or clip.seconds for clip in corpus.val] * val_visits)
        by_length = np.argsort(seconds, kind="stable")
        val_batches = (
            cut(by_length, seconds, config.batch_size, config.batch_seconds) if corpus.val else []
        )
        self.val_set = dataset(corpus.val)
        self.train: Iterable[Batch] = training_loader(
            config, accelerator, dataset(corpus.train), self.plan, collate
        )
        self.val: Iterable[Batch] = validation_loader(
            accelerator, self.val_set, val_batches, collate
        )


def training_loader(
    config: RunSettings,
    accelerator: Accelerator,
    examples: Dataset[Any],
    plan: BatchPlan,
    collate: Callable[[Any], Batch],
) -> Iterable[Batch]:
    workers = config.dataset_params.loader_workers
    if workers is None:  # on a CPU, workers would only take cores from the step
        workers = 0 if accelerator.device.type == "cpu" else min(4, usable_cores())
    if workers:
        end_workers_at_exit()
    loader = DataLoader(
        examples,
        batch_sampler=plan,
        collate_fn=collate,
        num_workers=workers,
        worker_init_fn=outlast_signals,
        pin_memory=accelerator.device.type == "cuda",
        # Without a generator of its own, a loader draws from the model's random stream.
        generator=torch.Generator(),
    )
    prepared: Iterable[Batch] = accelerator.prepare(loader)
    return prepared


def validation_loader(
    accelerator: Accelerator,
    examples: Dataset[Any],
    batches: list[list[int]],
    collate: Callable[[Any], Batch],
) -> Iterable[Batch]:
    prepared: Iterable[Batch] = accelerator.prepare(
        DataLoader(examples, batch_sampler=batches, collate_fn=collate, generator=torch.Generator())
    )
    return prepared


def padded(tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Tensors stacked with zeros after their last axis, and that axis's lengths."""
    lengths = [tensor.shape[-1] for tensor in tensors]
    padded = [F.pad(tensor, (0, max(lengths) - tensor.shape[-1])) for tensor in tensors]
    return torch.stack(padded), torch.tensor(lengths)
