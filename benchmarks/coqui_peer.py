"""Runs the HiFi-GAN trainer of the `coqui-tts` package (MPL, installed apart)."""

from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("audio", type=click.Path(path_type=Path))
@click.option("--steps", type=int, required=True)
def main(audio: Path, steps: int) -> None:
    """Train on the WAV files in AUDIO, all in one batch."""
    from trainer import Trainer, TrainerArgs
    from TTS.vocoder.configs import HifiganConfig
    from TTS.vocoder.models.gan import GAN

    def print_step(trainer: Any) -> None:
        print(f"| epoch {trainer.total_steps_done} |", flush=True)

    files = [str(path) for path in sorted(audio.glob("*.wav"))]
    # Its defaults are V1 with both kinds of discriminator. All steps lie in one of its epochs,
    # so that it saves nothing in between.
    config = HifiganConfig(
        batch_size=len(files),
        seq_len=8192,
        epochs=1,
        steps_to_start_discriminator=0,
        run_eval=False,
        num_loader_workers=0,
        mixed_precision=False,
        output_path=str(audio.with_name("coqui")),
    )
    config.audio.do_trim_silence = False
    Trainer(
        TrainerArgs(),
        config,
        config.output_path,
        model=GAN(config),
        train_samples=files * steps,
        eval_samples=files,
        parse_command_line_args=False,
        callbacks={"on_train_step_end": print_step},
    ).fit()


if __name__ == "__main__":
    main()
