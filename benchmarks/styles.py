"""Fine-tunes a published voice with styles on EmoDB, and compares its styles with the actors'."""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import parselmouth
import soundfile
import torch
from common import OVERRIDES, ROOT, Strings, real_rows, run_script, set_flags

from data.audio.measurements import speech_bounds
from inference.voice import Voice

STYLES = ("anger", "sadness")
FRAME_RATE = 22050 / 256
HELD_OUT = 2  # of the corpus's ten sentences, in all their takes
OTHER_SENTENCES = (
    "Der Zug kommt heute wieder viel zu spät.",
    "Ich habe den Schlüssel auf dem Tisch liegen lassen.",
    "Morgen müssen wir sehr früh aufstehen.",
    "Sie hat mir davon nie etwas gesagt.",
    "Das Fenster in der Küche steht noch offen.",
    "Wir haben den ganzen Abend auf dich gewartet.",
)

Figures = dict[tuple[str, str], list[list[float]]]


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--steps", type=int, default=1400)
@OVERRIDES
def main(corpus: Path, out: Path, steps: int, overrides: Strings) -> None:
    """Train in the folder OUT, or continue there, and speak sentences that were not trained on."""
    rows = real_rows(corpus)
    unseen = sorted({row.text for row in rows})[:HELD_OUT]
    out.mkdir(parents=True, exist_ok=True)
    training_rows = [row for row in rows if row.text not in unseen]
    lines = (f"{row.audio}|{row.speaker}|{row.style}|{row.text}\n" for row in training_rows)
    (out / "train.csv").write_text("".join(lines), encoding="utf-8")
    settings = [f"train_data={out / 'train.csv'}", f"log_dir={out / 'run'}", "text.language=de"]
    settings += ["max_minutes=null", f"max_steps={steps}", *overrides]
    run_script("train_vits.py", "-p", ROOT / "Configs/vits_styles.yml", *set_flags(settings))

    recorded: Figures = defaultdict(list)
    for row in rows:
        recorded[row.speaker, str(row.style)].append(_measure(*soundfile.read(row.audio)))
    voice = Voice.load(out / "run")
    spoken: Figures = defaultdict(list)
    for speaker in voice.card.speakers:
        for style in STYLES:
            for number, text in enumerate([*unseen, *OTHER_SENTENCES]):
                torch.manual_seed(number)
                audio = voice.speak(text, speaker, style=style).numpy()
                soundfile.write(out / f"{speaker}_{style}_{number}.wav", audio, voice.sample_rate)
                spoken[speaker, style].append(_measure(audio, voice.sample_rate))

    print("Anger against sadness: pitch (Hz, and semitones), level (dB), and the share of buzz")
    for speaker in voice.card.speakers:
        for source, figures in (("recordings", recorded), ("model", spoken)):
            anger, sadness = (np.nanmean(figures[speaker, style], axis=0) for style in STYLES)
            pitch, level, buzz = zip(anger, sadness, strict=True)
            print(
                f"{speaker} {source:10} | {pitch[0]:3.0f} {pitch[1]:3.0f} "
                f"{12 * np.log2(pitch[0] / pitch[1]):+5.1f} | {level[0]:5.1f} {level[1]:5.1f} "
                f"{level[0] - level[1]:+4.1f} | {buzz[0]:4.0%} {buzz[1]:4.0%}"
            )


def _measure(audio: np.ndarray, rate: int) -> list[float]:
    """The median pitch, the RMS level without the silence at either end, and the share of buzz.

    A failing decoder repeats itself every frame, which a tracker takes for a pitch. Voiced frames
    within 2 Hz of a multiple of that rate are counted as buzz, and left out of the median.
    """
    audio = audio[slice(*speech_bounds(audio, rate))].astype(np.float64)
    track = parselmouth.Sound(audio, rate).to_pitch(pitch_floor=60, pitch_ceiling=600)
    pitch = track.selected_array["frequency"]
    pitch = pitch[pitch > 0]
    buzzes = abs(pitch - FRAME_RATE * np.round(pitch / FRAME_RATE)) < 2
    return [float(np.median(pitch[~buzzes])), float(20 * np.log10(audio.std())), buzzes.mean()]


if __name__ == "__main__":
    main()
