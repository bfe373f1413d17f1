"""Which run a launch continues, with which settings and clips, and which files it leaves alone."""

import json
import shutil

import pytest
import soundfile
from run_folders import same_tensors
from support import (
    RATE,
    RECIPE,
    TINY,
    call,
    fails,
    read_lines,
    succeeds,
    train,
    write_clip,
    write_corpus,
)

import train_vits
from data.demo import SENTENCES
from data.held_out import untrained_clips
from data.quality.checks import prepare_clips
from utils.checkpoint_format import newest_state
from utils.config import load_config
from utils.model_folder import read_card, read_notes
from utils.settings import CorpusSettings


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def clips(corpus, tmp_path):
    return shutil.copytree(corpus, tmp_path / "clips")


def launch(config, *overrides):
    return call(train_vits.main, "-p", config, *(f"--set={setting}" for setting in overrides))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def held_out(run):
    records = read_lines(run / "train_data/manifest.jsonl")
    return [record["id"] for record in records if record["held_out"]]


def last_step(run):
    return newest_state(run).position["step"]


@pytest.mark.parametrize(
    "name", ["config.yml", "train_data/manifest.jsonl", "model/notes.txt", "metrics.jsonl"]
)
def test_a_folder_with_a_users_file_is_no_run_folder(corpus, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert f"would replace {name.removesuffix('/notes.txt')}." in fails(train(corpus, tmp_path))
    assert files_in(tmp_path) == {tmp_path / name: b"mine"}


def test_a_run_does_not_write_over_its_inputs(corpus, run, tmp_path):
    beside = write_corpus(tmp_path / "work/train_data")
    before = files_in(tmp_path)
    assert "writes its own files" in fails(train(beside, beside.parent))
    assert "are one folder" in fails(train(beside, beside))
    assert "writes its own files" in fails(train(run / "train_data/manifest.jsonl", run))
    assert "are one folder" in fails(train(corpus, run / "best", f"pretrained_model={run}/best"))
    assert files_in(tmp_path) == before


def test_what_the_user_edited_or_added_in_a_run_folder_survives(corpus, run):
    edit(run / "config.yml", "max_steps: 6", "max_steps: 7  # one more")
    edit(run / "model/config.json", '"speed": 1.0', '"speed": 1.25')
    (run / "checkpoints/step_2/voice.onnx").write_text("exported")
    (run / ".download.partial").write_text("another program's")
    succeeds(launch(run / "config.yml"))
    assert last_step(run) == 7
    assert "# one more" in (run / "config.yml").read_text()
    assert load_config(train_vits.Recipe, run / "config.used.yml").log_dir == run
    assert (run / ".download.partial").exists()
    kept = {path.name: content for path, content in files_in(run / "set_aside").items()}
    assert kept["voice.onnx"] == b"exported"
    assert json.loads(kept["config.json"])["synthesis"]["speed"] == 1.25

    edit(run / "train_data/manifest.jsonl", SENTENCES[0], "Mended.")
    assert "manifest.jsonl was edited" in fails(train(corpus, run))
    assert "Mended." in (run / "train_data/manifest.jsonl").read_text()


def test_a_config_whose_log_dir_was_edited_asks_which_run_is_meant(run, trained):
    edit(run / "config.yml", f"log_dir: {trained}", f"log_dir: {run.parent / 'second'}")
    assert f"--set log_dir={run} to continue" in fails(launch(run / "config.yml"))


@pytest.mark.parametrize(
    "change",
    [
        "loss_weights.kl=0.5",
        "seed=1",
        "batch_size=3",
        "average_steps=9",
        "optimizer_params.parts.flow={lr_scale: 0.5}",
    ],
)
def test_a_second_arm_of_an_ablation_does_not_continue_the_first(corpus, run, trained, change):
    error = fails(train(corpus, run, "max_steps=8", change))
    assert change.partition("=")[0] in error
    assert "--set log_dir=NEW_FOLDER" in error
    assert "--set resume_from=step_6" in error
    assert (run / "config.yml").read_bytes() == (trained / "config.yml").read_bytes()


def test_settings_change_on_purpose_and_are_recorded_once_they_have_trained(corpus, run):
    change = "loss_weights.kl=0.5", "resume_from=step_6"
    for steps, recorded in ((6, 1), (7, 0.5)):
        succeeds(train(corpus, run, f"max_steps={steps}", *change))
        assert load_config(train_vits.Recipe, run / "config.yml").loss_weights.kl == recorded
    assert "kl (0.5, now 1.0)" in fails(train(corpus, run, "max_steps=8"))


def test_a_run_follows_its_renamed_corpus(clips, tmp_path, monkeypatch):
    def train_on(name, steps):
        return succeeds(launch(RECIPE, *TINY, f"train_data={name}", f"max_steps={steps}"))

    monkeypatch.chdir(tmp_path)
    train_on(clips.rename("mine"), 1)
    (tmp_path / "mine").rename("renamed")
    for step in (1, 2):
        output = train_on("renamed", step + 1)
        assert f"Resuming from runs/vits-mine/checkpoints/step_{step}" in output
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["vits-mine"]


def test_trimmed_clips_and_a_respelt_speaker_continue(clips, run, trained):
    for path in clips.glob("wavs/*.wav"):
        soundfile.write(path, soundfile.read(path)[0][RATE // 20 :], RATE)
    edit(clips / "metadata.csv", "|ann|", "|Ann|")
    output = succeeds(train(clips, run, "max_steps=7"))
    assert "Clips since the checkpoint" not in output
    assert held_out(run) == held_out(trained)
    assert read_card(run / "model").speakers == ["ann", "bob"]
    # The held-out clip is shorter now, so its loss does not compare with the earlier ones.
    (earlier_best,) = run.glob("set_aside/*/best/model.safetensors")
    assert same_tensors(earlier_best, trained / "best/model.safetensors")
    assert read_notes(run / "best/model.safetensors")["step"] == 7


def test_exchanged_speakers_and_a_replaced_voice_are_refused(corpus, clips, run):
    for old, new in (("|ann|", "|_|"), ("|bob|", "|ann|"), ("|_|", "|bob|")):
        edit(clips / "metadata.csv", old, new)
    assert "5 clips of 'bob' now under 'ann'" in fails(train(clips, run))

    shutil.copy(corpus / "metadata.csv", clips)
    for number in range(0, 10, 2):
        write_clip(clips / f"wavs/clip{number}.wav", SENTENCES[10 + number])
    assert "all clips of the speaker 'ann' are other recordings" in fails(train(clips, run))


def test_added_clips_train_and_leave_validation_as_it_was(run, trained, tmp_path):
    grown = write_corpus(tmp_path / "grown", clips=20, speakers=["ann", "bob"])
    # espeak-ng ends its last sentence so abruptly that it can count as cut off.
    output = succeeds(train(grown, run, "max_steps=7", "dataset_params.leave_out=[]"))
    assert "19 to train on and 1 to validate on" in output
    assert held_out(run) == held_out(trained)
    assert not (run / "set_aside").exists()


def test_val_data_that_is_all_of_train_data_is_refused(corpus, tmp_path):
    assert "none to train on" in fails(train(corpus, tmp_path, f"val_data={corpus}"))


def test_a_speaker_with_little_speech_is_named_and_is_not_the_default(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=10, speakers=["ann", *["bob"] * 9])
    output = succeeds(train(corpus, tmp_path / "run", "max_steps=1", "validate_every=null"))
    assert "little speech to learn from: ann (" in output
    assert read_card(tmp_path / "run/model").default_speaker_id == 1


def test_a_run_knows_the_clips_that_it_did_not_train_on(run, tmp_path):
    grown = write_corpus(tmp_path / "grown", clips=11)
    clips = prepare_clips([grown], CorpusSettings(), None).clips

    def untrained(folder):
        return [clip.row.id for clip in untrained_clips(folder, clips)]

    for model in ("", "model", "best", "checkpoints/step_2"):
        assert untrained(run / model) == [*held_out(run), "clip10"]
    assert len(untrained(shutil.copytree(run / "model", tmp_path / "shared"))) == 11
    shutil.rmtree(run / "checkpoints")
    assert untrained(run) == [*held_out(run), "clip10"]


def test_a_run_from_before_the_ledgers_continues_and_loses_no_file(corpus, run):
    for ledger in run.rglob(".written-by-*"):
        ledger.unlink()
    manifest = (run / "train_data/manifest.jsonl").read_bytes()
    assert "Resuming from" in succeeds(train(corpus, run, "max_steps=5"))
    [kept] = run.glob("set_aside/*/train_data/manifest.jsonl")
    assert kept.read_bytes() == manifest
