"""train_aligner.py and align.py, on tones whose boundaries are known, and on real speech."""

import shutil

import numpy as np
import parselmouth
import pytest
import soundfile
from alignment import boundary_errors, listed, slt
from parselmouth.praat import call as praat
from support import ROOT, call, read_lines, run, same_checkpoint, two_processes

import align
import synthesize
import train_aligner
from data.textgrid_reading import read_textgrid
from data.textgrids import Interval, frame_durations
from utils.model_folder import read_notes

RATE = 16000
PITCHES = {"a": 300, "e": 700, "i": 1300, "o": 2200, "u": 3500}
SHORT = ["max_steps=140", "optimizer_params.cycle_steps=140", "save_every=130", "batch_size=8"]
OWN = {
    "aligner": ["guidance_steps=60", "optimizer_params.parts.states.start_step=80"],
    "aligner_attention": [
        "model={text_channels: 64, attention_channels: 64, temperature: 0.005}",
        *("guidance_steps=140", "binarisation_start=110"),
    ],
}
# On so few and such long phones, attention learns what makes its loss fall, but not the boundaries.
gaussian_alone = pytest.mark.parametrize("learnt", ["aligner"], indirect=True)


def arguments(corpus, folder, *overrides, recipe="aligner"):
    settings = [f"train_data={corpus}", f"log_dir={folder}", "max_minutes=null", *SHORT]
    settings += ["text.phonemizer=characters", "validation_samples=0", *OWN[recipe], *overrides]
    return ["-p", ROOT / f"Configs/{recipe}.yml", *(f"--set={own}" for own in settings)]


def succeeds(command, *given):
    result = call(command, *given)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A `path|phonemes|speaker` list, and each clip's true phones. No text marks a pause."""
    folder, draw, truth, lines = tmp_path_factory.mktemp("tones"), np.random.default_rng(0), {}, []
    for number in range(32):
        letters = "".join(draw.permutation(list(PITCHES)))
        words = [letters[:2], letters[2:], letters[1::2]]
        labels = ["", *words[0], *[""] * (number % 2), *words[1], *words[2], ""]
        sizes = [draw.integers(1200, 2600) if own else draw.integers(2500, 5000) for own in labels]
        pieces = [
            0.3 * np.sin(2 * np.pi * PITCHES.get(own, 0) * np.arange(size) / RATE)
            for own, size in zip(labels, sizes, strict=True)
        ]
        soundfile.write(
            folder / f"{number}.wav",
            np.concatenate(pieces) + draw.normal(0, 0.002, sum(sizes)),
            RATE,
        )
        ends = np.cumsum(sizes) / RATE
        truth[str(number)] = list(map(Interval, [0, *ends], ends, labels))
        lines.append(f"{number}.wav|{' '.join(words)}|{number % 3}\n")
    (folder / "list.txt").write_text("".join(lines))
    return folder / "list.txt", truth


@pytest.fixture(scope="module", params=OWN)
def learnt(request, tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligner") / "run"
    own = arguments(tones[0], folder, "validation_samples=1", recipe=request.param)
    succeeds(train_aligner.main, *own)
    return request.param, folder


@gaussian_alone
def test_it_finds_the_boundaries_and_the_pauses(learnt, tones, tmp_path):
    succeeds(align.main, learnt[1], tones[0], "--out", tmp_path)
    records, errors = read_lines(tmp_path / "alignments.jsonl"), []
    assert [record["id"] for record in records] == list(tones[1])
    for record, line in zip(records, tones[0].read_text().splitlines(), strict=True):
        true, file = tones[1][record["id"]], tmp_path / f"{record['id']}.TextGrid"
        grid = read_textgrid(file)
        phones, words = grid.tiers["phones"], grid.tiers["words"]
        assert [own.label for own in phones] == [own.label for own in true] == record["phones"]
        errors += [abs(a.end - b.end) for a, b in zip(phones, true, strict=True)]
        assert [own.label for own in words if own.label] == line.split("|")[1].split()
        assert {own.end for own in words} <= {own.end for own in phones}
        frames = round(true[-1].end * RATE) // 160
        assert record["durations"] == frame_durations(phones, 100, frames)
        assert praat(parselmouth.read(str(file)), "Get end time") == pytest.approx(true[-1].end)
    assert np.mean(errors) < 0.02


def test_each_epoch_has_its_losses_and_the_best_is_kept(learnt):
    recipe, folder = learnt
    name = "likelihood" if recipe == "aligner" else "forward_sum"
    epochs = [own for own in read_lines(folder / "metrics.jsonl") if f"train/epoch_{name}" in own]
    assert [own["train/epoch"] for own in epochs] == list(range(1, 36))
    assert epochs[-1][f"val/{name}"] < epochs[0][f"val/{name}"]
    best = read_notes(folder / "best/model.safetensors")["loss"]
    assert best == min(own[f"val/{name}"] for own in epochs)
    plots = {path.stem.rpartition("_")[2] for path in folder.glob("samples/step_140/*.png")}
    assert plots == ({"phones"} if recipe == "aligner" else {"phones", "attention"})


def test_it_resumes_exactly_in_the_middle_of_an_epoch(learnt, tones, tmp_path):
    recipe, whole = learnt
    folder = shutil.copytree(whole, tmp_path / "run")
    succeeds(
        train_aligner.main, *arguments(tones[0], folder, "resume_from=step_130", recipe=recipe)
    )
    assert same_checkpoint(folder / "checkpoints/step_140", whole / "checkpoints/step_140")


@gaussian_alone
def test_a_wrong_transcript_is_listed_first_and_no_clip_is_lost_in_silence(learnt, tones, tmp_path):
    lines = [f"{tones[0].parent}/{line}" for line in tones[0].read_text().splitlines()]
    path, text, _ = lines[4].split("|")
    lines[4] = f"{path}|{text[::-1]}|0"
    lines[5] = lines[5].replace("5.wav", "absent.wav")
    (tmp_path / "list.txt").write_text("\n".join(lines))
    output = succeeds(align.main, learnt[1], tmp_path / "list.txt", "--out", tmp_path / "out")
    assert "list.txt, line 5)" in output.partition("far below it:")[2].splitlines()[1]
    assert [own["line"] for own in read_lines(tmp_path / "out/rejected.jsonl")] == [6]
    assert len(list(tmp_path.glob("out/*.TextGrid"))) == 31


def test_a_new_phone_is_named_when_aligning_and_learnt_from_a_pretrained_model(
    learnt, tones, tmp_path
):
    recipe, folder = learnt
    lines = [f"{tones[0].parent}/{line}" for line in tones[0].read_text().splitlines()]
    listed = tmp_path / "list.txt"
    listed.write_text("\n".join(line.replace(" a", " x") for line in lines))
    assert "never met x" in succeeds(align.main, folder, listed, "--out", tmp_path / "out")
    assert any("x" in own["phones"] for own in read_lines(tmp_path / "out/alignments.jsonl"))
    own = f"pretrained_model={folder}", "load_only_params=false", "max_steps=null", "epochs=1"
    output = succeeds(train_aligner.main, *arguments(listed, tmp_path / "run", *own, recipe=recipe))
    assert "Grown by 1 symbol ('x')" in output
    assert "optimisers' state" in output
    assert "step 4 by epochs" in output


@gaussian_alone
def test_align_takes_a_runs_config_and_other_pauses_and_minds_what_is_there(
    learnt, tones, tmp_path
):
    given = learnt[1], tones[0], "--out", tmp_path, "-p", learnt[1] / "config.yml"
    (tmp_path / "mine.TextGrid").write_text("corrected")
    assert "did not write" in call(align.main, *given).output
    (tmp_path / "mine.TextGrid").unlink()
    succeeds(align.main, *given, "--set=model.pauses.cost=1e6")
    assert not any("" in own["phones"][1:-1] for own in read_lines(tmp_path / "alignments.jsonl"))
    assert "an earlier run's" in succeeds(
        align.main, *given, "--set=dataset_params.max_seconds=1.4"
    )
    assert "the model's is 160" in call(align.main, *given, "--set=audio.hop_length=256").output


@gaussian_alone
def test_models_of_another_kind_are_refused(learnt, trained, tones, tmp_path):
    results = [
        call(align.main, trained, tones[0], "--out", tmp_path / "out"),
        call(synthesize.main, learnt[1], "--text=Hi", "-o", tmp_path / "a.wav"),
        call(train_aligner.main, *arguments(tones[0], tmp_path, f"pretrained_model={trained}")),
    ]
    assert all(own.exit_code == 1 and "of kind" in own.output for own in results)
    inside = call(align.main, learnt[1], tones[0], "--out", tones[0].parent)
    assert "would write into the corpus" in inside.output


def test_both_scripts_launch_and_two_processes_train_in_bf16(tones, tmp_path):
    launch = *two_processes(), "--mixed_precision=bf16", "train_aligner.py"
    own = "optimizer_params.parts.states.start_step=3", "max_steps=6", "text.phonemizer=espeak"
    output = run(*launch, *arguments(tones[0], tmp_path / "run", *own), ACCELERATE_USE_CPU="true")
    assert "2 processes, precision bf16" in output
    assert "32 TextGrids" in run("align.py", tmp_path / "run", tones[0], "--out", tmp_path / "out")


@pytest.mark.parametrize(("recipe", "share"), [("aligner", 0.85), ("aligner_attention", 0.2)])
def test_it_learns_real_speech(speech, tmp_path, recipe, share):
    """A quarter of the benchmark's steps, so the bar is lower than its figure."""
    clips = slt(speech)[:140]
    train, test = listed(clips[:120], tmp_path / "a.txt"), listed(clips[120:], tmp_path / "b.txt")
    succeeds(
        train_aligner.main,
        *arguments(train, tmp_path / "run", "text.phonemizer=none", recipe=recipe),
    )
    succeeds(align.main, tmp_path / "run", test, "--out", tmp_path / "grids")
    errors, _ = boundary_errors(clips[120:], tmp_path / "grids", "phones")
    assert len(errors) > 1000
    assert np.mean(errors <= 25) > share
