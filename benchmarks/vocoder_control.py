"""Shows what a GAN vocoder's discriminator adds, after vocoder_quality.py has trained one.

The control takes the same steps on the same batches, and learns from the spectral losses alone.
"""

from pathlib import Path

import click
from common import HELD_OUT, ROOT, logged, run_script, train

from train_vocoder import Recipe
from utils.config import load_config

SCORES = "--only=stoi", "--only=pesq", "--only=mos", "--only=enjoyment"
OTHER_SPEAKERS_CLIPS = 8


@click.command(context_settings={"show_default": True})
@click.argument("out", type=click.Path(exists=True, path_type=Path))
@click.argument("other_speaker", type=click.Path(exists=True, path_type=Path))
@click.option("--recipe", required=True, help="The recipe that the run trained.")
@click.option("--precision", default="no", help="The mixed precision in which it trained.")
def main(out: Path, other_speaker: Path, recipe: str, precision: str) -> None:
    """Train the control for the run in OUT. Score both on its test set, and on OTHER_SPEAKER."""
    run, control = out / "run", out / "control"
    steps = logged(run, "step")[-1]
    settings = [f"train_data={out / 'train.csv'}", f"max_steps={steps}", "max_minutes=null"]
    settings.append(f"discriminator_optimizer_params.start_step={steps}")
    config = load_config(Recipe, ROOT / f"Configs/{recipe}.yml")
    last_shared = run / f"checkpoints/step_{config.discriminator_optimizer_params.start_step}"
    if last_shared.exists():  # this only saves time
        settings.append(f"resume_from={last_shared}")
    train("train_vocoder.py", recipe, control, *settings, precision=precision)

    for corpus, clips in ((out / "test.csv", HELD_OUT), (other_speaker, OTHER_SPEAKERS_CLIPS)):
        run_script("score.py", control, run, corpus, f"--clips={clips}", *SCORES, cache=out)


if __name__ == "__main__":
    main()
