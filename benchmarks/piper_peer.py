"""Runs the trainer of the `piper-tts` package (GPL, installed apart) on clips that we prepared."""

import json
import sys
import types
from pathlib import Path
from typing import Any

import click
import monotonic_align.core

PRECISIONS: dict[str, Any] = {"no": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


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
@click.option("--precision", type=click.Choice(list(PRECISIONS)), default="no")
def main(clips: Path, batch_size: int, precision: str) -> None:
    """Train without end on the N.tokens.pt, N.audio.pt and N.spectrogram.pt files in CLIPS."""
    import lightning
    import psutil
    import torch
    from piper.train.vits.dataset import CachedUtterance, UtteranceCollate, VitsDataset
    from torch.utils.data import DataLoader

    on_gpu = torch.cuda.is_available()
    torch.backends.cuda.matmul.allow_tf32 = True  # as its own command sets it
    (clips / "Piper").mkdir(exist_ok=True)

    class EpochLines(lightning.Callback):
        def on_train_epoch_end(self, trainer: lightning.Trainer, *_: object) -> None:
            used = {"perf/memory_gigabytes": psutil.Process().memory_info().rss / 1e9}
            if on_gpu:
                torch.cuda.synchronize()
                used["perf/gpu_memory_gigabytes"] = torch.cuda.max_memory_reserved() / 1e9
            (clips / "Piper/metrics.jsonl").write_text(json.dumps(used))
            print(f"| epoch {trainer.current_epoch + 1} |", flush=True)

    lightning.seed_everything(0)
    model = piper_model(batch_size=batch_size)
    utterances = [
        CachedUtterance(
            clips / f"{n}.tokens.pt", clips / f"{n}.audio.pt", clips / f"{n}.spectrogram.pt"
        )
        for n in range(len(list(clips.glob("*.tokens.pt"))))
    ]
    # As Piper's data module builds it, but with the workers that ours has: none on a CPU.
    collate = UtteranceCollate(is_multispeaker=False, segment_size=model.hparams.segment_size)
    loader = DataLoader(
        VitsDataset(utterances),
        batch_size,
        shuffle=True,
        collate_fn=collate,
        num_workers=8 if on_gpu else 0,
        persistent_workers=on_gpu,
        pin_memory=on_gpu,
    )
    trainer = lightning.Trainer(
        accelerator="cuda" if on_gpu else "cpu",
        devices=1,
        precision=PRECISIONS[precision],
        max_epochs=-1,
        limit_val_batches=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        callbacks=[EpochLines()],
    )
    trainer.fit(model, loader)


if __name__ == "__main__":
    main()
