"""Trains a vocoder recipe from scratch, and scores it on unseen clips beside its untrained self."""

import subprocess
import sys
from pathlib import Path

import click
import torch
from common import HELD_OUT, ROOT, listed, logged, real_rows, train, with_cache_beside

from models.vocoders.building import build_vocoder
from utils.model_folder import read_card, write_model


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--recipe", default="vocoder")
@click.option("--minutes", type=float, default=20, help="For the whole training command.")
@click.option("--precision", default="no", help="Accelerate's mixed precision, for training.")
@click.option("--clips", type=int, default=HELD_OUT, help="How many of the held-out ones to score.")
@click.option("--set", "overrides", multiple=True, help="Passed on to the training script.")
def main(
    corpus: Path,
    out: Path,
    recipe: str,
    minutes: float,
    precision: str,
    clips: int,
    overrides: tuple[str, ...],
) -> None:
    """Train on CORPUS without its last 20 rows, from an empty cache, in the new folder OUT."""
    out.mkdir(parents=True)
    rows, run = real_rows(corpus), out / "run"
    kept = listed(rows[:-HELD_OUT], out / "train.csv")
    test = listed(rows[-HELD_OUT:], out / "test.csv")

    settings = f"train_data={kept}", f"max_minutes={minutes}", *overrides
    minutes = train("train_vocoder.py", recipe, run, *settings, precision=precision)

    torch.manual_seed(0)
    card = read_card(run / "model")
    write_model(out / "untrained", card, untrained := build_vocoder(card))
    scoring = [ROOT / "score.py", out / "untrained", run, test, "--json", out / "scores.json"]
    command = [sys.executable, *map(str, scoring), f"--clips={clips}"]
    subprocess.run(command, env=with_cache_beside(run), check=True)

    losses = logged(run, "val/mel") or logged(run, "val/loss")
    print(f"{sum(map(torch.numel, untrained.parameters())) / 1e6:.2f}M parameters")
    print(f"{logged(run, 'step')[-1]} steps in {minutes:.1f} minutes in all")
    print(f"Validation loss: {', '.join(f'{loss:.3f}' for loss in losses)}")


if __name__ == "__main__":
    main()
