"""Compares a WaveRNN's copies in folds, generated side by side, with copies in one piece."""

import math
import time
from pathlib import Path

import click
import numpy as np
import soundfile
import torch
from common import real_rows

from inference.scoring.judges.copies import stoi
from inference.scoring.judges.naturalness import predicted_mos
from inference.vocoder import Vocoder
from models.vocoders.wavernn import WaveRnn


@click.command()
@click.argument("out", type=click.Path(exists=True, path_type=Path))
def main(out: Path) -> None:
    """OUT is the folder in which vocoder_quality.py trained a WaveRNN."""
    vocoder = Vocoder.load(out / "run")
    model = vocoder.model
    assert isinstance(model, WaveRnn)
    rate = vocoder.sample_rate
    recordings = [
        soundfile.read(row.audio, dtype="float32")[0] for row in real_rows(out / "test.csv")
    ]
    seconds = sum(map(len, recordings)) / rate
    for title, fold_steps in (
        ("In folds", model.fold_steps),
        ("In one piece", math.ceil(seconds * rate)),
    ):
        model.fold_steps = fold_steps
        torch.manual_seed(0)
        began = time.perf_counter()
        copies = [vocoder.copy(torch.from_numpy(audio)).numpy() for audio in recordings]
        real_time_factor = (time.perf_counter() - began) / seconds
        intelligibility = np.mean(
            [stoi(*pair, rate) for pair in zip(recordings, copies, strict=True)]
        )
        mos = predicted_mos([(copy, rate) for copy in copies]).overall
        print(f"{title}: STOI {intelligibility:.3f}, Distill-MOS {mos:.2f}")
        print(f"  real-time factor {real_time_factor:.2f}")


if __name__ == "__main__":
    main()
