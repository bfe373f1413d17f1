"""export.py --format hub, to a folder and to a stand-in for the hub."""

import importlib
import json
import re
import shlex
import shutil

import acoustic_models
import pytest
import quick_voices
import soundfile
from huggingface_hub import ModelCard
from mock_hub import serving
from reviews import contents_of
from support import ROOT, call, fails, read_lines, succeeds

import export
import score
from data.demo import SENTENCES
from inference.scoring import evaluation
from utils.model_folder import read_tensors

ADDRESS = "hf://ann/voices"
QUICKLY = "--without-scores", "--sample=Hello."


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serving(monkeypatch, tmp_path / "hub_cache") as server:
        yield server


def published(model, out, *options):
    return call(export.main, model, "--format=hub", "-o", out, *options)


def test_a_folder_holds_the_model_and_its_card_and_nothing_of_the_run(
    trained, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(trained.parent))
    monkeypatch.setattr(evaluation, "PACKAGES", ["mel_cepstral_distortion", "real_time_factor"])
    out = tmp_path / "voice"
    succeeds(published(trained, out, "--licence=CC-BY-4.0"))
    files = {name: content for name, content in contents_of(out).items() if name[0] != "."}
    samples = {f"sample-{number}.wav" for number in (1, 2, 3)}
    assert files.keys() == {"README.md", "config.json", "model.safetensors", *samples}
    assert files["model.safetensors"] == (trained / "model/model.safetensors").read_bytes()
    assert all(soundfile.read(out / name)[0].std() > 0.01 for name in samples)
    private = [str(trained.parent), "clip2", "def train(", *SENTENCES[:10]]
    assert b"~/" not in files["README.md"] + files["config.json"]
    assert not [text for text in private if text.encode() in b"".join(files.values())]

    card = ModelCard.load(out / "README.md")
    assert (card.data.pipeline_tag, card.data.language) == ("text-to-speech", ["en"])
    assert card.data.license == "cc-by-4.0"
    clips = [
        clip for clip in read_lines(trained / "train_data/manifest.jsonl") if not clip["held_out"]
    ]
    assert f"{sum(clip['seconds'] for clip in clips) / 60:.1f} min, in 9 clips" in card.text
    succeeds(call(score.main, trained, f"--json={tmp_path}/scores.json"))
    (row,) = json.loads((tmp_path / "scores.json").read_text())["models"]
    assert re.search(rf"MCD \(dB\) \| {row['mel_cepstral_distortion']:.2f} \|.*librosa", card.text)

    scores = "--scores", tmp_path / "scores.json", "--sample=<b>Hi</b> ``` [a](b)."
    succeeds(published(trained, out, *scores))
    text = ModelCard.load(out / "README.md").text
    assert ("MCD" in text, "\\<b>Hi" in text, "````bash" in text) == (True, True, True)
    assert not (out / "sample-3.wav").exists()
    assert "no row for the weights" in fails(
        published(trained / "checkpoints/step_2", out, *scores)
    )
    old = ROOT / "tests/formats/v5/scores_2.json"
    assert "Run score.py --json again" in fails(published(trained, out, "--scores", old))
    of_other_weights = ROOT / "tests/formats/v5/scores_3.json"
    assert "no row for the weights" in fails(published(trained, out, "--scores", of_other_weights))


def test_an_export_replaces_no_file_of_the_users(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    succeeds(published(run, tmp_path / "voice", *QUICKLY))
    with (tmp_path / "voice/README.md").open("a") as card:
        card.write("My notes.")
    before = contents_of(tmp_path)
    for out in ("voice", "run", "run/model", "run/checkpoints/step_2"):
        assert "choose" in fails(published(run / "best", tmp_path / out, *QUICKLY)).lower()
    assert contents_of(tmp_path) == before


def test_an_upload_is_private_and_its_cards_commands_speak_and_fine_tune(
    hub, quick_voice, corpus, tmp_path
):
    assert "which is private" in succeeds(published(quick_voice, ADDRESS, *QUICKLY))
    assert (hub.private, len(hub.commits)) == (True, 1)
    (tmp_path / "Configs").symlink_to(ROOT / "Configs")
    tiny = [setting for setting in quick_voices.TINY if not setting.startswith("pretrained")]
    for line in re.findall(r"(?m)^voxloop .*", hub.files["README.md"].decode()):
        _, script, *arguments = shlex.split(line.replace("CORPUS", str(corpus)))
        if script == "train_vits":
            settings = *tiny, "max_steps=1", "log_dir=tuned", "optimizer_params.lr=1e-12"
            arguments += [f"--set={setting}" for setting in settings]
        succeeds(call(importlib.import_module(script).main, *arguments))
    assert soundfile.info("hello.wav").frames > 0
    base, tuned = (
        read_tensors(run / "model/model.safetensors") for run in (quick_voice, tmp_path / "tuned")
    )
    decoder = [name for name in base if name.startswith("decoder.") and name.endswith("weight")]
    assert decoder
    assert all(base[name].allclose(tuned[name], atol=1e-6) for name in decoder)

    succeeds(published("tuned", "second", *QUICKLY))
    assert "author's disk" not in (tmp_path / "second/README.md").read_text()
    assert ModelCard.load(tmp_path / "second/README.md").data.base_model == ["ann/voices"]


def test_an_upload_goes_nowhere_public_unasked_and_over_nobodys_files(hub, trained):
    hub.private = False
    hub.put("README.md", b"---\nlicense: mit\n---\n")
    hub.put("notes.txt", b"Mine.")
    assert "it is public. Add --public" in fails(published(trained, ADDRESS, *QUICKLY))
    assert not hub.commits
    succeeds(published(trained, ADDRESS, "--public", *QUICKLY, "--sample=Two.", "--sample=Three."))
    succeeds(published(trained / "checkpoints/step_2", ADDRESS, "--public", *QUICKLY))
    assert hub.files.keys() == {
        *("README.md", "notes.txt", "config.json", "model.safetensors"),
        *("sample-1.wav", "sample-2.wav"),
    }

    hub.put("README.md", hub.files["README.md"].replace(b"# voices", b"# My voice"))
    assert "was edited since" in fails(published(trained, ADDRESS, "--public", *QUICKLY))
    del hub.files["README.md"]
    assert "config.json" in fails(published(trained, ADDRESS, "--public", *QUICKLY))
    assert len(hub.commits) == 2


def test_a_refusal_of_the_hub_or_a_wrong_address_is_named(hub, trained):
    hub.refuse(403, "repos/create")
    assert "hf auth login" in fails(published(trained, ADDRESS, *QUICKLY))
    assert "whole model repository" in fails(published(trained, f"{ADDRESS}/folder", *QUICKLY))
    assert (
        "for --format hub"
        in call(export.main, trained, "--format=sherpa-onnx", "-o", ADDRESS).output
    )


def test_an_adapted_model_speaks_without_its_base_and_does_not_tell_where_that_lies(
    acoustic, corpus, tmp_path
):
    base = shutil.copytree(acoustic / "model", tmp_path / "a_client/base")
    succeeds(acoustic_models.adapt(base, corpus, tmp_path / "run"))
    shutil.rmtree(base)
    succeeds(published(tmp_path / "run", tmp_path / "voice", *QUICKLY))
    assert not [
        name for name, file in contents_of(tmp_path / "voice").items() if b"a_client" in file
    ]
    assert (
        "Fine-tuned from: a model on its author's disk"
        in (tmp_path / "voice/README.md").read_text()
    )
    assert soundfile.info(tmp_path / "voice/sample-1.wav").frames > 0
