"""Trains acoustic_small.yml briefly with each block type and option, to show that each learns.

Every run learns its own alignment.
"""

from pathlib import Path

import click
import torch
from common import HELD_OUT, Strings, listed, logged, real_rows, train
from listening import EVERYDAY, misheard

from inference.acoustic.voice import AcousticVoice
from inference.scoring.judges.naturalness import predicted_mos
from inference.vocoder import GRIFFIN_LIM

STEPS = 600
SHORT = [
    f"max_steps={STEPS}",
    f"optimizer_params={{decay_start: {STEPS // 3}, decay_steps: {STEPS * 2 // 3}}}",
    "model.learn_alignment=true",
    "max_minutes=null",
    "validation_samples=0",
]
# Blocks with attention cost more, so they get fewer and narrower layers.
SMALLER = [
    "model.channels=128",
    "model.encoder={layers: 2, inner_channels: 256, kernel: 3, dropout: 0.1}",
    "model.decoder={layers: 3, inner_channels: 256, kernel: 3}",
    "optimizer_params.method=muon",
]
# Every option goes with one block, to keep the runs few.
OPTIONS = {
    "transformer": ["model={pitch: cwt, energy: frame}", "model.postnet={layers: 3, channels: 96}"],
    "transformer_fs2": ["model.prosody={method: reference, channels: 64}"],
    "conformer": ["model={pitch: phoneme, harmonics: false}"],
    "fastformer": ["model.prosody.method=mixture"],
    "lstransformer": ["hard_alignment_start=100"],
    "reformer": ["model.speaker_encoder=resemblyzer"],
}
VARIANTS: dict[str, list[str]] = {"convnext": []} | {
    kind: [f"model.block_type={kind}", *SMALLER, *options] for kind, options in OPTIONS.items()
}


@click.command()
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--block", "blocks", type=click.Choice(list(VARIANTS)), multiple=True)
def main(corpus: Path, out: Path, blocks: Strings) -> None:
    """Train on CORPUS without its last 20 rows. Runs that are finished in OUT are only scored."""
    out.mkdir(parents=True, exist_ok=True)
    data = f"train_data={listed(real_rows(corpus)[:-HELD_OUT], out / 'train.csv')}"
    for block in blocks or VARIANTS:
        run = out / block
        minutes = train("train_acoustic.py", "acoustic_small", run, data, *SHORT, *VARIANTS[block])
        voice = AcousticVoice.load(run, GRIFFIN_LIM)
        torch.manual_seed(0)
        audios = [voice.speak(text).numpy() for text in EVERYDAY]
        error = misheard(EVERYDAY, audios, voice.sample_rate)
        sounds = [(audio, voice.sample_rate) for audio in audios]
        print(
            f"{block}: {minutes:.1f} minutes, val/mel {logged(run, 'val/mel')[-1]:.3f}, word error "
            f"{error:.1%}, Distill-MOS {predicted_mos(sounds).overall:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
