"""Time and memory of prepare_data.py on large corpora: python benchmarks/corpus_scale.py SPEECH

Each row has its own file, a link to one of a few hundred excerpts of the corpus SPEECH, and its own
text. Nothing is shared between rows in the cache, which needs 44 kB per second of audio.
"""

import itertools
import os
import tempfile
from pathlib import Path

import click
import numpy as np
import soundfile
from common import measured, real_rows

from data.audio import downmix, read_recording

EXCERPTS = 300


def write_corpus(folder: Path, source: Path, rows: int, seconds: float) -> None:
    originals = real_rows(source)[:EXCERPTS]
    words = sorted({word for row in originals for word in row.text.split() if word.isalpha()})
    (folder / "wavs").mkdir(parents=True)
    for number, row in enumerate(originals):
        recording = read_recording(row.audio, 30)
        audio = np.resize(downmix(recording.samples), int(seconds * recording.sample_rate))
        soundfile.write(folder / "wavs" / f"clip{number}.wav", audio, recording.sample_rate)
    random = np.random.default_rng(0)
    with (folder / "metadata.csv").open("w", encoding="utf-8") as lines:
        for number, original in zip(range(rows), itertools.cycle(range(len(originals)))):
            if number != original:
                os.link(folder / f"wavs/clip{original}.wav", folder / f"wavs/clip{number}.wav")
            chosen = random.integers(len(words), size=round(2.3 * seconds))
            lines.write(f"clip{number}|{' '.join(words[index] for index in chosen)}.\n")


@click.command(context_settings={"show_default": True})
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.option("--rows", "sizes", multiple=True, default=(13_000, 130_000), type=int)
@click.option("--seconds", default=1.5, help="The length of each clip.")
def main(speech: Path, sizes: tuple[int, ...], seconds: float) -> None:
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_corpus(folder / "corpus", speech, rows, seconds)
            for state in ("first run", "cached"):
                usage = measured(
                    "prepare_data.py", folder / "corpus", "--out", folder / "out", cache=folder
                )
                kept = len((folder / "out" / "manifest.jsonl").read_bytes().splitlines())
                print(f"{rows:,} rows ({kept:,} kept), {state}: {usage}", flush=True)


if __name__ == "__main__":
    main()
