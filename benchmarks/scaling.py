"""Time and peak memory as a clip grows to the limit: python benchmarks/scaling.py SPEECH

Each clip joins the first rows of the corpus SPEECH, which must hold ten minutes. Every figure
includes Python's start, so the costs are linear if they rise evenly from the first length's.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import soundfile
from common import ROOT, first_minutes, listed, measured, measured_command, real_rows, set_flags

from data.rows import Row

RECIPES = ("aligner", "aligner_attention")
ANY_LENGTH = "dataset_params.max_seconds=600"
# What score.py does for mel_cepstral_distortion and pitch_error, against a slower reading.
DISTANCES = f"""
import sys, soundfile
sys.path.insert(0, {str(ROOT)!r})
from inference.scoring.judges.distances import contours, distances
audio, rate = soundfile.read(sys.argv[1], dtype="float32")
distances(contours(audio, rate), contours(audio, rate * 9 // 10))
"""


def write_joined(rows: Sequence[Row], folder: Path) -> Path:
    """A corpus of one clip. It is written in pieces, since a child's peak starts from ours."""
    folder.mkdir()
    rate = soundfile.info(rows[0].audio).samplerate
    with soundfile.SoundFile(folder / "joined.wav", "w", rate, 1) as file:
        for row in rows:
            file.write(soundfile.read(row.audio, always_2d=True)[0][:, 0])
    text = " ".join(row.spoken for row in rows)
    (folder / "metadata.csv").write_text(f"joined.wav|{text}\n", encoding="utf-8")
    return folder


def train_aligner(recipe: str, corpus: Path, run: Path, *settings: str) -> object:
    flags = set_flags([f"train_data={corpus}", f"log_dir={run}", "validate_every=null", *settings])
    recipe_path = ROOT / f"Configs/{recipe}.yml"
    return measured("train_aligner.py", "-p", recipe_path, *flags, cache=run.parent)


@click.command(context_settings={"show_default": True})
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", "lengths", multiple=True, default=(30, 300, 600), type=int)
def main(speech: Path, lengths: tuple[int, ...]) -> None:
    rows = real_rows(speech)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        short_clips = listed(first_minutes(rows, 10), folder / "short.csv")
        for recipe in RECIPES:  # an untrained aligner strays, and so would widen its search
            train_aligner(recipe, short_clips, folder / recipe, "batch_seconds=20")
        for length in lengths:
            corpus = write_joined(first_minutes(rows, length / 60), folder / f"corpus{length}")
            out = folder / f"out{length}"  # with an empty cache for each command
            flags = set_flags([ANY_LENGTH])
            usages: dict[str, object] = {}
            for recipe in RECIPES:
                arguments = folder / recipe, corpus, "--out", out / recipe / "grids", *flags
                usages[f"align.py, {recipe}"] = measured("align.py", *arguments, cache=out / recipe)
            arguments = corpus, "--out", out / "prepared", *flags
            usages["prepare_data.py"] = measured("prepare_data.py", *arguments, cache=out)
            settings = ANY_LENGTH, "max_steps=1", f"pretrained_model={folder / 'aligner'}"
            run = out / "training/run"
            usages["train_aligner.py, one step"] = train_aligner("aligner", corpus, run, *settings)
            command = [sys.executable, "-c", DISTANCES, corpus / "joined.wav"]
            usages["score.py's distances"] = measured_command(command, out)
            seconds = soundfile.info(corpus / "joined.wav").duration
            for label, usage in usages.items():
                print(f"{seconds:.0f} s, {label}: {usage}", flush=True)


if __name__ == "__main__":
    main()
