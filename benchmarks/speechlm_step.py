"""Our speech language model's training beside transformers' Trainer, on the same model and rows.

They take turns, as turns.py describes. Needs Linux and requirements-dev.txt.
"""

import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from common import listed, logged, real_rows, set_flags, train
from turns import compare


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--clips", default=160)
@click.option("--batch-size", default=8, help="Rows in a batch, for both trainers.")
@click.option("--epochs", default=5, help="Timed epochs each, after one to warm up.")
@click.option("--grouped", is_flag=True, help="Let Trainer batch rows of similar length.")
def main(corpus: Path, clips: int, batch_size: int, epochs: int, grouped: bool) -> None:
    """Train on clips that are spread evenly over CORPUS."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = real_rows(corpus)
        chosen = listed(rows[:: len(rows) // clips][:clips], folder / "train.csv")
        settings = [f"train_data={chosen}", f"dataset_params.cache_dir={folder}/cache"]
        settings += [f"batch_size={batch_size}", "max_minutes=null", "validate_every=null"]
        settings += ["phrases=[]", "validation_samples=0", f"log_every={clips // batch_size}"]
        # Trainer's rows bear a loss on all that follows their prompt.
        settings += ["model.interleaved=false", "model.codec={name: mel, codebook_size: 512}"]
        train("train_speechlm.py", "speechlm", folder / "first", *settings, "epochs=1")
        (tokens,) = (folder / "cache/tokens").iterdir()
        real = np.load(tokens / "rows.npy")[:, 1].sum()
        padding = logged(folder / "first", "perf/padding_share")[-1]
        print(f"{real:,} tokens an epoch; our padding {padding:.1%}")

        ours = [str(Path(sys.executable).with_name("accelerate")), "launch", "train_speechlm.py"]
        ours += ["-p", "Configs/speechlm.yml", *set_flags([f"log_dir={folder}/run", *settings])]
        peer = [sys.executable, "benchmarks/trainer_peer.py", f"{folder}/first/model", str(tokens)]
        peer += [f"--batch-size={batch_size}", *(["--grouped"] if grouped else [])]
        compare({"voxloop": ours, "Trainer": peer}, epochs, real, "tokens")


if __name__ == "__main__":
    main()
