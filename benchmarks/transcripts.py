"""Transcribing and checking English, measured: python benchmarks/transcripts.py --help"""

import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import jiwer
import numpy as np
import soundfile
from common import measured, real_rows

from data.rows import Row
from inference.recognition import WHISPER, Recogniser
from inference.transcription import CLIPS_AT_ONCE
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

corpus_argument = click.argument("corpus", type=click.Path(exists=True, path_type=Path))


@click.group(context_settings={"show_default": True})
def main() -> None:
    """CORPUS is mono English speech at one sample rate, with true transcripts."""


@main.command()
@corpus_argument
@click.option("--clips", default=40)
def transcribe(corpus: Path, clips: int) -> None:
    """Join clips with pauses of 0.4 to 1.5 s, and score the corpus that is made of that file."""
    rows = real_rows(corpus)[:clips]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recording, out = folder / "long.flac", folder / "out"
        seconds = join(rows, np.random.default_rng(0).uniform(0.4, 1.5, clips), recording)
        usage = measured("prepare_data.py", recording, "--out", out, "--transcribe", cache=folder)
        manifest = records(out / "manifest.jsonl")
        spans = json.loads((out / "transcribed.json").read_bytes())["recordings"]["long"]["spans"]
        audio, rate = soundfile.read(recording)
    energy = np.square(audio)
    kept = sum(energy[round(start * rate) : round(end * rate)].sum() for start, end in spans)
    error = jiwer.wer(words(row.text for row in rows), words(row["text"] for row in manifest))
    lengths = [end - start for start, end in spans]
    span = f"{min(lengths):.1f} to {max(lengths):.1f} s"
    print(f"{seconds:.0f} s became {len(manifest)} clips of {span}")
    print(f"Word error {error:.1%}; the clips hold {kept / energy.sum():.3%} of the energy")
    print(f"{usage}; {seconds / usage.seconds:.1f}x real time")


@main.command()
@corpus_argument
@click.option("--clips", default=16)
@click.option("--language", default="en")
def padding(corpus: Path, clips: int, language: str) -> None:
    """The word error of --transcribe's shared padding, beside that of Whisper's whole window."""
    tune_cpu(kernels=KERNELS_TO_INFER)
    rows = real_rows(corpus)
    rows = rows[:: len(rows) // clips][:clips]
    recogniser = Recogniser(WHISPER, language)
    audio = [soundfile.read(row.audio, dtype="float32") for row in rows]
    batches = [audio[start : start + CLIPS_AT_ONCE] for start in range(0, clips, CLIPS_AT_ONCE)]
    heard = {
        "Shared padding": [
            text or "" for batch in batches for text in recogniser.transcribe(batch)
        ],
        "Whole window": [recogniser(*clip) for clip in audio],
    }
    truth = [words([row.spoken]) for row in rows]
    for name, texts in heard.items():
        error = jiwer.wer(truth, [words([text]) for text in texts])
        print(f"{name}: {error:.1%} of {len(' '.join(truth).split())} words")


@main.command()
@corpus_argument
@click.option("--clips", default=200)
@click.option("--swapped", default=20)
def check(corpus: Path, clips: int, swapped: int) -> None:
    """Swap transcripts between neighbours in length, so that no speaking rate betrays them."""
    rows = sorted(real_rows(corpus)[:clips], key=lambda row: len(row.text))
    texts = [row.text for row in rows]
    wrong = set()
    for first in 2 * np.random.default_rng(0).choice(len(rows) // 2, swapped // 2, replace=False):
        texts[first], texts[first + 1] = texts[first + 1], texts[first]
        wrong |= {rows[first].id, rows[first + 1].id}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = (f"{row.audio}|{text}\n" for row, text in zip(rows, texts, strict=True))
        (folder / "list.txt").write_text("".join(lines), encoding="utf-8")
        options = ("--out", folder / "out", "--check-transcripts")
        usage = measured("prepare_data.py", folder / "list.txt", *options, cache=folder)
        rejected = {row["id"]: row["reason"] for row in records(folder / "out" / "rejected.jsonl")}
        report = (folder / "out" / "report.html").read_text("utf-8")
    print(f"Caught {len(wrong & rejected.keys())} of {len(wrong)} swapped transcripts")
    false_alarms = len(rejected.keys() - wrong)
    doubted = report.count("<td>doubtful transcript")
    print(f"False alarms: {false_alarms} of {len(rows) - len(wrong)}; doubted: {doubted}")
    shares = re.findall(r"wrong transcript: (\d+)%", " ".join(rejected.values()))
    print(f"Rejected clips differ by {', '.join(sorted(shares, key=int))} percent\n{usage}")


def join(rows: Sequence[Row], pauses: np.ndarray, target: Path) -> float:
    """Write the clips, each followed by its seconds of faint noise. Returns the total seconds."""
    rate = soundfile.info(rows[0].audio).samplerate
    random = np.random.default_rng(0)
    with soundfile.SoundFile(target, "w", rate, 1) as file:
        for row, pause in zip(rows, pauses, strict=True):
            file.write(soundfile.read(row.audio)[0])
            file.write(random.normal(0, 3e-4, int(pause * rate)))
        return float(file.frames / rate)


def records(path: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def words(texts: Iterable[str]) -> str:
    """Lower case without punctuation. Numbers and spellings are not normalised."""
    return " ".join(re.findall(r"[\w']+", " ".join(texts).lower()))


if __name__ == "__main__":
    main()
