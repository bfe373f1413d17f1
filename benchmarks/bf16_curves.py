"""VITS's losses in bf16 beside float32: python benchmarks/bf16_curves.py corpora/kathleen

Both runs have one seed, and so the same first weights and the same batches.
"""

import statistics
import tempfile
from pathlib import Path

import click
from common import listed, logged, real_rows, train

LOSSES = ("mel", "kl", "duration", "adversarial", "features", "discriminator")
STEPS_PER_MEAN = 50


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=200)
@click.option("--batch-size", default=8)
def main(corpus: Path, steps: int, batch_size: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clips = listed(real_rows(corpus)[: steps * batch_size], folder / "train.csv")
        settings = [f"train_data={clips}", f"batch_size={batch_size}", f"max_steps={steps}"]
        settings += ["log_every=1", "validate_every=null"]
        runs = {"float32": "no", "bf16": "bf16"}
        for run, precision in runs.items():
            train("train_vits.py", "vits", folder / run, *settings, precision=precision)
        for run in runs:
            memory = logged(folder / run, "perf/memory_gigabytes")
            early, last = memory[steps // 4], memory[-1]
            print(f"{run}: {early:.2f} GB after a quarter, {last:.2f} at the end")
        print(f"Means over {STEPS_PER_MEAN} steps each")
        for loss in LOSSES:
            for run in runs:
                values = logged(folder / run, f"train/{loss}")
                starts = range(0, steps, STEPS_PER_MEAN)
                means = (statistics.mean(values[n : n + STEPS_PER_MEAN]) for n in starts)
                print(f"{loss:14}{run:8}", *(f"{mean:8.3f}" for mean in means))


if __name__ == "__main__":
    main()
