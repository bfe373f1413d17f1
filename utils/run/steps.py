"""Yields each step's batches, and owns the run's position and its reasons to stop."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Generic, Protocol, TypeVar

import psutil

from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.run.hardware.processes import from_all, on_any
from utils.run.optimizers import Update
from utils.run.settings import RunSettings


class Clips(Protocol):
    """What the bookkeeping reads from any batch. All of it lives on the host."""

    @property
    def ids(self) -> Sequence[str]: ...
    @property
    def seconds(self) -> float: ...
    @property
    def padded_seconds(self) -> float: ...


class Plan(Protocol):
    """An endless batch sampler that can start anywhere."""

    def steps_in(self, epoch: int) -> int: ...
    def start_at(self, epoch: int, step: int) -> None: ...
    def digest(self) -> str: ...


Batch = TypeVar("Batch", bound=Clips)

# Of `max_minutes`, for what this process cannot time: the launcher's start, and its own exit.
_UNTIMED_SHARE = 0.005
_CHECKED_STEPS = 3  # at the start of a launch, before each of which the script is checked
# Between saves. A kill, a power cut or a full disk costs this much, however slow the steps are.
_UNSAVED_SECONDS = 180.0
_TRAINING_PER_SAVE = 10  # yet a very large model trains this many times as long as it saves

# Ctrl-C, a scheduler's warning, and a closed terminal, which Windows does not signal.
_STOP_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
STOP_SIGNALS = [number for number in signal.Signals if number.name in _STOP_NAMES]


@dataclass
class Position:
    step: int = 0  # updates applied
    epoch: int = 0  # epochs completed
    in_epoch: int = 0  # steps taken from this epoch's plan, skipped ones included
    skipped: int = 0


def relative_sizes(sizes: Sequence[int]) -> list[float]:
    """Each of a step's batch sizes over their mean on all processes. Call on every process."""
    mean = fmean(size for process_sizes in from_all(sizes) for size in process_sizes)
    return [size / mean for size in sizes]


class Steps(Generic[Batch]):
    """Iterate for the batches of one update, then `count` that update."""

    def __init__(
        self, config: RunSettings, loader: Iterable[Batch], plan: Plan, accumulation: int
    ) -> None:
        self.config = config
        self.plan = plan
        self.position = Position()
        self.totals: dict[str, float] = {}  # what a script counts over the whole run
        self.stop_reason: str | None = None
        self.batches: list[Batch] = []
        self.step_seconds = 0.0
        self.wait_seconds = 0.0  # the part of `step_seconds` spent waiting for the loader
        self.interrupted = False  # by a signal to any process
        # Raises if the script would train the wrong thing. It runs early on, and after each save.
        self.check_script: Callable[[], None] = lambda: None
        # Runs between two steps, on every process, when the last save is a few minutes old.
        self.save_interim: Callable[[], None] = lambda: None
        self._interim_due = False
        self._interim_seconds = 0.0  # that the last interim save took
        self._saved_at = time.monotonic()
        self._loader = loader
        self._accumulation = accumulation
        self._launched = time.monotonic() - (time.time() - psutil.Process().create_time())
        self._began = 0.0
        self._longest_pause = 0.0  # between two steps, in which a script validates and saves
        self._awaits_count = False
        self._applied = False  # false if the last update was skipped
        self._signalled = False
        self._bad_steps: list[list[str]] = []

    @property
    def number(self) -> int:
        return self.position.step

    @property
    def epoch(self) -> int:
        return self.position.epoch

    @property
    def epoch_ended(self) -> bool:
        """Whether the step that was just counted was its epoch's last."""
        self.require_count("steps.epoch_ended")
        return self.position.in_epoch == 0 and not self.interrupted

    @property
    def validation_due(self) -> bool:
        # After a signal, the launcher leaves only seconds in which to save.
        every = self.config.validate_every
        return every is not None and self._due(every) and not self.interrupted

    @property
    def logging_due(self) -> bool:
        return self._due(self.config.log_every) or self.validation_due

    @property
    def saving_due(self) -> bool:
        return self._due(self.config.save_every)

    def __iter__(self) -> Iterator[list[Batch]]:
        self.stop_reason = self.stop_reason or self._limit_reached()
        if self.stop_reason:
            return
        self.plan.start_at(self.epoch, self.position.in_epoch)
        batches = iter(self._loader)
        first_step = self.number
        with self._catching_signals():
            while not self.stop_reason:
                if self.number < first_step + _CHECKED_STEPS or self.saving_due:
                    self.check_script()
                self._began = time.perf_counter()
                self.batches = list(islice(batches, self._accumulation))
                self.wait_seconds = time.perf_counter() - self._began
                self._awaits_count = True
                yield self.batches
                self.require_count("the end of the loop")
                self._save_if_overdue()
                pause = time.perf_counter() - self._began - self.step_seconds
                self._longest_pause = max(self._longest_pause, pause)

    def batch_loss_weights(self) -> list[float]:
        """For each of the step's batches, its number of clips over the mean on all processes.

        With these weights, the batches' mean losses add up to that of one large batch. Call on
        every process.
        """
        return relative_sizes([len(batch.ids) for batch in self.batches])

    def count(self, update: Update) -> None:
        """Move past the current batches, and decide whether this was the last step."""
        if not self._awaits_count:
            raise UserError("Call steps.count(update) only once for each step.")
        self._awaits_count = False
        position = self.position
        self._applied = update.applied
        self.step_seconds = time.perf_counter() - self._began
        if update.applied:
            position.step += 1
            self._bad_steps.clear()
        else:
            self._count_skip(update.rescaling)
        position.in_epoch += 1
        if position.in_epoch == self.plan.steps_in(position.epoch):
            position.epoch += 1
            position.in_epoch = 0
        # A validation that would leave no time for another one is the last.
        coming_pause = self._longest_pause if self.validation_due else 0.0
        is_late = self._seconds_to_deadline() <= coming_pause
        unsaved_limit = max(_UNSAVED_SECONDS, _TRAINING_PER_SAVE * self._interim_seconds)
        is_overdue = time.monotonic() - self._saved_at >= unsaved_limit
        self.interrupted, late, self._interim_due = on_any(self._signalled, is_late, is_overdue)
        self.stop_reason = self._limit_reached() or ("max_minutes" if late else None)
        if self.interrupted:
            self.stop_reason = "a signal"

    def require_count(self, what: str) -> None:
        """Refuse `what` while the step's number is still that of the step before."""
        if self._awaits_count:
            raise UserError(f"Call steps.count(update) after optimizers.step, and before {what}.")

    def stop(self, reason: str) -> None:
        """Make the current step the last. Call on every process."""
        self.stop_reason = self.stop_reason or reason

    def seconds_left(self, seconds_per_step: float) -> float:
        """The time until the first limit is reached; infinite without one."""
        config = self.config
        steps = [float("inf")]
        if config.max_steps:
            steps.append(config.max_steps - self.number)
        if config.epochs:
            per_epoch = self.plan.steps_in(self.epoch)
            steps.append((config.epochs - self.epoch) * per_epoch - self.position.in_epoch)
        return max(0.0, min(min(steps) * seconds_per_step, self._seconds_to_deadline()))

    def _due(self, every: int) -> bool:
        self.require_count("asking what is due")
        return bool(self.stop_reason) or (self._applied and self.number % every == 0)

    def _save_if_overdue(self) -> None:
        """`saving_due` never reads the clock, so whatever else a script does then is repeatable."""
        if self.saving_due:
            self._saved_at = time.monotonic()
        elif self._interim_due and self._applied:
            began = time.monotonic()
            self.save_interim()
            self._saved_at = time.monotonic()
            self._interim_seconds = self._saved_at - began

    def _limit_reached(self) -> str | None:
        if self.config.max_steps and self.number >= self.config.max_steps:
            return "max_steps"
        return "epochs" if self.config.epochs and self.epoch >= self.config.epochs else None

    def _seconds_to_deadline(self) -> float:
        """The last step is due early enough for the validation and the save that follow it."""
        limit = 60 * (self.config.max_minutes or float("inf")) * (1 - _UNTIMED_SHARE)
        return limit - self._longest_pause - (time.monotonic() - self._launched)

    def _count_skip(self, rescaling: bool) -> None:
        self.position.skipped += 1
        if rescaling:
            logger.debug(
                f"Skipped an update after step {self.number} to lower the fp16 loss scale."
            )
            return
        local_clips = [clip for batch in self.batches for clip in batch.ids]
        clips = [clip for process_clips in from_all(local_clips) for clip in process_clips]
        self._bad_steps.append(clips)
        logger.warning(
            f"Skipped an update after step {self.number}: its gradients were not finite "
            f"({self.position.skipped} skipped so far). Clips: {', '.join(clips)}"
        )
        if len(self._bad_steps) >= self.config.max_bad_steps:
            named = dict.fromkeys(clip for step in self._bad_steps for clip in step)
            raise UserError(
                f"Stopped after step {self.number}: {counted(len(self._bad_steps), 'update')} in a "
                f"row had gradients that were not finite. Clips: {some_of(named, 40)}.\n"
                "The last checkpoint is untouched. Check those clips, lower optimizer_params.lr, "
                "set its max_grad_norm, or switch from fp16 to bf16; then run the command again."
            )

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Let a signal end the run at a step's end, where it can be saved."""

        def note(number: int, _: object) -> None:
            if number == signal.SIGINT and number in received:
                raise KeyboardInterrupt  # a second Ctrl-C does not wait
            received.add(number)
            self._signalled = True

        received: set[int] = set()
        before = {
            number: signal.signal(number, note)
            for number in STOP_SIGNALS
            # Under nohup, the run outlives its terminal.
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
