"""Trains aligners from scratch, and compares their boundaries on unseen clips with references."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import soundfile
from common import OVERRIDES, ROOT, Strings, measured, real_rows, set_flags
from rapidfuzz.distance import Levenshtein

from data.textgrid_reading import read_textgrid
from data.textgrids import Interval

PAUSE_SECONDS = 0.1  # shorter ones in the references are not counted as missed


class Labelled(NamedTuple):
    audio: Path
    text: str
    reference: list[Interval]  # without the pauses


class Task(NamedTuple):
    read: Callable[[Path], list[Labelled]]
    held_out: int  # how many of its last clips are the test set
    tier: str
    settings: Sequence[str]


def slt(speech: Path) -> list[Labelled]:
    corpus = speech / "cmu_arctic/cmu_us_slt_arctic"
    clips = []
    for row in real_rows(corpus):
        lines = (corpus / "lab" / f"{row.id}.lab").read_text().splitlines()[1:]
        ends, _, phones = zip(*map(str.split, lines), strict=True)
        spans = map(Interval, map(float, ("0", *ends)), map(float, ends), phones)
        clips.append(_with_phones(row.audio, [span for span in spans if span.label != "pau"]))
    return clips


def ljspeech(speech: Path) -> list[Labelled]:
    corpus = speech / "LJSpeech-1.1"
    return [
        Labelled(row.audio, row.spoken, _spoken(corpus / f"TextGrid/{row.id}.TextGrid", "words"))
        for row in real_rows(corpus)
    ]


def emodb(speech: Path) -> list[Labelled]:
    """A stop's burst and aspiration join its closure. Rows with only a diacritic are skipped."""
    corpus = speech / "emodb"
    clips = []
    for row in real_rows(corpus):
        content = (corpus / f"lablaut/{row.id}xx.lablaut").read_text("latin-1")
        rows = re.findall(r"(?m)^ *([\d.]+) +-?\d+ ([^\s+!-]\S*)", content)
        rows = [(float(time), label.lstrip("_")) for time, label in rows if "asp" not in label]
        spans = [
            Interval(start, end, label.replace("?", "ʔ"))
            for (start, label), (end, _) in pairwise(rows)
        ]
        if spans:  # one clip has no labels; a bracket marks a pause
            clips.append(_with_phones(row.audio, [span for span in spans if span.label[0] != "("]))
    # By sentence, so that the held-out ones have every speaker and emotion.
    return sorted(clips, key=lambda clip: clip.audio.stem[2:])


PHONES = ["text.phonemizer=none"]
TASKS = {
    "slt": Task(slt, 40, "phones", PHONES),
    "ljspeech": Task(ljspeech, 20, "words", []),
    "ljspeech-letters": Task(ljspeech, 20, "words", ["text.phonemizer=characters"]),
    "emodb": Task(emodb, 30, "phones", PHONES),
}


@click.group(context_settings={"show_default": True})
def main() -> None:
    """SPEECH is the folder that holds the corpora."""


@main.command()
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--task", "names", type=click.Choice(list(TASKS)), multiple=True)
@click.option("--recipe", default="aligner.yml")
@OVERRIDES
def boundaries(speech: Path, out: Path, names: Strings, recipe: str, overrides: Strings) -> None:
    """Measure boundary errors. Each task's folder in OUT is made anew, with an empty cache."""
    for name in names or TASKS:
        task = TASKS[name]
        folder = out / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        clips = task.read(speech)
        train, test = clips[: -task.held_out], clips[-task.held_out :]
        settings = [f"train_data={listed(train, folder / 'train.txt')}", "max_minutes=4.5"]
        settings += [f"log_dir={folder / 'run'}", *task.settings, *overrides]
        options = "-p", ROOT / "Configs" / recipe, *set_flags(settings)
        usage = measured("train_aligner.py", *options, cache=folder)
        unseen = listed(test, folder / "test.txt")
        measured("align.py", folder / "run", unseen, "--out", folder / "grids", cache=folder)
        errors, pauses = boundary_errors(test, folder / "grids", task.tier)
        print(
            f"{name}: trained in {usage.seconds:.0f} s; mean error {errors.mean():.1f} ms, "
            f"{np.mean(errors <= 25):.1%} within 25 ms, over {len(errors):,} of "
            f"{sum(2 * len(clip.reference) for clip in test):,} boundaries; "
            f"found {sum(pauses)} of {len(pauses)} pauses",
            flush=True,
        )


@main.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def corpus(corpus: Path, out: Path) -> None:
    """Time an aligner on English CORPUS, and see if wrong transcripts rank low. OUT must be new."""
    out.mkdir(parents=True)
    clips = [Labelled(row.audio, row.spoken, []) for row in real_rows(corpus)]
    seconds = sum(soundfile.info(clip.audio).duration for clip in clips)
    spoilt = defaultdict(list)
    for number, index in enumerate(range(0, len(clips) - 1, len(clips) // 30)[:30]):
        words = clips[index].text.split()
        kind, text = [
            ("another clip's text", clips[index + 1].text),
            ("the last third missing", " ".join(words[: 2 * len(words) // 3])),
            ("one word wrong", " ".join([*words[:2], "newspaper", *words[3:]])),
        ][number % 3]
        clips[index] = clips[index]._replace(text=text)
        spoilt[kind].append(clips[index].audio.stem)
    listing = listed(clips, out / "list.txt")
    settings = set_flags([f"train_data={listing}", f"log_dir={out / 'run'}", "max_minutes=4.5"])
    usage = measured("train_aligner.py", "-p", ROOT / "Configs/aligner.yml", *settings, cache=out)
    print(f"Training on {seconds / 60:.0f} minutes: {usage}")
    for state, cache in (("empty", out / "empty"), ("training's", out)):
        usage = measured("align.py", out / "run", listing, "--out", out / "grids", cache=cache)
        print(f"align.py, {state} cache: {usage}; {seconds / usage.seconds:.0f}x real time")
    records = map(json.loads, (out / "grids/alignments.jsonl").read_text("utf-8").splitlines())
    ranked = [record["id"] for record in sorted(records, key=lambda record: record["confidence"])]
    for kind, names in spoilt.items():
        places = sorted(ranked.index(name) + 1 for name in names if name in ranked)
        print(f"With {kind}, places from the worst of {len(ranked):,}: {places}")


def boundary_errors(
    clips: Sequence[Labelled], grids: Path, tier: str
) -> tuple[np.ndarray, list[bool]]:
    """Returns the errors in ms at both ends of matching labels, and if each pause was found."""
    errors, pauses = [], []
    for audio, _, reference in clips:
        aligned = _spoken(grids / f"{audio.stem}.TextGrid", tier)
        labels = ([span.label.lower() for span in spans] for spans in (aligned, reference))
        for first, second, size in Levenshtein.opcodes(*labels).as_matching_blocks():
            pairs = list(zip(aligned[first:], reference[second : second + size], strict=False))
            for span, true in pairs:
                errors += [span.start - true.start, span.end - true.end]
            for (before, true_before), (span, true) in pairwise(pairs):
                if true.start - true_before.end >= PAUSE_SECONDS:
                    pauses.append(span.start > before.end)
    return 1000 * np.abs(errors).round(9), pauses


def _with_phones(audio: Path, reference: list[Interval]) -> Labelled:
    return Labelled(audio, " ".join(span.label for span in reference), reference)


def _spoken(path: Path, tier: str) -> list[Interval]:
    return [span for span in read_textgrid(path).tier(tier) if span.label]


def listed(clips: Sequence[Labelled], path: Path) -> Path:
    path.write_text("".join(f"{clip.audio.resolve()}|{clip.text}\n" for clip in clips), "utf-8")
    return path


if __name__ == "__main__":
    main()
