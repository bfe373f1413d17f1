"""Our training epoch beside Piper's: python benchmarks/vits_step.py corpora/LJSpeech-1.1

Both trainers run as their own processes, ours through the plain `accelerate launch` command. They
take turns, as turns.py describes. Needs Linux and requirements-dev.txt.
"""

import importlib.metadata
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import torch
from common import OVERRIDES, Strings, set_flags
from turns import compare

from data.batches.speech import SpeechDataset
from data.corpus import Corpus
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SymbolTable
from utils.run.settings import RunSettings
from utils.settings import DatasetSettings


def write_clips(corpus: Path, count: int, scratch: Path) -> float:
    """Writes the first clips as lists for us and as tensors for Piper. Returns their seconds."""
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


def our_command(
    scratch: Path, run: str, batch_size: int, launch: Sequence[str], overrides: Strings = ()
) -> list[str]:
    """Trains without end on what `write_clips` wrote, and logs once an epoch, as Piper does."""
    clips = len((scratch / "train.txt").read_text(encoding="utf-8").splitlines())
    settings = [
        f"train_data={scratch / 'train.txt'}",
        f"val_data={scratch / 'val.txt'}",
        f"log_dir={scratch / run}",
        f"dataset_params.cache_dir={scratch / 'cache'}",
        f"batch_size={batch_size}",
        "max_minutes=null",
        f"log_every={math.ceil(clips / batch_size)}",
        *overrides,
    ]
    accelerate = sys.executable, "-m", "accelerate.commands.launch"
    command = [*accelerate, *launch, "train_vits.py", "-p", "Configs/vits.yml"]
    return command + set_flags(settings)


def piper_command(scratch: Path, batch_size: int, precision: str = "no") -> list[str]:
    options = f"--batch-size={batch_size}", f"--precision={precision}"
    return [sys.executable, "benchmarks/piper_peer.py", str(scratch), *options]


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--clips", default=32, help="How many of the corpus's first clips make an epoch.")
@click.option("--batch-size", default=8)
@click.option("--epochs", default=5, help="Timed epochs each, after one to warm up.")
@click.option("--precision", default="no", help="Our mixed precision. Piper stays in float32.")
@OVERRIDES
def main(
    corpus: Path, clips: int, batch_size: int, epochs: int, precision: str, overrides: Strings
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        seconds = write_clips(corpus, clips, scratch)
        launch = [f"--mixed_precision={precision}"]
        commands = {
            "voxloop": our_command(scratch, "run", batch_size, launch, overrides),
            "Piper": piper_command(scratch, batch_size),
        }
        versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "piper-tts"))
        machine = f"{os.cpu_count()} cores, {', '.join(versions)}"
        print(f"{clips} clips, {seconds:.0f} s, batch {batch_size}, {machine}", flush=True)
        compare(commands, epochs, seconds)


if __name__ == "__main__":
    main()
