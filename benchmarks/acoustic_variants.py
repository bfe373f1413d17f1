"""Trains acoustic_small.yml briefly with each block type and option, to show that each learns."""

from pathlib import Path

import click
from common import HELD_OUT, listed, logged, real_rows, train
from listening import EVERYDAY, word_error

from inference.acoustic.voice import AcousticVoice
from inference.vocoder import GRIFFIN_LIM

STEPS = 600
SHORT = [
    f"max_steps={STEPS}",
    f"optimizer_params={{decay_start: {STEPS // 4}, decay_steps: {STEPS * 3 // 4}}}",
    "max_minutes=null",
    "validation_samples=1",
]
# Blocks with attention cost more, so they get fewer and narrower layers.
SMALLER = [
    "model.encoder={layers: 2, inner_channels: 384, kernel: 3, dropout: 0.1}",
    "model.decoder={layers: 3, inner_channels: 384, kernel: 3}",
    "optimizer_params.lr=2e-3",
]
# Every option goes with one block, to keep the runs few.
OPTIONS = {
    "transformer": ["model={pitch: cwt, energy: frame}", "model.postnet.layers=3"],
    "transformer_fs2": ["model.prosody={method: reference, channels: 64}"],
    "conformer": [],
    "fastformer": ["model.prosody.method=mixture"],
    "lstransformer": [
        "model.learn_alignment=true",
        "hard_alignment_start=240",
        "loss_starts={duration: 120, binarisation: 300}",
        "binarisation_ramp=200",
    ],
    "reformer": ["model={pitch: phoneme, harmonics: false, speaker_encoder: resemblyzer}"],
}
VARIANTS: dict[str, list[str]] = {"plain": []} | {
    kind: [f"model.block_type={kind}", *SMALLER, *options] for kind, options in OPTIONS.items()
}


@click.command()
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(corpus: Path, out: Path) -> None:
    """Train on CORPUS without its last 20 rows. Runs that are finished in OUT are only scored."""
    out.mkdir(parents=True, exist_ok=True)
    data = f"train_data={listed(real_rows(corpus)[:-HELD_OUT], out / 'train.csv')}"
    rows = ["| Variant | Validation mel loss | Word error |", "|---|---|---|"]
    for name, settings in VARIANTS.items():
        run = out / name
        train("train_acoustic.py", "acoustic_small", run, data, *SHORT, *settings)
        error = word_error(AcousticVoice.load(run, GRIFFIN_LIM), EVERYDAY)
        rows.append(f"| {name} | {logged(run, 'val/mel')[-1]:.3f} | {error:.1%} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
