"""Runs the trainer of the `piper-tts` package (GPL, installed apart) on clips that we prepared."""

import sys
import types
from pathlib import Path
from typing import Any

import click
import monotonic_align.core


def piper_model(**settings: Any) -> Any:
    """Piper's Lightning module; its defaults are the "medium" networks."""
    # The wheel ships its alignment search uncompiled. This is the same Cython routine.
    package = "piper.train.vits.monotonic_align.monotonic_align"
    sys.modules.setdefault(package, types.ModuleType(package))
    sys.modules.setdefault(f"{package}.core", monotonic_align.core)
    from piper.train.vits.lightning import VitsModel

    return VitsModel(mos_metric=None, **settings)


@click.command()
@click.argument("clips", type=click.Path(path_type=Path))
@click.option("--batch-size", type=int, required=True)
@click.option("--epochs", type=int, required=True)
def main(clips: Path, batch_size: int, epochs: int) -> None:
    """Train on the N.tokens.pt, N.audio.pt and N.spectrogram.pt files in CLIPS."""
    import lightning
    from piper.train.vits.dataset import CachedUtterance, UtteranceCollate, VitsDataset
    from torch.utils.data import DataLoader

    class EpochLines(lightning.Callback):
        def on_train_epoch_end(self, trainer: lightning.Trainer, *_: object) -> None:
            print(f"| epoch {trainer.current_epoch + 1} |", flush=True)

    lightning.seed_everything(0)
    model = piper_model(batch_size=batch_size)
    utterances = [
        CachedUtterance(
            clips / f"{n}.tokens.pt", clips / f"{n}.audio.pt", clips / f"{n}.spectrogram.pt"
        )
        for n in range(len(list(clips.glob("*.tokens.pt"))))
    ]
    # As Piper's data module builds it, less the worker process, which would count as its memory.
    collate = UtteranceCollate(is_multispeaker=False, segment_size=model.hparams.segment_size)
    loader = DataLoader(VitsDataset(utterances), batch_size, shuffle=True, collate_fn=collate)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        callbacks=[EpochLines()],
    )
    trainer.fit(model, loader)


if __name__ == "__main__":
    main()
