"""Draws the README's picture from a VITS run: python benchmarks/run_picture.py RUN OUT.png"""

from pathlib import Path

import click
import soundfile
import torch
from common import records_of
from matplotlib.figure import Figure

from utils.checkpoint_format import step_of
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms


@click.command()
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(run: Path, out: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplot_mosaic([["loss", row] for row in "abc"], width_ratios=[2, 3])
    records = records_of(run)
    for name, style in {"train/mel": "-", "val/mel": "o"}.items():
        points = [record for record in records if name in record]
        minutes = [(record["time"] - records[0]["time"]) / 60 for record in points]
        axes["loss"].plot(minutes, [record[name] for record in points], style, label=name)
    axes["loss"].set(xlabel="minutes of training", ylabel="mel loss")
    axes["loss"].legend()

    first, *_, last = sorted(run.glob("samples/step_*"), key=step_of)
    reading = min(last.glob("*synthesised.wav")).name
    panels = {
        "A held-out sentence at step 0": first / reading,
        f"At step {step_of(last):,}": last / reading,
        "Its recording": last / reading.replace("synthesised", "recording"),
    }
    for row, (title, path) in zip("abc", panels.items(), strict=True):
        audio, rate = soundfile.read(path, dtype="float32")
        mel = Spectrograms(AudioSettings(sample_rate=rate)).mel(torch.tensor(audio)[None, None])[0]
        extent = 0, len(audio) / rate, 0, len(mel)
        axes[row].imshow(
            mel, origin="lower", aspect="auto", extent=extent, vmin=-9, vmax=2, cmap="magma"
        )
        axes[row].set(title=title, yticks=[], facecolor="black")
    longest = max(axes[row].get_xlim()[1] for row in "abc")
    for row in "ab":
        axes[row].set(xlim=(0, longest), xticks=[])
    axes["c"].set(xlim=(0, longest), xlabel="seconds")
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    main()
