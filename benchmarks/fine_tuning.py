"""Times the fine-tuning recipe from an empty cache, and scores it on unseen sentences."""

import os
import subprocess
import sys
import time
from pathlib import Path

import click
import soundfile
from common import HELD_OUT, ROOT, listed, real_rows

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
    rows, seconds, kept = real_rows(corpus), 0.0, []
    for row in rows[:-HELD_OUT]:
        seconds += soundfile.info(row.audio).duration
        kept += [row] if seconds <= 60 * audio_minutes else []
    train, test = listed(kept, out / "train.csv"), listed(rows[-HELD_OUT:], out / "test.csv")

    def run(*command: object) -> None:
        environment = os.environ | {"VOXLOOP_CACHE": str(out / "cache")}
        subprocess.run([sys.executable, *map(str, command)], env=environment, check=True)

    # Half a minute is left for the last step, its validation and its checkpoint.
    settings = [f"train_data={train}", f"pretrained_model={base}", f"log_dir={out / 'run'}"]
    settings += [f"max_minutes={minutes - 0.5}", *overrides]
    script = [ROOT / "train_vits.py", "-p", ROOT / "Configs/vits_finetune.yml"]
    began = time.perf_counter()
    run("-m", "accelerate.commands.launch", *script, *(f"--set={s}" for s in settings))
    print(f"Training took {(time.perf_counter() - began) / 60:.1f} minutes in all.", flush=True)
    files = ["--json", out / "scores.json", "--page", out / "scores.html"]
    run(ROOT / "score.py", base, out / "run", test, "--reference", train, *files)


if __name__ == "__main__":
    main()
