"""Times the fine-tuning recipe from an empty cache, and scores it on unseen sentences."""

import subprocess
import sys
from pathlib import Path

import click
from common import HELD_OUT, ROOT, first_minutes, listed, real_rows, train, with_cache_beside

JOHN = "hf://rhasspy/piper-voices/en/en_US/john/medium/en_US-john-medium.onnx"


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--base", default=JOHN)
@click.option("--minutes", type=float, default=30, help="For the whole training command.")
@click.option("--audio-minutes", type=float, default=float("inf"), help="The most to train on.")
@click.option("--set", "overrides", multiple=True, help="Passed on to the training script.")
def main(
    corpus: Path,
    out: Path,
    base: str,
    minutes: float,
    audio_minutes: float,
    overrides: tuple[str, ...],
) -> None:
    """Train on one speaker's CORPUS without its last 20 rows, in the new folder OUT."""
    out.mkdir(parents=True)
    rows, run = real_rows(corpus), out / "run"
    training_list = listed(first_minutes(rows[:-HELD_OUT], audio_minutes), out / "train.csv")
    test_list = listed(rows[-HELD_OUT:], out / "test.csv")

    settings = f"train_data={training_list}", f"pretrained_model={base}", f"max_minutes={minutes}"
    minutes_taken = train("train_vits.py", "vits_finetune", run, *settings, *overrides)
    print(f"Training took {minutes_taken:.1f} minutes in all.", flush=True)

    scoring = [ROOT / "score.py", base, run, test_list, "--reference", training_list]
    scoring += ["--json", out / "scores.json", "--page", out / "scores.html"]
    subprocess.run([sys.executable, *map(str, scoring)], env=with_cache_beside(run), check=True)


if __name__ == "__main__":
    main()
