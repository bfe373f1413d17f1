"""Our training epoch beside Piper's: python benchmarks/vits_step.py corpora/LJSpeech-1.1

Both trainers run as their own processes, ours through the plain `accelerate launch` command. They
take turns an epoch at a time while the other is suspended, so that both meet the same noise from
the machine, and one clock outside them times both. Needs Linux and requirements-dev.txt.
"""

import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil
import torch
from common import ROOT

from data.checks import prepare_clips
from data.corpus import Corpus
from data.speech_batches import SpeechDataset
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SymbolTable
from utils.settings import DatasetSettings, RunSettings


class Trainer:
    """A training process that prints `| epoch N |` as each epoch ends."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._output: list[str] = []

    def time_epoch(self, epoch: int) -> float:
        assert self.process.stdout is not None
        began = time.perf_counter()
        for process in self._family():
            process.resume()
        for line in self.process.stdout:
            self._output.append(line)
            if f"| epoch {epoch} |" in line:
                for process in self._family():
                    process.suspend()
                return time.perf_counter() - began
        raise click.ClickException("A trainer ended early:\n" + "".join(self._output[-30:]))

    def peak_gigabytes(self) -> float:
        """Peak resident memory, summed over its processes (for us, the launcher too)."""
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._family())
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e9

    def end(self) -> None:
        if self.process.poll() is None:
            for process in self._family():
                process.kill()
        self.process.wait()

    def _family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]


def write_clips(corpus: Path, count: int, scratch: Path) -> float:
    """The corpus's first clips as lists for us and as tensors for Piper. Returns their seconds."""
    settings = DatasetSettings(cache_dir=scratch / "cache")
    config = RunSettings(train_data=[corpus], batch_size=1, dataset_params=settings)
    front_end = FrontEnd(config.text)
    clips = prepare_clips([corpus], config, front_end).clips[:count]
    lines = [f"{clip.row.audio.resolve()}|{clip.row.spoken}\n" for clip in clips]
    (scratch / "train.txt").write_text("".join(lines), encoding="utf-8")
    (scratch / "val.txt").write_text(lines[0], encoding="utf-8")
    whole = Corpus(config, clips, [], front_end, SymbolTable(PIPER_SYMBOLS), ["only"])
    dataset = SpeechDataset(whole, clips, min_frames=1)
    for index in range(len(dataset)):
        example = dataset[index]
        torch.save(example.tokens, scratch / f"{index}.tokens.pt")
        torch.save(example.audio[0], scratch / f"{index}.audio.pt")
        torch.save(example.spectrogram, scratch / f"{index}.spectrogram.pt")
    return sum(clip.seconds for clip in clips)


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--clips", default=32, help="How many of the corpus's first clips make an epoch.")
@click.option("--batch-size", default=8)
@click.option("--epochs", default=5, help="Timed epochs each, after one to warm up.")
@click.option("--set", "overrides", multiple=True, help="Passed on to train_vits.py.")
def main(
    corpus: Path, clips: int, batch_size: int, epochs: int, overrides: tuple[str, ...]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        seconds = write_clips(corpus, clips, scratch)
        settings = [
            f"train_data={scratch / 'train.txt'}",
            f"val_data={scratch / 'val.txt'}",
            f"log_dir={scratch / 'run'}",
            f"dataset_params.cache_dir={scratch / 'cache'}",
            f"batch_size={batch_size}",
            "max_minutes=null",
            "log_every=1",
            *overrides,
        ]
        accelerate = str(Path(sys.executable).with_name("accelerate"))
        piper_options = f"--batch-size={batch_size}", f"--epochs={epochs + 2}"
        commands = {
            "voxloop": [accelerate, "launch", "train_vits.py", "-p", "Configs/vits.yml"]
            + [f"--set={setting}" for setting in settings],
            "Piper": [sys.executable, "benchmarks/piper_peer.py", folder, *piper_options],
        }
        versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "piper-tts"))
        print(
            f"{clips} clips, {seconds:.0f} s, batch {batch_size}, {os.cpu_count()} cores, ", end=""
        )
        print(", ".join(versions), flush=True)
        times, peaks = take_turns(commands, epochs)

    for name, own in times.items():
        print(
            f"{name:8} median epoch {statistics.median(own):6.1f} s ({min(own):.1f} to "
            f"{max(own):.1f}), {seconds / statistics.median(own):.1f} audio s/s, "
            f"peak memory {peaks[name]:.2f} GB"
        )
    ratios = [piper / ours for ours, piper in zip(times["voxloop"], times["Piper"], strict=True)]
    print(
        f"Speed ratio: median {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f})"
    )
    print(f"Memory ratio: {peaks['voxloop'] / peaks['Piper']:.2f}")


def take_turns(
    commands: dict[str, list[str]], epochs: int
) -> tuple[dict[str, list[float]], dict[str, float]]:
    trainers: dict[str, Trainer] = {}
    times: dict[str, list[float]] = {name: [] for name in commands}
    try:
        for name, command in commands.items():
            trainers[name] = Trainer(command)
            print(
                f"{name}: start-up and first epoch {trainers[name].time_epoch(1):.1f} s", flush=True
            )
        for epoch in range(2, epochs + 2):
            for name, trainer in trainers.items():
                times[name].append(trainer.time_epoch(epoch))
                print(f"{name}: epoch {epoch} {times[name][-1]:.1f} s", flush=True)
        return times, {name: trainer.peak_gigabytes() for name, trainer in trainers.items()}
    finally:
        for trainer in trainers.values():
            trainer.end()


if __name__ == "__main__":
    main()
