"""Trains the quick voice on EmoDB, and scores what `piper` says in everyday German with it."""

from pathlib import Path

import click
import soundfile
from common import OVERRIDES, Strings, real_rows, run_script, train
from listening import EVERYDAY_GERMAN, misheard
from quick_voice import spoken_by_piper

from inference.scoring.judges.naturalness import predicted_enjoyment, predicted_mos

_RECORDINGS = 24


@click.command(context_settings={"show_default": True})
@click.argument("emodb", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--steps", type=int, default=1500)
@OVERRIDES
def main(emodb: Path, out: Path, steps: int, overrides: Strings) -> None:
    """Train on all of EMODB, in OUT. The voice then speaks as the first of its actors."""
    rows = real_rows(emodb)
    run, voice = out / "run", out / "voice.onnx"
    settings = f"train_data={emodb}", "text.language=de", f"max_steps={steps}", *overrides
    train("train_vits.py", "vits_quick", run, *settings)
    run_script("export.py", run, "--format=piper", "-o", voice)

    recorded_rows = [row for row in rows if row.speaker == rows[0].speaker][:_RECORDINGS]
    recorded = [soundfile.read(row.audio, dtype="float32") for row in recorded_rows]
    readings = {
        "recordings": ([row.spoken for row in recorded_rows], recorded),
        "voice": (EVERYDAY_GERMAN, spoken_by_piper(voice, EVERYDAY_GERMAN)),
    }
    for name, (texts, sounds) in readings.items():
        mos, enjoyment = predicted_mos(sounds).overall, predicted_enjoyment(sounds).overall
        word_error = misheard(texts, [audio for audio, _ in sounds], sounds[0][1], language="de")
        print(f"{name}: mos {mos:.3f}, enjoyment {enjoyment:.3f}, word_error {word_error:.3f}")


if __name__ == "__main__":
    main()
