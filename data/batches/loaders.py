"""The loaders that serve a corpus in batches, whatever a script takes from each clip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from data.batches.plan import BatchPlan, cut
from data.batches.shapes import fixed_size, wants_fixed_shapes
from data.batches.workers import (
    CompletedLoader,
    WholeBatches,
    already_collated,
    outlast_signals,
    worker_count,
)
from data.clips import Clip
from data.corpus import Recordings
from utils.console import logger
from utils.cores import end_workers_at_exit
from utils.errors import UserError
from utils.run.hardware.memory import check_room, largest_fitting, step_bytes, usable_bytes
from utils.run.hardware.processes import from_all
from utils.run.optimizers import Optimizers
from utils.run.settings import RunSettings

Examples = TypeVar("Examples", bound=Dataset[Any])
Batch = TypeVar("Batch")

_FEWEST_STEPS = 8  # in an epoch; `batch_seconds: auto` grows no further, whatever would fit


class _Served(NamedTuple, Generic[Batch]):
    plan: BatchPlan
    train: Iterable[Batch]
    val: Iterable[Batch]


class PlannedLoaders(ABC, Generic[Examples, Batch]):
    """Prepared loaders: `train` never ends, and `val` gives each example to one process.

    With `fixed_shapes`, `collate` gets `fixed=True` for the batches of training.
    """

    def __init__(
        self,
        config: RunSettings,
        accelerator: Accelerator,
        train_set: Examples,
        val_set: Examples,
        collate: Callable[..., Batch],
        fixed_shapes: bool = False,
    ) -> None:
        self.train_set = train_set
        self.val_set = val_set
        self._config = config
        self._accelerator = accelerator
        self._fixed_shapes = fixed_shapes
        self._collate = collate
        self._collate_training = partial(collate, fixed=True) if fixed_shapes else collate
        self._per_step = accelerator.num_processes * accelerator.gradient_accumulation_steps
        self._served: _Served[Batch] | None = None
        if config.batch_size or config.batch_seconds != "auto":
            self._serve(1.0 if config.batch_seconds == "auto" else config.batch_seconds or 0)

    @property
    def plan(self) -> BatchPlan:
        return self._fitted().plan

    @property
    def train(self) -> Iterable[Batch]:
        return self._fitted().train

    @property
    def val(self) -> Iterable[Batch]:
        return self._fitted().val

    @abstractmethod
    def _batches(self, batch_seconds: float) -> tuple[BatchPlan, list[list[int]]]:
        """The training plan and the validation batches. `batch_size` wins, if it is set."""

    def fit_memory(
        self, optimizers: Optimizers, losses_of: Callable[[Batch], Mapping[str, Tensor]]
    ) -> None:
        """Settle `batch_seconds: auto`, by trying ever larger batches on the bare networks.

        With a given size, try the largest batch if parts that start later need more memory.
        Call on every process.
        """
        config = self._config
        device = self._accelerator.device
        can_measure = device.type in ("cpu", "cuda")

        @cache
        def bytes_for(*indices: int) -> float:
            batch = self._collate_training([self.train_set[index] for index in indices])
            return step_bytes(optimizers, lambda: losses_of(send_to_device(batch, device)))

        def cost(seconds: int) -> float | None:
            plan = self._batches(seconds)[0]
            is_enough = seconds > 1 and plan.steps_in(0) < _FEWEST_STEPS
            return None if is_enough else bytes_for(*plan.batches(0)[0])  # the largest

        if config.batch_seconds == "auto" and config.batch_size:
            logger.warning("batch_seconds: auto has no effect unless batch_size is null.")
        if config.batch_seconds != "auto" or config.batch_size:
            if can_measure and optimizers.starts_late:
                check_room(bytes_for(*self.plan.batches(0)[0]), device)
            return
        if not can_measure:
            raise UserError(f"batch_seconds: auto cannot measure {device.type}. Set a number.")
        seconds = min(from_all(largest_fitting(cost, usable_bytes(device))))
        logger.info(f"batch_seconds: auto chose {seconds}")
        self._serve(seconds)

    def _fitted(self) -> _Served[Batch]:
        if self._served is None:
            raise UserError(
                "batch_seconds is auto, and the batches have no size until the networks have been "
                "measured. Use the loaders only inside `with bookkeeping(...)`."
            )
        return self._served

    def _serve(self, batch_seconds: float) -> None:
        plan, val_batches = self._batches(batch_seconds)
        device = self._accelerator.device
        batches = WholeBatches(self.train_set, self._collate_training)

        def largest_batch() -> Batch:
            return batches.load(plan.batches(0)[0])

        workers = worker_count(self._config.dataset_params.loader_workers, device, largest_batch)
        if workers:
            end_workers_at_exit()
        # Without a generator of its own, a loader draws from the model's random stream.
        train = DataLoader(
            batches,
            batch_sampler=plan,
            collate_fn=already_collated,
            num_workers=workers,
            worker_init_fn=outlast_signals,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),
        )
        val = DataLoader(
            self.val_set,
            batch_sampler=val_batches,
            collate_fn=self._collate,
            generator=torch.Generator(),
        )
        train, val = self._accelerator.prepare(train, val)
        self._served = _Served(plan, CompletedLoader(train, batches, device), val)


class Loaders(PlannedLoaders[Examples, Batch]):
    """The training and validation loaders of a corpus.

    With `segment_seconds`, the dataset gives that much of a clip for each visit: an index that
    encodes both the clip and the epoch (see `BatchPlan`). Some clips get several visits in an
    epoch, so that every batch is full however small the corpus. Validation visits each clip
    `val_visits` times. `counts_visits` indexes a dataset of whole clips by visits too, and
    `by_speaker` fills each training batch from one speaker.
    """

    def __init__(
        self,
        corpus: Recordings,
        accelerator: Accelerator,
        dataset: Callable[[Sequence[Clip]], Examples],
        collate: Callable[..., Batch],
        segment_seconds: float | None = None,
        val_visits: int = 1,
        by_speaker: bool = False,
        counts_visits: bool = False,
    ) -> None:
        self._counts_visits = counts_visits or segment_seconds is not None
        self._corpus = corpus
        self._segment_seconds = segment_seconds
        self._val_visits = val_visits
        self._speakers = [clip.row.speaker for clip in corpus.train] if by_speaker else None
        sets = dataset(corpus.train), dataset(corpus.val)
        fixed_shapes = not segment_seconds and wants_fixed_shapes(corpus.config, accelerator)
        super().__init__(corpus.config, accelerator, *sets, collate, fixed_shapes)

    def _batches(self, batch_seconds: float) -> tuple[BatchPlan, list[list[int]]]:
        corpus = self._corpus
        config = self._config
        segment = self._segment_seconds
        size = config.batch_size
        lengths = [clip.seconds for clip in corpus.train]
        if self._fixed_shapes:  # so that `batch_seconds` gives each size its one number of clips
            rate = config.audio.frame_rate
            lengths = [fixed_size(int(seconds * rate)) / rate for seconds in lengths]
        if segment:
            size = size or max(1, int(batch_seconds / segment))
            lengths = [segment] * (len(lengths) + -len(lengths) % (size * self._per_step))
        plan = BatchPlan(
            lengths,
            batch_size=size,
            batch_seconds=float(batch_seconds),
            group_by_length=config.dataset_params.group_by_length,
            batches_per_step=self._per_step,
            seed=config.seed,
            counts_visits=self._counts_visits,
            speakers=self._speakers,
        )
        seconds = np.array([segment or clip.seconds for clip in corpus.val] * self._val_visits)
        by_length = np.argsort(seconds, kind="stable")
        return plan, cut(by_length, seconds, config.batch_size, batch_seconds) if corpus.val else []
