"""Time and memory of prepare_data.py on large corpora: python benchmarks/corpus_scale.py SPEECH

Each row has a different excerpt of the corpus SPEECH, and a different text. Files and cache
take 88 kB per second of audio: 17 GB for 130,000 rows.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import soundfile
from common import measured, real_rows

EXCERPTS = 300


def write_corpus(folder: Path, source: Path, rows: int, seconds: float) -> None:
    originals = real_rows(source)[:EXCERPTS]
    words = sorted({word for row in originals for word in row.text.split() if word.isalpha()})
    recordings = [soundfile.read(row.audio, dtype="int16") for row in originals]
    random = np.random.default_rng(0)
    (folder / "wavs").mkdir(parents=True)
    with (folder / "metadata.csv").open("w", encoding="utf-8") as lines:
        for number in range(rows):
            turn, index = divmod(number, len(recordings))
            audio, rate = recordings[index]
            excerpt = np.resize(audio[turn:], int(seconds * rate))
            soundfile.write(folder / "wavs" / f"clip{number}.wav", excerpt, rate)
            chosen = random.integers(len(words), size=round(2.3 * seconds))
            text = " ".join(words[word_id] for word_id in chosen)
            lines.write(f"clip{number}|{text}.|{text}.\n")


@click.command(context_settings={"show_default": True})
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.option("--rows", "sizes", multiple=True, default=(13_000, 130_000), type=int)
@click.option("--seconds", default=1.5, help="The length of each clip.")
def main(speech: Path, sizes: tuple[int, ...], seconds: float) -> None:
    for rows in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            corpus, out = folder / "corpus", folder / "out"
            write_corpus(corpus, speech, rows, seconds)
            for state in ("first run", "cached", "cached", "cached"):
                usage = measured("prepare_data.py", corpus, "--out", out, cache=folder)
                kept = len((out / "manifest.jsonl").read_bytes().splitlines())
                print(f"{rows:,} rows ({kept:,} kept), {state}: {usage}", flush=True)


if __name__ == "__main__":
    main()
