"""Times the fine-tuning recipe from an empty cache, and scores it on unseen sentences."""

from pathlib import Path

import click
from common import OVERRIDES, Strings, run_script, split_corpus, train

JOHN = "hf://rhasspy/piper-voices/en/en_US/john/medium/en_US-john-medium.onnx"


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--base", default=JOHN)
@click.option("--minutes", type=float, default=30, help="The training command's time limit.")
@click.option("--audio-minutes", type=float, default=float("inf"), help="The most audio to use.")
@OVERRIDES
def main(
    corpus: Path, out: Path, base: str, minutes: float, audio_minutes: float, overrides: Strings
) -> None:
    """Train on one speaker's CORPUS without its last 20 rows, in the new folder OUT."""
    out.mkdir(parents=True)
    run = out / "run"
    training_list, test_list = split_corpus(corpus, out, audio_minutes)

    settings = f"train_data={training_list}", f"pretrained_model={base}", f"max_minutes={minutes}"
    minutes_taken = train("train_vits.py", "vits_finetune", run, *settings, *overrides)
    print(f"Training took {minutes_taken:.1f} minutes in all.", flush=True)

    outputs = "--json", out / "scores.json", "--page", out / "scores.html"
    run_script("score.py", base, run, test_list, "--reference", training_list, *outputs, cache=out)


if __name__ == "__main__":
    main()
