import shutil
import threading

import pytest
import speech_lms
import torch
from huggingface_hub import constants
from mock_hub import MockHub
from run_folders import metrics, same_at_step
from support import succeeds, train

from inference.speechlm.voice import SpeechLmVoice
from utils.run.steps import Steps

REPO = "repo_id=ann/voices"


@pytest.fixture
def hub(monkeypatch):
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        downloads = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", downloads)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def folders(hub):
    return {name.rpartition("/")[0] for name in hub.files}


def test_a_run_continues_exactly_on_a_machine_that_has_nothing(hub, corpus, trained, tmp_path):
    old_corpus = shutil.copytree(corpus, tmp_path / "old" / "corpus")
    settings = REPO, "backup.corpus=true", "keep_models=true"
    succeeds(train(old_corpus, tmp_path / "old" / "run", "max_steps=4", *settings))
    assert hub.private
    parts = ("checkpoints/step_4", "model", "best", "models/step_2", "models/step_4", "corpus")
    assert folders(hub) == {"run", *(f"run/{part}" for part in parts)}
    assert not list((tmp_path / "old" / "run").glob(".backup*"))

    shutil.rmtree(tmp_path / "old")
    folder = tmp_path / "new" / "run"
    output = succeeds(train(old_corpus, folder, "max_steps=6", *settings))
    assert "the backup's copy is used" in output
    assert same_at_step(6, folder, trained)
    assert [line["step"] for line in metrics(folder)] == list(range(7))
    assert {name for name in folders(hub) if "checkpoints" in name} == {"run/checkpoints/step_6"}
    assert "run/models/step_2" in folders(hub)
    assert len([name for name in hub.files if name.endswith(".tar")]) == 1


def test_training_does_not_wait_for_the_hub(hub, corpus, tmp_path, monkeypatch):
    """The first commit is held up until the last step, while its checkpoint is pruned."""
    count = Steps.count
    held = []

    def counting(steps, update):
        count(steps, update)
        if steps.number == 4:
            held.append(not hub.commits)
            hub.gate.set()

    hub.gate.clear()
    monkeypatch.setattr(Steps, "count", counting)
    settings = "max_steps=4", "save_every=1", "keep_checkpoints=1", "validate_every=null"
    output = succeeds(train(corpus, tmp_path / "run", REPO, *settings))
    assert held == [True]
    assert "Warning" not in output
    assert (hub.commits[0], hub.commits[-1]) == ("run: step 1", "run: step 4")
    assert "run: step 2" not in hub.commits
    assert "run/corpus" not in folders(hub)


def test_a_refusal_is_a_warning_and_the_same_command_makes_up_for_it(hub, corpus, tmp_path):
    hub.refusal = 403
    output = succeeds(train(corpus, tmp_path / "run", REPO, "max_steps=1"))
    assert "Cannot back up to hf://ann/voices/run" in output
    assert "hf auth login" in output
    hub.refusal = None
    succeeds(train(corpus, tmp_path / "run", REPO, "max_steps=1"))
    assert hub.commits == ["run: step 1"]


def test_nothing_goes_to_a_public_repository_unless_asked(hub, corpus, trained, tmp_path):
    hub.private = False
    folder = shutil.copytree(trained, tmp_path / "run")
    assert "it is public" in succeeds(train(corpus, folder, REPO, "max_steps=6"))
    assert not hub.files
    succeeds(train(corpus, folder, REPO, "max_steps=6", "backup.private=false"))
    assert hub.commits == ["run: step 6"]


def test_a_backup_is_never_replaced_by_another_run_or_an_older_copy(hub, corpus, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    succeeds(train(corpus, folder, REPO, "max_steps=6"))
    before = dict(hub.files)
    other = shutil.copytree(trained, tmp_path / "other" / "run")
    assert "another run of this name" in succeeds(train(corpus, other, REPO, "max_steps=6"))
    shutil.rmtree(folder / "checkpoints" / "step_6")
    assert "ahead of this folder's 4" in succeeds(train(corpus, folder, REPO, "max_steps=4"))
    assert hub.files == before

    succeeds(train(corpus, folder, REPO, "max_steps=2", "resume_from=step_2"))
    assert hub.commits[-1] == "run: step 2"


def test_a_speech_language_model_speaks_from_its_backup(hub, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    succeeds(speech_lms.train(corpus, tmp_path / "run", REPO, "max_steps=1"))
    sounds = []
    for source in (tmp_path / "run", "hf://ann/voices/run"):
        voice = SpeechLmVoice.load(source)
        torch.manual_seed(0)
        sounds.append(voice.speak("Hello.", max_seconds=0.5))
    assert torch.equal(*sounds)
