"""Times two trainers, each in its own process.

They take turns an epoch at a time while the other is suspended, so that both meet the same noise
from the machine, and one clock outside them times both.
"""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from operator import truediv
from pathlib import Path
from statistics import median

import click
import psutil
from common import ROOT


class Trainer:
    """A training process that prints `| epoch N |` as each epoch ends."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.output = ""

    def time_epoch(self, epoch: int) -> float:
        assert self.process.stdout is not None
        began = time.perf_counter()
        self._signal_all(psutil.Process.resume)
        for line in self.process.stdout:
            self.output += line
            if f"| epoch {epoch} |" in line:
                self._signal_all(psutil.Process.suspend)
                return time.perf_counter() - began
        raise click.ClickException(f"A trainer ended early:\n{self.output[-3000:]}")

    def peak_gigabytes(self) -> float:
        """Peak resident memory, summed over its processes (for us, the launcher too)."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._family())
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e9

    def end(self) -> None:
        self._signal_all(psutil.Process.kill)
        self.process.wait()

    def _signal_all(self, action: Callable[[psutil.Process], None]) -> None:
        for process in self._family() if self.process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):  # a compiler's helpers come and go
                action(process)

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]


def compare(
    commands: dict[str, list[str]], epochs: int, work: float, unit: str = "audio s"
) -> None:
    """Prints speeds. `commands` has our trainer and then the peer. An epoch does `work` units."""
    ours, peer = commands
    trainers: dict[str, Trainer] = {}
    times: dict[str, list[float]] = {name: [] for name in commands}
    try:
        for name, command in commands.items():
            trainers[name] = Trainer(command)
            start_up = trainers[name].time_epoch(1)
            print(f"{name}: start-up and first epoch {start_up:.1f} s", flush=True)
        for epoch in range(2, epochs + 2):
            for name, trainer in trainers.items():
                times[name].append(trainer.time_epoch(epoch))
                print(f"{name}: epoch {epoch} {times[name][-1]:.1f} s", flush=True)
        peaks = {name: trainer.peak_gigabytes() for name, trainer in trainers.items()}
    finally:
        for trainer in trainers.values():
            trainer.end()

    for name, seconds in times.items():
        print(
            f"{name:8} median epoch {median(seconds):6.1f} s ({min(seconds):.1f} to "
            f"{max(seconds):.1f}), {work / median(seconds):.1f} {unit}/s, "
            f"peak memory {peaks[name]:.2f} GB"
        )
    ratios = list(map(truediv, times[peer], times[ours]))
    print(f"Speed ratio: median {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"Memory ratio: {peaks[ours] / peaks[peer]:.2f}")
