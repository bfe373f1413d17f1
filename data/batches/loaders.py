"""The loaders that serve a corpus in batches, whatever a script takes from each clip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from data.batches.plan import BatchPlan, cut
from data.batches.shapes import fixed_size, wants_fixed_shapes
from data.batches.workers import worker_count
from data.clips import Clip
from data.corpus import Recordings
from utils.console import logger
from utils.cores import end_workers_at_exit, outlast_signals
from utils.errors import UserError
from utils.run.hardware.memory import check_room, largest_fitting, step_bytes, usable_bytes
from utils.run.hardware.processes import from_all
from utils.run.optimizers import Optimizers
from utils.run.settings import RunSettings

Examples = TypeVar("Examples", bound=Dataset[Any])
Batch = TypeVar("Batch")

_FEWEST_STEPS = 8  # in an epoch; `batch_seconds: auto` grows no further, whatever would fit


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
        self.train_set, self.val_set, self._fixed_shapes = train_set, val_set, fixed_shapes
        self._collate_training = partial(collate, fixed=True) if fixed_shapes else collate
        self._config, self._accelerator, self._collate = config, accelerator, collate
        self._per_step = accelerator.num_processes * accelerator.gradient_accumulation_steps
        self._serve(1.0 if config.batch_seconds == "auto" else config.batch_seconds or 0)

    @abstractmethod
    def _batches(self, batch_seconds: float) -> tuple[BatchPlan, list[list[int]]]:
        """Those of training, and of validation. `batch_size` wins, if it is set."""

    def fit_memory(
        self, optimizers: Optimizers, losses_of: Callable[[Batch], Mapping[str, Tensor]]
    ) -> None:
        """Settle `batch_seconds: auto`, by trying ever larger batches on the bare networks.

        With a given size, try the largest batch if the first step would not show all that it needs.
        Call on every process, before `train`, `val` and `plan` are used.
        """
        config, device = self._config, self._accelerator.device
        can_measure = device.type in ("cpu", "cuda")

        @cache
        def taken_by(*indices: int) -> float:
            batch = self._collate_training([self.train_set[index] for index in indices])
            return step_bytes(optimizers, lambda: losses_of(send_to_device(batch, device)))

        def cost(seconds: int) -> float | None:
            plan = self._batches(seconds)[0]
            is_enough = seconds > 1 and plan.steps_in(0) < _FEWEST_STEPS
            return None if is_enough else taken_by(*plan.batches(0)[0])  # the largest

        if config.batch_seconds == "auto" and config.batch_size:
            logger.warning("batch_seconds: auto has no effect unless batch_size is null.")
        if config.batch_seconds != "auto" or config.batch_size:
            if can_measure and optimizers.starts_late:
                check_room(taken_by(*self.plan.batches(0)[0]), device)
            return
        if not can_measure:
            raise UserError(f"batch_seconds: auto cannot measure {device.type}. Set a number.")
        seconds = min(from_all(largest_fitting(cost, usable_bytes(device))))
        logger.info(f"batch_seconds: auto chose {seconds}")
        self._serve(seconds)

    def _serve(self, batch_seconds: float) -> None:
        accelerator, collate = self._accelerator, self._collate_training
        self.plan, val_batches = self._batches(batch_seconds)
        self.train = training_loader(self._config, accelerator, self.train_set, self.plan, collate)
        self.val = validation_loader(accelerator, self.val_set, val_batches, self._collate)


class Loaders(PlannedLoaders[Examples, Batch]):
    """Those of a corpus.

    With `segment_seconds`, the dataset is indexed by visits (see `BatchPlan`), and gives that much
    of a clip at each. Some clips get more than one in an epoch, so that every batch is full however
    small the corpus. Validation pays `val_visits` to each clip. `by_speaker` fills each training
    batch from one speaker. `counts_visits` indexes a dataset of whole clips by visits too.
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
        self._corpus, self._segment_seconds, self._val_visits = corpus, segment_seconds, val_visits
        self._speakers = [clip.row.speaker for clip in corpus.train] if by_speaker else None
        sets = dataset(corpus.train), dataset(corpus.val)
        fixed_shapes = not segment_seconds and wants_fixed_shapes(corpus.config, accelerator)
        super().__init__(corpus.config, accelerator, *sets, collate, fixed_shapes)

    def _batches(self, batch_seconds: float) -> tuple[BatchPlan, list[list[int]]]:
        corpus, config, segment = self._corpus, self._config, self._segment_seconds
        lengths, size = [clip.seconds for clip in corpus.train], config.batch_size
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


def training_loader(
    config: RunSettings,
    accelerator: Accelerator,
    examples: Dataset[Any],
    plan: BatchPlan,
    collate: Callable[[Any], Batch],
) -> Iterable[Batch]:
    def largest_batch() -> Batch:
        return collate([examples[index] for index in plan.batches(0)[0]])

    workers = worker_count(config.dataset_params.loader_workers, accelerator.device, largest_batch)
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
