"""What a run reports: the screen, metrics.jsonl, TensorBoard, trackers and samples/."""

import json
import math
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import soundfile
import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from utils.console import logger, shows_bars
from utils.errors import UserError, naming_disk_faults
from utils.files import written_aside
from utils.model_folder import model_of_run
from utils.outputs import safe_stem
from utils.run.folder import Run
from utils.run.hardware.accelerator import describe_hardware, suggest_bf16
from utils.run.hardware.memory import LESS_MEMORY, memory_in_use
from utils.run.hardware.processes import from_all
from utils.run.log_faults import forget_records_from, quiet_writer_thread
from utils.run.optimizers import Optimizers, Update
from utils.run.record.hyperparameters import final_scores, hyperparameters_of, write_hyperparameters
from utils.run.settings import RunSettings
from utils.run.steps import Steps
from utils.run.trackers import Trackers
from utils.run.user_files import METRICS
from utils.settings import DEMO


class Means:
    """Weighted means that stay on the device until they are read."""

    def __init__(self) -> None:
        self._sums: dict[str, Any] = defaultdict(float)
        self._weights: dict[str, float] = defaultdict(float)

    def add(self, values: Mapping[str, Tensor | float], weight: float = 1.0) -> None:
        for name, value in values.items():
            self._sums[name] += (value.detach() if isinstance(value, Tensor) else value) * weight
            self._weights[name] += weight

    def pop(self) -> dict[str, float]:
        """The means over all processes since the last call. Call on every process."""
        local = {name: (float(total), self._weights[name]) for name, total in self._sums.items()}
        self._sums.clear()
        self._weights.clear()
        shares: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for process_shares in from_all(local):
            for name, share in process_shares.items():
                shares[name].append(share)
        return {
            name: sum(total for total, _ in pairs) / sum(weight for _, weight in pairs)
            for name, pairs in shares.items()
        }


class TrainingLog:
    """Enter it once the position is restored. Only the main process writes."""

    def __init__(self, run: Run[RunSettings], steps: Steps[Any], optimizers: Optimizers) -> None:
        self.edits_script = ""  # the script that loading an edited model needs
        self._run = run
        self._steps = steps
        self._networks = optimizers.networks
        self._metrics = run.folder / METRICS
        self._means = Means()  # of all that goes into the next record
        self._validation_means = Means()
        self._epoch_means = Means()
        self._validation: dict[str, float] = {}
        self._loss_names: list[str] = []
        self._board: SummaryWriter | None = None
        self._bar: tqdm[Any] | None = None
        self._began = time.monotonic()
        self._steps_taken = 0  # in this launch
        self._summary = ""
        self._epoch_seconds = 0.0

    def __enter__(self) -> Self:
        sizes = (
            f"{name} {sum(parameter.numel() for parameter in network.parameters()) / 1e6:.1f}M"
            for name, network in self._networks.items()
        )
        logger.info(f"Parameters: {', '.join(sizes)}")
        logger.info(describe_hardware(self._run.accelerator))
        suggest_bf16(self._run.accelerator)
        logger.info(f"Run folder: {self._run.folder}")
        self._trackers = Trackers(self._run)
        with ExitStack() as stack:
            stack.enter_context(naming_disk_faults(self._run.folder))
            if self._run.accelerator.is_main_process:
                first_new_step = self._steps.number + 1 if self._run.checkpoint else 0
                forget_records_from(first_new_step, self._metrics)
                stack.enter_context(quiet_writer_thread())
                board = SummaryWriter(self._run.folder / "tensorboard", purge_step=first_new_step)
                self._board = stack.enter_context(board)
                self._write_hyperparameters()  # now too, since the run may be killed
            if shows_bars():
                layout = "{percentage:3.0f}%|{bar:10}| {desc}"
                bar = tqdm(total=1, bar_format=layout, file=sys.stdout, dynamic_ncols=True)
                self._bar = stack.enter_context(bar)
            self._opened = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._opened:
            if self._board and error is None:
                self._trackers.log(self._write_hyperparameters(), self._steps.number)
        if isinstance(error, torch.OutOfMemoryError):
            batches = self._steps.batches
            sizes = (f"{len(batch.ids)} clips, {batch.padded_seconds:.0f} s" for batch in batches)
            raise UserError(
                f"Out of memory after step {self._steps.number} "
                f"({'; '.join(sizes) or 'in validation'}): {str(error)[:300]}\n"
                f"{LESS_MEMORY} The last checkpoint stands."
            ) from None

    def add_step(self, losses: Sequence[Mapping[str, Tensor]], update: Update) -> None:
        """Note the step that was just counted, with the losses of each of its batches."""
        steps = self._steps
        steps.require_count("log.add_step")
        self._steps_taken += 1
        self._epoch_seconds += steps.step_seconds
        if update.applied:
            self._add_losses(losses)
            self._means.add({f"train/{name}": value for name, value in update.figures.items()})
        seconds = sum(batch.seconds for batch in steps.batches)
        used, padded = self._batch_sizes()
        speed = seconds * self._run.accelerator.num_processes / steps.step_seconds
        self._means.add({"perf/audio_seconds_per_second": speed}, steps.step_seconds)
        self._means.add({"perf/padding_share": 1 - used / padded}, padded)
        self._means.add({"perf/step_seconds": steps.step_seconds})
        self._means.add({"perf/data_wait_seconds": steps.wait_seconds})
        if self._steps_taken == 1 and update.applied:  # so that the bar has figures from the start
            self._summarise({name: float(loss) for name, loss in losses[0].items()}, speed)
        self._refresh_bar()

    def end_epoch(self) -> None:
        """Add the mean losses and the steps' time since the last call to the next record.

        Call on every process.
        """
        means = self._epoch_means.pop()
        seconds = self._epoch_seconds
        self._epoch_seconds = 0.0
        self._means.add({f"train/epoch_{name}": mean for name, mean in means.items()})
        self._means.add({"perf/epoch_seconds": seconds})
        logger.debug(f"Epoch {self._steps.epoch} took {seconds:.1f} s: {_listed(means)}")

    def add_validation(self, losses: Mapping[str, Tensor | float], clips: int) -> None:
        self._validation_means.add(losses, clips)

    def end_validation(self) -> dict[str, float]:
        """The mean losses per clip, over all processes. Call on every process."""
        self._validation = self._validation_means.pop()
        logger.info(f"Validation at step {self._steps.number}: {_listed(self._validation)}")
        return self._validation

    def write(self) -> None:
        """Write what was added since the last call as one record. Call on every process."""
        self._run.require_folder()
        position = self._steps.position
        used = memory_in_use(self._run.accelerator.device)
        self._means.add({f"perf/{name}": gigabytes for name, gigabytes in used.items()})
        record = self._means.pop()
        record |= {f"val/{name}": value for name, value in self._validation.items()}
        record |= {"train/epoch": position.epoch, "train/skipped_steps": position.skipped}
        if self._steps_taken and math.isfinite(seconds_left := self._seconds_left()):
            record["perf/seconds_left"] = seconds_left
        self._validation = {}
        if self._board is None:
            return
        for name, value in record.items():
            self._board.add_scalar(name, value, position.step)
        self._board.flush()
        self._trackers.log(record, position.step)
        finite = {name: value if math.isfinite(value) else None for name, value in record.items()}
        with self._metrics.open("a", encoding="utf-8") as metrics:
            metrics.write(json.dumps({"step": position.step, "time": time.time(), **finite}) + "\n")
        recorded = (name for name in self._loss_names if f"train/{name}" in record)
        losses = {name: record[f"train/{name}"] for name in recorded}
        if losses:
            self._summarise(losses, record["perf/audio_seconds_per_second"])
            (logger.info if self._bar is None else logger.debug)(self._refresh_bar())

    def add_figures(self, figures: Mapping[str, Tensor | float], weight: float = 1.0) -> None:
        """Add the figures' weighted means to the next record, with no prefix to their names."""
        self._means.add(figures, weight)

    def add_audio(self, name: str, audio: Tensor, sample_rate: int) -> None:
        """Write `(samples,)` to TensorBoard and to `samples/step_N/<name>.wav`."""
        self._run.require_folder()
        assert self._board is not None
        audio = torch.nan_to_num(audio.float().cpu()).clamp(-1, 1)
        self._board.add_audio(_tag(name), audio[None], self._steps.number, sample_rate)
        with written_aside(self._sample_path(name, ".wav"), durable=False) as aside:
            soundfile.write(aside, audio.numpy(), sample_rate, format="WAV")

    def add_figure(self, name: str, figure: Figure) -> None:
        """Write a figure to TensorBoard and to `samples/step_N/<name>.png`."""
        self._run.require_folder()
        assert self._board is not None
        with written_aside(self._sample_path(name, ".png"), durable=False) as aside:
            figure.savefig(aside, format="png")
        self._board.add_figure(_tag(name), figure, self._steps.number, close=False)

    def add_parameters(self) -> None:
        """Write each tensor's histogram, mean, deviation and extremes to TensorBoard."""
        self._run.require_folder()
        assert self._board is not None
        for title, network in self._networks.items():
            for name, parameter in network.named_parameters():
                values = parameter.detach().float().cpu()
                tag = f"parameters/{title}.{name}"
                figures = values.mean(), values.std(correction=0), values.min(), values.max()
                for kind, figure in zip(("mean", "std", "min", "max"), figures, strict=True):
                    self._board.add_scalar(f"{tag}/{kind}", figure, self._steps.number)
                self._board.add_histogram(tag, values, self._steps.number)

    def say_what_next(self, try_it: str) -> None:
        """Print the closing lines. `try_it` is a command that uses the model."""
        run = self._run
        reason = self._steps.stop_reason
        if self.edits_script:
            try_it += f" --edits {self.edits_script}"
        if "VOXLOOP_LAUNCHER" in os.environ:
            try_it = re.sub(r"^python (\w+)\.py", r"voxloop \1", try_it)
        logger.info(f"Stopped at step {self._steps.number} by {reason}.")
        if run.accelerator.is_main_process:
            model_of_run(run.folder)  # it logs the step that the run folder now stands for
        logger.info(f"  Samples   {run.folder / 'samples'}")
        logger.info(f"  Curves    tensorboard --logdir {run.folder / 'tensorboard'}")
        logger.info(f"  Try it    {try_it}")
        lift = "" if reason == "a signal" else f", with {reason} raised or null"
        logger.info(f"  Continue  the same command{lift}")
        if any(str(corpus) == DEMO for corpus in run.config.train_data):
            logger.info("  Next      your own voice: add --set train_data=FOLDER")

    def _write_hyperparameters(self) -> dict[str, float]:
        """Writes the config with the latest scores to TensorBoard, and returns those."""
        run = self._run
        run.require_folder()
        scores = final_scores(run.folder)
        folder = run.folder / "tensorboard" / "hparams"
        write_hyperparameters(folder, hyperparameters_of(run.config), scores, self._steps.number)
        return scores

    def _add_losses(self, losses: Sequence[Mapping[str, Tensor]]) -> None:
        self._loss_names = list(losses[0])
        for batch_losses, batch in zip(losses, self._steps.batches, strict=True):
            self._means.add({f"train/{name}": loss for name, loss in batch_losses.items()})
            self._epoch_means.add(batch_losses, len(batch.ids))

    def _batch_sizes(self) -> tuple[float, float]:
        """The size of the step's batches without their padding, and with it."""
        used = sum(batch.seconds for batch in self._steps.batches)
        return used, sum(batch.padded_seconds for batch in self._steps.batches)

    def _sample_path(self, name: str, suffix: str) -> Path:
        file = safe_stem(name.replace("/", "_")) + suffix  # the name may hold a clip's id
        return self._run.folder / "samples" / f"step_{self._steps.number}" / file

    def _summarise(self, losses: Mapping[str, float], speed: float) -> None:
        self._summary = f"{speed:.1f} audio s/s | {_listed(losses)}"

    def _seconds_left(self) -> float:
        return self._steps.seconds_left((time.monotonic() - self._began) / self._steps_taken)

    def _refresh_bar(self) -> str:
        steps = self._steps
        spent = time.monotonic() - self._began
        left = self._seconds_left()
        limit = f"{tqdm.format_interval(left)} left" if math.isfinite(left) else "no limit"
        line = f"step {steps.number} | epoch {steps.epoch} | {limit} | {self._summary}"
        if self._bar is not None:
            self._bar.n = spent / (spent + left)
            self._bar.set_description_str(line)
        return line


def _tag(name: str) -> str:
    """TensorBoard takes only UTF-8, and a clip's id may be a file's name in a legacy encoding."""
    return name.encode(errors="backslashreplace").decode()


def _listed(losses: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
