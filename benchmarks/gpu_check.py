"""Checks and times the GPU path, in eight minutes at most: python benchmarks/gpu_check.py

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
from common import ROOT, logged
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
_WARM_EPOCHS, _TIMED_EPOCHS, _WORKER_GIGABYTES = 2, 3, 12


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=7.5, help="What is not done by then is reported as such.")
@click.option("--recipe", "recipes", type=click.Choice(RECIPES), multiple=True, help="Not all.")
@click.option("--precision", "precisions", type=PRECISIONS, multiple=True, help="Not all.")
@click.option("--set", "overrides", multiple=True, help="Passed on to each recipe's trial.")
@click.option("--race/--no-race", default=True, help="Time VITS against Piper's trainer.")
@click.option("--race-precision", type=PRECISIONS, default="bf16")
@click.option("--compile/--no-compile", "compiles", default=True, help="Race it compiled too.")
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), help="To race on.")
@click.option("--clips", default=1024, help="In an epoch of the race.")
@click.option("--batch-size", default=32, help="Of the race.")
@click.option("--cpu", is_flag=True, help="Do without a GPU, to try this script itself.")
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
    began, seconds = time.time(), 60 * minutes
    scratch = Path(tempfile.mkdtemp(prefix="gpu_check-"))
    os.environ |= {"VOXLOOP_CACHE": str(scratch / "cache"), "HF_HUB_OFFLINE": "1"}
    os.environ |= {"CUDA_VISIBLE_DEVICES": ""} if cpu else {}
    print(f"{'CPU' if cpu else torch.cuda.get_device_name()}, torch {torch.__version__}")
    failures = [] if cpu or kernel_works_on(torch.device("cuda")) else ["the alignment kernel"]

    with ExitStack() as stack:
        if race:
            audio = write_clips(corpus or write_corpus(scratch / "corpus", clips), clips, scratch)
            own = Race(scratch, batch_size, race_precision, began + seconds, stack)
            if compiles:  # meanwhile, since it takes minutes and little of the GPU
                own.warm_up("compiled", began + _COMPILING_ENDS * seconds)
        precisions = precisions or ["no", "bf16", "fp16"][: 2 if cpu else 3]
        deadline = began + (_TRIALS_END if race else 0.9) * seconds
        failures += try_recipes(recipes or RECIPES, precisions, scratch, overrides, deadline)
        failures += own.run(audio) if race else []
    print(f"{time.time() - began:.0f} s in all. The logs are in {scratch}.")
    if failures:
        raise click.ClickException(f"Not in order: {', '.join(failures)}")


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
    ordered = sorted(wanted, key=lambda own: (own not in BASES.values(), bool(base_of(own)), own))
    workers = 1
    if torch.cuda.is_available():
        room = torch.cuda.mem_get_info()[0] / 1e9 / _WORKER_GIGABYTES
        workers = max(1, min(usable_cores() // 2, int(room)))
        os.environ["OMP_NUM_THREADS"] = "2"
    futures: dict[Trial, Future[Outcome]] = {}
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    for recipe in ordered:
        wait([own for key, own in futures.items() if key.recipe == base_of(recipe)], left(deadline))
        for precision in precisions:
            trial = Trial(recipe, precision, recipe in RESUMED)
            futures[trial] = pool.submit(attempt, trial, scratch, overrides, deadline)
    print(f"{'Recipe':28}{'Precision':11}{'Peak GB':9}{'Graphs':8}Drift after resuming")
    failures: list[str] = []
    for trial, future in futures.items():
        try:
            outcome = future.result(left(deadline) + 15 * (not failures))
        except Exception as error:  # it hangs, or its process has died
            outcome = Outcome(failure=type(error).__name__)
        drift = "" if outcome.drift is None else f"{outcome.drift:.3f} "
        figures = f"{outcome.gigabytes:<9.1f}{outcome.graphs:<8}{drift}"
        print(f"{trial.recipe:28}{trial.precision:11}{figures}{outcome.failure}", flush=True)
        failures += [f"{trial.recipe} in {trial.precision}"] * bool(outcome.failure)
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
        graphs = CUDA_GRAPHS[: 1 + torch.cuda.is_available()]
        self._commands = {
            "compiled": our_command(scratch, "compiled", batch_size, launch=launch + graphs),
            "plain": our_command(scratch, "plain", batch_size, launch=launch),
            "replayed": [
                *("env", f"{SWITCH}=1"),
                *our_command(scratch, "replayed", batch_size, launch=launch),
            ],
            "Piper": piper_command(scratch, batch_size, precision),
        }
        self._threads = stack.enter_context(ThreadPoolExecutor())
        self._warming: dict[str, tuple[Trainer, Future[float]]] = {}

    def warm_up(self, name: str, deadline: float) -> None:
        """In the background. It is ended if it is not warm by the deadline."""
        trainer = Trainer(self._commands[name])
        self._stack.callback(trainer.end)
        warming = self._threads.submit(trainer.time_epoch, _WARM_EPOCHS)
        self._warming[name] = trainer, warming
        early = Timer(left(deadline), lambda: None if warming.done() else trainer.end())
        for timer in (early, Timer(left(self._deadline), trainer.end)):
            timer.start()
            self._stack.callback(timer.cancel)

    def run(self, audio_seconds: float) -> list[str]:
        """Print each one's speed and memory, and return those that did not finish."""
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
        for name, own in times.items():
            trainer, warming = self._warming[name]
            (self._scratch / f"{name}.log").write_text(trainer.output, encoding="utf-8")
            if not own:
                print(f"{name:9} failed, or was not warm in time")
                continue
            run = self._scratch / name
            used = logged(run, "perf/gpu_memory_gigabytes") or logged(run, "perf/memory_gigabytes")
            ratio = f"{median(times['Piper']) / median(own):.2f}x Piper" if times["Piper"] else ""
            print(
                f"{name:9} {audio_seconds / median(own):7.1f} audio s/s, peak {max(used):.1f} GB, "
                f"warm after {warming.result():.0f} s, epochs of {min(own):.2f} to "
                f"{max(own):.2f} s, {ratio}"
            )
        return [f"the race's {name} trainer" for name, own in times.items() if not own]


def write_corpus(folder: Path, clips: int) -> Path:
    """One to four sentences each, which gives about LJSpeech's lengths."""
    folder.mkdir()
    spoken, random = [espeak.speak(own, "en-us") for own in SENTENCES], np.random.default_rng(0)
    for number in range(clips):
        chosen = random.choice(len(SENTENCES), random.integers(1, 5))
        audio = np.concatenate([spoken[index] for index in chosen])
        soundfile.write(folder / f"{number}.wav", audio, espeak.SAMPLE_RATE)
        (folder / f"{number}.txt").write_text(" ".join(SENTENCES[index] for index in chosen))
    return folder


def left(deadline: float) -> float:
    return max(0.0, deadline - time.time())


if __name__ == "__main__":
    main()
