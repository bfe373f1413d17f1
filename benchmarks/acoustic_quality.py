"""Trains an acoustic model from scratch, and scores it on sentences that it never saw."""

import math
from pathlib import Path

import click
import numpy as np
import torch
from common import HELD_OUT, OVERRIDES, Strings, listed, logged, real_rows, train
from listening import EVERYDAY, word_error

from data.audio.pitch import track_pitch
from inference.acoustic.voice import AcousticVoice
from inference.scoring.judges.naturalness import predicted_enjoyment, predicted_mos
from inference.vocoder import GRIFFIN_LIM

CONTROLS = {"speed": (0.8, 1.25), "pitch": (0.8, 1.25), "energy": (0.5, 2.0)}


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--minutes", type=float, default=15, help="The training command's time limit.")
@click.option("--vocoder", "vocoders", multiple=True, help="A vocoder to score beside Griffin-Lim.")
@click.option("--brief", is_flag=True, help="Score only the everyday sentences.")
@OVERRIDES
def main(
    corpus: Path, out: Path, minutes: float, vocoders: Strings, brief: bool, overrides: Strings
) -> None:
    """Train on CORPUS without its last 20 rows, from an empty cache, in the new folder OUT."""
    out.mkdir(parents=True)
    rows = real_rows(corpus)
    run = out / "run"
    settings = f"train_data={listed(rows[:-HELD_OUT], out / 'train.csv')}", *overrides
    taken = train("train_acoustic.py", "acoustic_small", run, f"max_minutes={minutes}", *settings)
    print(f"{logged(run, 'step')[-1]} steps in {taken:.1f} minutes in all")
    print(f"Validation mel loss: {', '.join(f'{loss:.3f}' for loss in logged(run, 'val/mel'))}")

    for name in (GRIFFIN_LIM, *vocoders):
        voice = AcousticVoice.load(run, name)
        print(f"Word error, {name}, everyday sentences: {word_error(voice, EVERYDAY, True):.1%}")
        print(f"Naturalness, {name}, everyday sentences: {naturalness(voice)}")
        if not brief:
            held_out = [row.spoken for row in rows[-HELD_OUT:]]
            print(f"Word error, {name}, held-out sentences: {word_error(voice, held_out):.1%}")
    if not brief:
        voice = AcousticVoice.load(run, GRIFFIN_LIM)
        plain = measure_controls(voice)
        for name, factors in CONTROLS.items():
            ratios = (
                measure_controls(voice, **{name: gain})[name] / plain[name] for gain in factors
            )
            print(f"--{name} {factors} gives ({', '.join(f'{ratio:.2f}' for ratio in ratios)})")


def naturalness(voice: AcousticVoice) -> str:
    torch.manual_seed(0)
    sounds = [(voice.speak(text).numpy(), voice.sample_rate) for text in EVERYDAY]
    mos, enjoyment = predicted_mos(sounds), predicted_enjoyment(sounds)
    return f"Distill-MOS {mos.overall:.2f}, enjoyment {enjoyment.overall:.2f}"


def measure_controls(voice: AcousticVoice, **controls: float) -> dict[str, float]:
    """Measures the speed, pitch and energy in the audio of ten sentences."""
    torch.manual_seed(0)
    audio = np.concatenate([voice.speak(text, None, **controls).numpy() for text in EVERYDAY[:10]])
    pitch, voiced = track_pitch(audio, voice.card.audio)
    level = math.sqrt(np.square(audio).mean())
    return {"speed": 1 / len(audio), "pitch": float(np.median(pitch[voiced])), "energy": level}


if __name__ == "__main__":
    main()
