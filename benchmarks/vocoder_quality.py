"""Trains a vocoder recipe from scratch, and scores it on unseen clips beside its untrained self."""

from pathlib import Path

import click
import torch
from common import HELD_OUT, OVERRIDES, Strings, logged, run_script, split_corpus, train
from stand_ins import write_model

from models.vocoders.building import build_vocoder
from utils.model_folder import read_card


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--recipe", default="vocoder")
@click.option("--minutes", type=float, default=20, help="The training command's time limit.")
@click.option("--precision", default="no", help="Accelerate's mixed precision, for training.")
@click.option("--clips", type=int, default=HELD_OUT, help="How many of the held-out ones to score.")
@click.option("--only", multiple=True, help="A score to give, in place of all.")
@OVERRIDES
def main(
    corpus: Path,
    out: Path,
    recipe: str,
    minutes: float,
    precision: str,
    clips: int,
    only: Strings,
    overrides: Strings,
) -> None:
    """Train on CORPUS without its last 20 rows, from an empty cache, in the new folder OUT."""
    out.mkdir(parents=True)
    run = out / "run"
    kept, test = split_corpus(corpus, out)

    settings = f"train_data={kept}", f"max_minutes={minutes}", *overrides
    minutes = train("train_vocoder.py", recipe, run, *settings, precision=precision)

    torch.manual_seed(0)
    card = read_card(run / "model")
    untrained = build_vocoder(card)
    write_model(out / "untrained", card, untrained)
    scoring = out / "untrained", run, test, "--json", out / "scores.json", f"--clips={clips}"
    run_script("score.py", *scoring, *(f"--only={score}" for score in only), cache=out)

    losses = logged(run, "val/mel") or logged(run, "val/loss")
    print(f"{sum(map(torch.numel, untrained.parameters())) / 1e6:.2f}M parameters")
    print(f"{logged(run, 'step')[-1]} steps in {minutes:.1f} minutes in all")
    print(f"Validation loss: {', '.join(f'{loss:.3f}' for loss in losses)}")


if __name__ == "__main__":
    main()
