"""Checks and times the GPU path, in 15 minutes at most: python benchmarks/gpu_check.py

Needs Linux and requirements-dev.txt, and no network.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median
from threading import Timer

import click
import numpy as np
import soundfile
import torch
from common import OVERRIDES, ROOT, logged
from stand_ins import write_bert, write_wavlm
from trials import BASES, Outcome, Trial, attempt, base_of
from turns import Trainer
from vits_step import our_command, piper_command, write_clips

from data.demo import SENTENCES, demo_corpus
from data.text import espeak
from models.layers.alignment import kernel_works_on
from utils.cores import usable_cores
from utils.run.hardware.cuda_graphs import SWITCH

PRECISIONS = click.Choice(["no", "bf16", "fp16"])
RECIPES = sorted(path.stem for path in ROOT.glob("Configs/*.yml"))
RESUMED = ("vits", "vits_quick", "aligner", "vocoder", "acoustic", "speechlm")
CUDA_GRAPHS = "--dynamo_backend=inductor", "--dynamo_mode=reduce-overhead"
# The shares of the time after which no trial starts, and by which compiling must be over.
_TRIALS_END, _COMPILING_ENDS = 0.6, 0.8
_WARM_EPOCHS, _TIMED_EPOCHS = 2, 3
_WORKER_GIGABYTES = 12


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=15.0, help="Time limit. Unfinished checks count as failures.")
@click.option("--recipe", "recipes", type=click.Choice(RECIPES), multiple=True, help="Only these.")
@click.option("--precision", "precisions", type=PRECISIONS, multiple=True, help="Only these.")
@OVERRIDES
@click.option("--race/--no-race", default=True, help="Time VITS against Piper's trainer.")
@click.option("--race-precision", type=PRECISIONS, default="bf16")
@click.option("--compile/--no-compile", "compiles", default=True, help="Also race compiled VITS.")
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), help="The race's corpus.")
@click.option("--clips", default=1024, help="Clips in each epoch of the race.")
@click.option("--batch-size", default=32, help="The batch size in the race.")
@click.option("--cpu", is_flag=True, help="Run without a GPU, to try this script itself.")
def main(
    minutes: float,
    recipes: Sequence[str],
    precisions: Sequence[str],
    overrides: Sequence[str],
    race: bool,
    race_precision: str,
    compiles: bool,
    corpus: Path | None,
    clips: int,
    batch_size: int,
    cpu: bool,
) -> None:
    if not (cpu or torch.cuda.is_available()):
        raise click.ClickException("torch finds no GPU. --cpu tries the script without one.")
    began = time.time()
    seconds = 60 * minutes
    scratch = Path(tempfile.mkdtemp(prefix="gpu_check-"))
    os.environ |= {"VOXLOOP_CACHE": str(scratch / "cache"), "HF_HUB_OFFLINE": "1"}
    if cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(f"{'CPU' if cpu else torch.cuda.get_device_name()}, torch {torch.__version__}")
    failures = [] if cpu or kernel_works_on(torch.device("cuda")) else ["the alignment kernel"]

    with ExitStack() as stack:
        if race:
            audio = write_clips(corpus or write_corpus(scratch / "corpus", clips), clips, scratch)
            racers = Race(scratch, batch_size, race_precision, began + seconds, stack)
            if compiles:  # meanwhile, since it takes minutes and little of the GPU
                racers.warm_up("compiled", began + _COMPILING_ENDS * seconds)
        precisions = precisions or ["no", "bf16", "fp16"][: 2 if cpu else 3]
        deadline = began + (_TRIALS_END if race else 0.9) * seconds
        failures += try_recipes(recipes or RECIPES, precisions, scratch, overrides, deadline)
        if race:
            failures += racers.run(audio)
    print(f"{time.time() - began:.0f} s in all. The logs are in {scratch}.")
    if failures:
        raise click.ClickException(f"These checks failed: {', '.join(failures)}")


def try_recipes(
    recipes: Sequence[str],
    precisions: Sequence[str],
    scratch: Path,
    overrides: Sequence[str],
    deadline: float,
) -> list[str]:
    """Print a line for each recipe and precision, and return those that failed."""
    demo_corpus(scratch / "cache")
    write_bert(scratch / "bert")
    write_wavlm(scratch / "wavlm")
    wanted = {*recipes, *filter(None, map(base_of, recipes))}
    ordered = sorted(
        wanted, key=lambda name: (name not in BASES.values(), bool(base_of(name)), name)
    )
    workers = 1
    if torch.cuda.is_available():
        room = torch.cuda.mem_get_info()[0] / 1e9 / _WORKER_GIGABYTES
        workers = max(1, min(usable_cores() // 2, int(room)))
        os.environ["OMP_NUM_THREADS"] = "2"
    futures: dict[Trial, Future[Outcome]] = {}
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    for recipe in ordered:
        bases = [future for trial, future in futures.items() if trial.recipe == base_of(recipe)]
        wait(bases, time_left(deadline))
        for precision in precisions:
            trial = Trial(recipe, precision, recipe in RESUMED)
            futures[trial] = pool.submit(attempt, trial, scratch, overrides, deadline)
    print(f"{'Recipe':32}{'Precision':11}{'Peak GB':9}{'Graphs':8}Drift after resuming")
    failures: list[str] = []
    for trial, future in futures.items():
        try:
            grace = 0 if failures else 15
            outcome = future.result(time_left(deadline) + grace)
        except Exception as error:  # it hangs, or its process has died
            outcome = Outcome(failure=type(error).__name__)
        drift = "" if outcome.drift is None else f"{outcome.drift:.3f} "
        figures = f"{outcome.gigabytes:<9.1f}{outcome.graphs:<8}{drift}"
        print(f"{trial.recipe:32}{trial.precision:11}{figures}{outcome.failure}", flush=True)
        if outcome.failure:
            failures.append(f"{trial.recipe} in {trial.precision}")
    for worker in multiprocessing.active_children():
        worker.kill()
    pool.shutdown(cancel_futures=True)
    os.environ.pop("OMP_NUM_THREADS", None)
    return failures


class Race:
    """Our trainer in three forms, and Piper's. They take turns as turns.py describes."""

    def __init__(
        self, scratch: Path, batch_size: int, precision: str, deadline: float, stack: ExitStack
    ) -> None:
        self._scratch, self._deadline, self._stack = scratch, deadline, stack
        self._title = f"batch {batch_size}, precision {precision}"
        launch = f"--mixed_precision={precision}", "--num_processes=1"
        graphs = CUDA_GRAPHS if torch.cuda.is_available() else CUDA_GRAPHS[:1]
        replayed = our_command(scratch, "replayed", batch_size, launch=launch)
        self._commands = {
            "compiled": our_command(scratch, "compiled", batch_size, launch=launch + graphs),
            "plain": our_command(scratch, "plain", batch_size, launch=launch),
            "replayed": ["env", f"{SWITCH}=1", *replayed],
            "Piper": piper_command(scratch, batch_size, precision),
        }
        self._threads = stack.enter_context(ThreadPoolExecutor())
        self._warming: dict[str, tuple[Trainer, Future[float]]] = {}

    def warm_up(self, name: str, deadline: float) -> None:
        """Warms a trainer up in the background, and ends it if it is not warm by the deadline."""
        trainer = Trainer(self._commands[name])
        self._stack.callback(trainer.end)
        warming = self._threads.submit(trainer.time_epoch, _WARM_EPOCHS)
        self._warming[name] = trainer, warming
        early = Timer(time_left(deadline), lambda: None if warming.done() else trainer.end())
        for timer in (early, Timer(time_left(self._deadline), trainer.end)):
            timer.start()
            self._stack.callback(timer.cancel)

    def run(self, audio_seconds: float) -> list[str]:
        """Print each trainer's speed and memory, and return those that did not finish."""
        replayed = ["replayed"] if torch.cuda.is_available() else []
        for name in ("plain", *replayed, "Piper"):
            self.warm_up(name, self._deadline)
        wait([warming for _, warming in self._warming.values()])
        times: dict[str, list[float]] = {name: [] for name in self._warming}
        for epoch in range(_WARM_EPOCHS + 1, _WARM_EPOCHS + _TIMED_EPOCHS + 1):
            for name, (trainer, _) in self._warming.items():
                with suppress(click.ClickException):
                    times[name].append(trainer.time_epoch(epoch))
        print(f"VITS, {self._title}, {audio_seconds:.0f} s of audio an epoch")
        for name, epochs in times.items():
            trainer, warming = self._warming[name]
            (self._scratch / f"{name}.log").write_text(trainer.output, encoding="utf-8")
            if not epochs:
                print(f"{name:9} failed, or was not warm in time")
                continue
            run = self._scratch / name
            used = logged(run, "perf/gpu_memory_gigabytes") or logged(run, "perf/memory_gigabytes")
            seconds = median(epochs)
            ratio = f"{median(times['Piper']) / seconds:.2f}x Piper" if times["Piper"] else ""
            print(
                f"{name:9} {audio_seconds / seconds:7.1f} audio s/s, peak {max(used):.1f} GB, "
                f"warm after {warming.result():.0f} s, epochs of {min(epochs):.2f} to "
                f"{max(epochs):.2f} s, {ratio}"
            )
        return [f"the race's {name} trainer" for name, epochs in times.items() if not epochs]


def write_corpus(folder: Path, clips: int) -> Path:
    """One to four sentences each, which gives about LJSpeech's lengths."""
    folder.mkdir()
    spoken = [espeak.speak(sentence, "en-us") for sentence in SENTENCES]
    random = np.random.default_rng(0)
    for number in range(clips):
        chosen = random.choice(len(SENTENCES), random.integers(1, 5))
        audio = np.concatenate([spoken[index] for index in chosen])
        soundfile.write(folder / f"{number}.wav", audio, espeak.SAMPLE_RATE)
        (folder / f"{number}.txt").write_text(" ".join(SENTENCES[index] for index in chosen))
    return folder


def time_left(deadline: float) -> float:
    return max(0.0, deadline - time.time())


if __name__ == "__main__":
    main()
