"""Trains a voice with the README's command, exports it, and scores what `piper` says with it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import psutil
import soundfile
from common import (
    HELD_OUT,
    OVERRIDES,
    Strings,
    first_minutes,
    launch_command,
    listed,
    real_rows,
    run_script,
    with_cache_in,
)
from listening import EVERYDAY, TUNING, mean_embedding, misheard

from data.audio.measurements import speech_bounds
from data.rows import Row
from inference.scoring.judges.naturalness import Sound, predicted_enjoyment, predicted_mos
from inference.scoring.judges.similarity import cosine

_REFERENCE_CLIPS = 50
_SECONDS_BETWEEN_READINGS = 3  # of the memory; each takes a twentieth of a second from training


@click.group(context_settings={"show_default": True})
def main() -> None:
    """First `train`, and then `score`."""


@main.command()
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--recipe", default="vits_quick")
@click.option("--minutes", type=float, default=30, help="The command's max_minutes.")
@click.option("--audio-minutes", type=float, default=10, help="The most audio to train on.")
@OVERRIDES
def train(
    corpus: Path, out: Path, recipe: str, minutes: float, audio_minutes: float, overrides: Strings
) -> None:
    """Train on one speaker's CORPUS without its last 20 rows, from an empty cache, in OUT."""
    out.mkdir(parents=True)
    rows = real_rows(corpus)
    listed(rows[-HELD_OUT:], out / "test.csv")
    training_rows = first_minutes(rows[:-HELD_OUT], audio_minutes)
    training_list = listed(training_rows, out / "train.csv")
    # A speaker's manner drifts, so pace and melody are compared with the rows that come next.
    listed(rows[len(training_rows) :][:HELD_OUT], out / "next.csv")

    run = out / "run"
    settings = f"train_data={training_list}", f"max_minutes={minutes}", *overrides
    command = launch_command("train_vits.py", recipe, run, *settings)
    began = time.perf_counter()
    launcher = psutil.Popen(command, env=with_cache_in(out))
    peak_bytes = 0
    while launcher.poll() is None:
        peak_bytes = max(peak_bytes, _memory_of_all(launcher))
        time.sleep(_SECONDS_BETWEEN_READINGS)
    if launcher.returncode:
        raise SystemExit("Training failed.")
    print(f"Took {(time.perf_counter() - began) / 60:.1f} minutes, and {peak_bytes / 1e9:.2f} GB.")


@main.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--tuning", is_flag=True, help="Speak tuning.txt, and spare the test set.")
def score(out: Path, tuning: bool) -> None:
    """Have `piper` speak everyday sentences with the voice that `train` left in OUT."""
    sentences = TUNING if tuning else EVERYDAY
    run_script("export.py", out / "run", "--format=piper", "-o", out / "voice.onnx")
    spoken = spoken_by_piper(out / "voice.onnx", sentences)

    training_rows = real_rows(out / "train.csv")
    references = _read(training_rows[:: -(-len(training_rows) // _REFERENCE_CLIPS)])
    results = {"voice": _scores(spoken, sentences, references)}
    held_out = real_rows(out / "test.csv")
    texts = [row.spoken for row in held_out]
    results["recordings"] = _scores(_read(held_out), texts, references)
    # Pace and melody depend on the text, so the voice reads the recordings' transcripts.
    next_rows = real_rows(out / "next.csv")
    next_texts = [row.spoken for row in next_rows]
    results["next recordings"] = _prosody(_read(next_rows))
    results["their texts"] = _prosody(spoken_by_piper(out / "voice.onnx", next_texts))
    for name, scores in results.items():
        figures = ", ".join(f"{key} {value:.3f}" for key, value in scores.items())
        print(f"{name}: {figures}")


def spoken_by_piper(voice: Path, sentences: Sequence[str]) -> list[Sound]:
    """Has `piper` speak the sentences on one core, and prints the time, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        command = [*one_core, sys.executable, "-m", "piper", "-m", str(voice), "-d", folder]
        began = time.perf_counter()
        text = "\n".join(sentences).encode()
        subprocess.run(command, input=text, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        files = sorted(Path(folder).iterdir(), key=lambda file: int(file.stem))  # clock readings
        sounds = [soundfile.read(file, dtype="float32") for file in files]
    spoken_seconds = sum(len(audio) / sample_rate for audio, sample_rate in sounds)
    print(f"piper spoke {spoken_seconds:.0f} s in {seconds:.1f} s on one core.")
    return sounds


def _scores(
    sounds: Sequence[Sound], texts: Sequence[str], references: Sequence[Sound]
) -> dict[str, float]:
    return {
        "mos": predicted_mos(sounds).overall,
        "enjoyment": predicted_enjoyment(sounds).overall,
        "word_error": misheard(texts, [audio for audio, _ in sounds], sounds[0][1]),
        "similarity": cosine(mean_embedding(sounds), mean_embedding(references)),
    }


def _prosody(sounds: Sequence[Sound]) -> dict[str, float]:
    semitones = np.concatenate([_semitones(*sound) for sound in sounds])
    low, middle, high = np.percentile(semitones, [10, 50, 90])
    return {
        "median_hertz": 2 ** (middle / 12),
        "range_semitones": high - low,
        "speech_seconds": sum(_speech_seconds(*sound) for sound in sounds),
    }


def _semitones(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The pitch in semitones above 1 Hz, tracked by Praat, which no part of training uses."""
    import parselmouth

    track = parselmouth.Sound(audio, sample_rate).to_pitch(pitch_floor=60, pitch_ceiling=450)
    pitch = track.selected_array["frequency"]
    return np.asarray(12 * np.log2(pitch[pitch > 0]))


def _speech_seconds(audio: np.ndarray, sample_rate: int) -> float:
    start, end = speech_bounds(audio, sample_rate)
    return (end - start) / sample_rate


def _read(rows: Sequence[Row]) -> list[Sound]:
    return [soundfile.read(row.audio, dtype="float32") for row in rows]


def _memory_of_all(launcher: psutil.Process) -> int:
    """The bytes of the launcher and its children, with shared pages counted once."""
    try:
        family = launcher, *launcher.children(recursive=True)
        return sum(process.memory_full_info().pss for process in family)
    except psutil.Error:  # one has just ended
        return 0


if __name__ == "__main__":
    main()
