"""train_aligner.py and align.py, on tones whose boundaries are known, and on real speech."""

import json
import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import parselmouth
import pytest
import soundfile
from alignment import boundary_errors, listed, slt
from forks import ON_CPU, two_processes
from parselmouth.praat import call as praat
from run_folders import metrics, same_at_step
from support import call, fails, read_lines, recipe_arguments, run, run_forked, succeeds

import align
import synthesize
import train_aligner
from data.textgrid_reading import read_textgrid
from data.textgrids import Interval, frame_durations
from utils.model_folder import read_notes

RATE = 16000
PITCHES = {"a": 300, "e": 700, "i": 1300, "o": 2200, "u": 3500}
SHORT = ["max_steps=140", "optimizer_params.cycle_steps=140", "save_every=130", "batch_size=8"]
RECIPE_SETTINGS = {
    "aligner": ["guidance_steps=60", "optimizer_params.parts.states.start_step=80"],
    "aligner_attention": [
        *("guidance_steps=45", "binarisation_start=110"),
        "optimizer_params.parts.states.start_step=35",
    ],
}
# On so few and such long phones, attention learns what makes its loss fall, but not the boundaries.
gaussian_alone = pytest.mark.parametrize("learnt", ["aligner"], indirect=True)


def arguments(corpus, folder, *overrides, recipe="aligner"):
    settings = "max_minutes=null", "text.phonemizer=characters", "validation_samples=0", *SHORT
    return recipe_arguments(recipe, corpus, folder, *settings, *RECIPE_SETTINGS[recipe], *overrides)


def train(corpus, folder, *overrides, recipe="aligner"):
    return call(train_aligner.main, *arguments(corpus, folder, *overrides, recipe=recipe))


def run_align(model, corpus, out, *options):
    return call(align.main, model, corpus, "--out", out, *options)


class Tones(NamedTuple):
    corpus: Path  # a `path|phonemes|speaker` list
    phones: dict[str, list[Interval]]  # the true ones, by clip

    def absolute_lines(self):
        return [f"{self.corpus.parent}/{line}" for line in self.corpus.read_text().splitlines()]


class Learnt(NamedTuple):
    recipe: str
    folder: Path


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A corpus in which each phone is a tone. No text marks a pause."""
    folder = tmp_path_factory.mktemp("tones")
    random = np.random.default_rng(0)
    phones = {}
    lines = []
    for number in range(32):
        letters = "".join(random.permutation(list(PITCHES)))
        words = [letters[:2], letters[2:], letters[1::2]]
        pause = [""] if number % 2 else []
        labels = ["", *words[0], *pause, *words[1], *words[2], ""]
        sizes = [random.integers(*((1200, 2600) if label else (2500, 5000))) for label in labels]
        pieces = [
            0.3 * np.sin(2 * np.pi * PITCHES.get(label, 0) * np.arange(size) / RATE)
            for label, size in zip(labels, sizes, strict=True)
        ]
        audio = np.concatenate(pieces) + random.normal(0, 0.002, sum(sizes))
        soundfile.write(folder / f"{number}.wav", audio, RATE)
        ends = np.cumsum(sizes) / RATE
        phones[str(number)] = list(map(Interval, [0, *ends], ends, labels))
        lines.append(f"{number}.wav|{' '.join(words)}|{number % 3}\n")
    (folder / "list.txt").write_text("".join(lines))
    return Tones(folder / "list.txt", phones)


@pytest.fixture(scope="module", params=RECIPE_SETTINGS)
def learnt(request, tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligner") / "run"
    succeeds(train(tones.corpus, folder, "validation_samples=1", recipe=request.param))
    return Learnt(request.param, folder)


@gaussian_alone
def test_it_finds_the_boundaries_and_the_pauses(learnt, tones, tmp_path):
    succeeds(run_align(learnt.folder, tones.corpus, tmp_path))
    records = read_lines(tmp_path / "alignments.jsonl")
    assert [record["id"] for record in records] == list(tones.phones)
    errors = []
    for record, line in zip(records, tones.corpus.read_text().splitlines(), strict=True):
        truth = tones.phones[record["id"]]
        file = tmp_path / f"{record['id']}.TextGrid"
        grid = read_textgrid(file)
        phones, words = grid.tiers["phones"], grid.tiers["words"]
        assert [phone.label for phone in phones] == record["phones"]
        assert [phone.label for phone in truth] == record["phones"]
        errors += [abs(found.end - true.end) for found, true in zip(phones, truth, strict=True)]
        assert [word.label for word in words if word.label] == line.split("|")[1].split()
        assert {word.end for word in words} <= {phone.end for phone in phones}
        frames = round(truth[-1].end * RATE) // 160
        assert record["durations"] == frame_durations(phones, 100, frames)
        assert praat(parselmouth.read(str(file)), "Get end time") == pytest.approx(truth[-1].end)
    assert np.mean(errors) < 0.02


def test_each_epoch_has_its_losses_and_the_best_is_kept(learnt):
    recipe, folder = learnt
    name = "likelihood" if recipe == "aligner" else "forward_sum"
    records = metrics(folder)
    epochs = [record for record in records if f"train/epoch_{name}" in record]
    assert [record["train/epoch"] for record in epochs] == list(range(1, 36))
    assert epochs[-1][f"val/{name}"] < epochs[0][f"val/{name}"]
    best = read_notes(folder / "best/model.safetensors")["loss"]
    assert best == min(record[f"val/{name}"] for record in epochs)
    plots = {path.stem.rpartition("_")[2] for path in folder.glob("samples/step_140/*.png")}
    assert plots == ({"phones"} if recipe == "aligner" else {"phones", "attention"})


def test_it_resumes_exactly_in_the_middle_of_an_epoch(learnt, tones, tmp_path):
    folder = shutil.copytree(learnt.folder, tmp_path / "run")
    succeeds(train(tones.corpus, folder, "resume_from=step_130", recipe=learnt.recipe))
    assert same_at_step(140, folder, learnt.folder)


@gaussian_alone
def test_a_wrong_transcript_is_listed_first_and_no_clip_is_lost_in_silence(learnt, tones, tmp_path):
    lines = tones.absolute_lines()
    path, text, _ = lines[4].split("|")
    lines[4] = f"{path}|{text[::-1]}|0"
    lines[5] = lines[5].replace("5.wav", "absent.wav")
    (tmp_path / "list.txt").write_text("\n".join(lines))
    output = succeeds(run_align(learnt.folder, tmp_path / "list.txt", tmp_path / "out"))
    assert "list.txt, line 5)" in output.partition("far below it:")[2].splitlines()[1]
    assert [clip["line"] for clip in read_lines(tmp_path / "out/rejected.jsonl")] == [6]
    assert len(list(tmp_path.glob("out/*.TextGrid"))) == 31


def test_a_new_phone_is_named_when_aligning_and_learnt_from_a_pretrained_model(
    learnt, tones, tmp_path
):
    recipe, folder = learnt
    corpus = tmp_path / "list.txt"
    corpus.write_text("\n".join(line.replace(" a", " x") for line in tones.absolute_lines()))
    assert "never met x" in succeeds(run_align(folder, corpus, tmp_path / "out"))
    assert any("x" in clip["phones"] for clip in read_lines(tmp_path / "out/alignments.jsonl"))
    settings = f"pretrained_model={folder}", "load_only_params=false", "max_steps=null", "epochs=1"
    output = succeeds(train(corpus, tmp_path / "run", *settings, recipe=recipe))
    assert "Grown by 1 symbol ('x')" in output
    assert "optimisers' state" in output
    assert "step 4 by epochs" in output


@gaussian_alone
def test_align_takes_a_runs_config_and_other_pauses_and_minds_what_is_there(
    learnt, tones, tmp_path
):
    config = learnt.folder / "config.yml"
    align_with = partial(run_align, learnt.folder, tones.corpus, tmp_path, "-p", config)
    grid = tmp_path / f"{next(iter(tones.phones))}.TextGrid"
    grid.write_text("another tool's")
    assert f"edited since: {grid.name}" in fails(align_with())
    grid.unlink()
    succeeds(align_with())
    grid.write_text("corrected")
    assert "wrote 31 TextGrids" in succeeds(align_with("--set=model.pauses.cost=1e6"))
    assert grid.read_text() == "corrected"
    assert not any("" in clip["phones"][1:-1] for clip in read_lines(tmp_path / "alignments.jsonl"))
    assert "an earlier run's" in succeeds(align_with("--set=dataset_params.max_seconds=1.7"))
    assert "the model's is 160" in align_with("--set=audio.hop_length=256").output


@gaussian_alone
def test_no_id_leads_a_textgrid_out_of_its_folder(learnt, tones, tmp_path):
    ids = ["../other/talk", "x" * 300, str(tmp_path / "absolute")]
    with (tmp_path / "manifest.jsonl").open("w") as manifest:
        for clip_id, line in zip(ids, tones.absolute_lines(), strict=False):
            audio, text, _ = line.split("|")
            record = {"id": clip_id, "audio": audio, "text": text, "offset": 0}
            print(json.dumps(record), file=manifest)
    succeeds(run_align(learnt.folder, tmp_path / "manifest.jsonl", tmp_path / "a/out"))
    assert [path.parent for path in tmp_path.rglob("*.TextGrid")] == [tmp_path / "a/out"] * 3
    assert [clip["id"] for clip in read_lines(tmp_path / "a/out/alignments.jsonl")] == ids


@gaussian_alone
def test_models_of_another_kind_are_refused(learnt, trained, tones, tmp_path):
    results = [
        run_align(trained, tones.corpus, tmp_path / "out"),
        call(synthesize.main, learnt.folder, "--text=Hi", "-o", tmp_path / "a.wav"),
        train(tones.corpus, tmp_path, f"pretrained_model={trained}"),
    ]
    assert all("of kind" in fails(result) for result in results)
    inside = run_align(learnt.folder, tones.corpus, tones.corpus.parent)
    assert "would write into the corpus" in inside.output


def test_both_scripts_launch_and_two_processes_train_in_bf16(tones, tmp_path):
    folder = tmp_path / "run"
    launch = *two_processes(), "--mixed_precision=bf16", "train_aligner.py"
    settings = "optimizer_params.parts.states.start_step=3", "max_steps=6"
    settings += "text.phonemizer=espeak", "text.language=en-us"
    output = run_forked(*launch, *arguments(tones.corpus, folder, *settings), **ON_CPU)
    assert "2 processes, precision bf16" in output
    options = "--out", tmp_path / "out", "--set=text.language=en-us"
    assert "32 TextGrids" in run("align.py", folder, tones.corpus, *options)


@pytest.mark.parametrize(("recipe", "share"), [("aligner", 0.85), ("aligner_attention", 0.7)])
def test_it_learns_real_speech(speech, tmp_path, recipe, share):
    """This takes a quarter of the benchmark's steps, so the bar is lower than its figure."""
    clips = slt(speech)[:140]
    seen = listed(clips[:120], tmp_path / "seen.txt")
    unseen = listed(clips[120:], tmp_path / "unseen.txt")
    succeeds(train(seen, tmp_path / "run", "text.phonemizer=none", recipe=recipe))
    succeeds(run_align(tmp_path / "run", unseen, tmp_path / "grids"))
    errors, _ = boundary_errors(clips[120:], tmp_path / "grids", "phones")
    assert len(errors) > 1000
    assert np.mean(errors <= 25) > share
