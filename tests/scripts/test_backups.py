import json
import re
import shutil
from pathlib import Path

import acoustic_models
import pytest
import speech_lms
import torch
from mock_hub import HANG_UP, serving, sha256
from run_folders import metrics, same_at_step
from safetensors.torch import save_file
from support import fails, succeeds, train

from inference.acoustic.voice import AcousticVoice
from inference.speechlm.voice import SpeechLmVoice
from utils.errors import UserError
from utils.model_folder import read_texts
from utils.run import backups
from utils.run.backups import Backup
from utils.run.settings import RunSettings
from utils.run.steps import Steps

REPO = "repo_id=ann/voices"
LOGIN = "quillfeather"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path / "downloads") as server:
        yield server


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / LOGIN))
    monkeypatch.setenv("LOGNAME", LOGIN)
    return tmp_path / LOGIN


def backup_of(folder, **keys):
    """A backup, launched as training launches it."""
    folder.mkdir(parents=True, exist_ok=True)
    config = RunSettings(train_data="demo", batch_size=1, repo_id="ann/voices", **keys)
    backup = Backup(folder, config)
    backup.fetch()
    return backup


def save(folder, step):
    """Write the least of a save that a backup needs."""
    for part in (f"checkpoints/step_{step}", "model"):
        (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / part / "model.safetensors").unlink(missing_ok=True)
        (folder / part / "model.safetensors").write_text(f"{part} at {step}")
    (folder / f"checkpoints/step_{step}/training.json").write_text('{"config": {}}')


def back_up(folder, step, **keys):
    backup = backup_of(folder, **keys)
    save(folder, step)
    backup.offer()
    backup.finish()


def files_naming_the_user(files):
    return [name for name, content in files.items() if LOGIN.encode() in name.encode() + content]


def folders(hub):
    return {name.rpartition("/")[0] for name in hub.files}


def test_a_run_continues_exactly_on_a_machine_that_has_nothing(
    hub, corpus, trained, home, tmp_path, monkeypatch
):
    old_corpus = shutil.copytree(corpus, home / "corpus")
    settings = REPO, "backup.corpus=true", "keep_models=true"
    succeeds(train(old_corpus, home / "run", "max_steps=4", *settings))
    assert hub.private
    parts = ("checkpoints/step_4", "model", "best", "models/step_2", "models/step_4", "corpus")
    assert folders(hub) == {"run", *(f"run/{part}" for part in parts)}
    assert not files_naming_the_user(hub.files)
    assert LOGIN not in (home / "run/train_data/report.html").read_text(encoding="utf-8")
    assert not list((home / "run").glob(".backup*"))

    shutil.rmtree(home)
    monkeypatch.setenv("HOME", str(tmp_path / "new"))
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


def test_training_outlasts_the_hub_but_fails_until_its_last_save_is_sent(hub, corpus, tmp_path):
    hub.refuse(403, "/commit/", "Private repository storage limit reached")
    error = fails(train(corpus, tmp_path / "run", REPO, "max_steps=3"))
    assert re.search("Step 3 is saved in .* storage limit reached. Free some", error)
    assert "hf auth login" not in error
    hub.refuse(None)
    succeeds(train(corpus, tmp_path / "run", REPO, "max_steps=3"))
    assert hub.commits == ["run: step 3"]


def test_a_failed_backup_does_not_hide_the_error_that_ends_a_run(hub, tmp_path, messages):
    backup = backup_of(tmp_path / "run")
    save(tmp_path / "run", 1)
    hub.refuse(503)
    backup.offer()
    try:
        raise MemoryError
    except MemoryError:
        backup.finish()
    assert "not backed up" in messages[-1]


@pytest.mark.parametrize("has_checkpoint", [False, True])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (lambda hub: None, "it is public"),
        (lambda hub: hub.refuse(403, "POST", "Use a write token"), "write token. Run `hf auth"),
        (lambda hub: hub.refuse(401), "hf auth login"),
        (lambda hub: hub.put("run/model/model.safetensors", b"mine"), "that no backup wrote"),
        (lambda hub: hub.put("run/backup.json", b'{"format_version": 99}'), "Update voxloop"),
    ],
)
def test_what_prevents_every_backup_stops_the_launch(
    hub, tmp_path, fault, expected, has_checkpoint
):
    hub.private = expected != "it is public"
    fault(hub)
    if has_checkpoint:
        save(tmp_path / "run", 1)
    with pytest.raises(UserError, match=expected):
        backup_of(tmp_path / "run")


def test_a_public_repository_is_used_if_asked(hub, tmp_path):
    hub.private = False
    back_up(tmp_path / "run", 1, backup={"private": False})
    assert hub.commits == ["run: step 1"]


@pytest.mark.parametrize(
    ("status", "requests"), [(HANG_UP, ""), (503, ""), (429, ""), (504, "model.safetensors")]
)
def test_an_unreachable_hub_stops_only_a_launch_that_may_need_it(hub, tmp_path, status, requests):
    back_up(tmp_path / "run", 2)
    hub.refuse(status, requests)
    with pytest.raises(UserError, match="It may hold this run"):
        backup_of(tmp_path / "new" / "run")
    assert not list((tmp_path / "new" / "run").iterdir())
    backup = backup_of(tmp_path / "run")
    hub.refuse(None)
    save(tmp_path / "run", 3)
    backup.offer()
    backup.finish()
    assert hub.commits[-1] == "run: step 3"


def test_a_backup_is_never_replaced_by_another_run_or_an_older_copy(hub, tmp_path):
    folder = tmp_path / "run"
    back_up(folder, 2)
    older = shutil.copytree(folder, tmp_path / "older" / "run")
    back_up(folder, 4)
    save(tmp_path / "other" / "run", 9)
    with pytest.raises(UserError, match="another run of this name"):
        backup_of(tmp_path / "other" / "run")
    with pytest.raises(UserError, match="ahead of this folder's 2"):
        backup_of(older)


def test_going_back_holds_until_it_is_sent_and_frees_no_later_work(hub, tmp_path):
    folder = tmp_path / "run"
    back_up(folder, 4)
    later_work = set(hub.stored)
    shutil.rmtree(folder / "checkpoints")
    save(folder, 2)
    hub.refuse(503, "/commit/")
    with pytest.raises(UserError, match="not backed up"):
        back_up(folder, 2, resume_from="step_2")
    hub.refuse(None)
    back_up(folder, 3)
    assert hub.commits[-1] == "run: step 3"
    assert later_work < hub.stored.keys()


def test_only_the_superseded_saves_of_this_run_are_freed(hub, tmp_path):
    folder = tmp_path / "run"
    hub.put("run/model/model.safetensors", b"of a deleted run of this name")
    del hub.files["run/model/model.safetensors"]
    hub.put("run2/model/model.safetensors", b"of another run")
    hub.put("run/checkpoints/chosen/model.safetensors", b"the user's")
    others = dict(hub.stored)
    back_up(folder, 1)
    hub.tags["v1"] = dict(hub.files)
    back_up(folder, 2)
    hub.put("favourite.safetensors", hub.files["run/model/model.safetensors"])
    back_up(folder, 3)
    back_up(folder, 4)
    tagged = [b"model at 1", b"checkpoints/step_1 at 1"]
    kept = [*tagged, b"model at 2", b"model at 4", b"checkpoints/step_4 at 4"]
    assert hub.stored.keys() == {*others, *map(sha256, kept)}
    assert "run/checkpoints/chosen/model.safetensors" in hub.files


@pytest.mark.parametrize(("seconds", "sent"), [(1800, [1, 10, 13]), (0, [1, 4, 10, 12, 13])])
def test_saves_by_the_clock_are_sent_only_now_and_then(hub, tmp_path, monkeypatch, seconds, sent):
    monkeypatch.setattr(backups, "_SECONDS_BETWEEN_TIMED_SAVES", seconds)
    backup = backup_of(tmp_path / "run", save_every=10)
    for step in (1, 4, 10, 12, 13):
        save(tmp_path / "run", step)
        backup.offer()
        backup._wait()
    backup.finish()
    assert hub.commits == [f"run: step {step}" for step in sent]


def test_a_backup_with_the_first_marker_is_fetched_and_continued(hub, tmp_path):
    back_up(tmp_path / "run", 2)
    hub.put("run/backup.json", b'{"run": "00ff00ff00ff00ff", "step": 2}')
    back_up(tmp_path / "new" / "run", 3)
    assert (tmp_path / "new/run/checkpoints/step_2/model.safetensors").exists()
    assert json.loads(hub.files["run/backup.json"])["run"] == "00ff00ff00ff00ff"


def test_an_adapter_names_no_home_yet_finds_its_base_and_continues_elsewhere(
    hub, acoustic, corpus, home, tmp_path, monkeypatch
):
    base = shutil.copytree(acoustic / "model", home / "base")
    succeeds(acoustic_models.adapt(base, corpus, home / "run", REPO))
    written = {path.name: path.read_bytes() for path in (home / "run/model").iterdir()}
    assert not files_naming_the_user(written | hub.files)
    adapter = Path(shutil.copy(home / "run/model/adapter.safetensors", tmp_path))
    assert AcousticVoice.load(adapter).card.adapter.base == "~/base"

    monkeypatch.setenv("HOME", str(tmp_path / "new"))
    output = succeeds(
        acoustic_models.adapt(base, corpus, tmp_path / "new/run", REPO, "max_steps=3")
    )
    assert "Resuming" in output


def test_files_of_an_earlier_release_are_sent_without_their_home_paths(hub, home):
    card = json.dumps({"adapter": {"base": str(home / "base")}})
    best = home / "run/best"
    best.mkdir(parents=True)
    (best / "config.json").write_text(card)
    save_file({"weight": torch.ones(1)}, best / "adapter.safetensors", {"config.json": card})
    back_up(home / "run", 1)
    assert "run/best/adapter.safetensors" in hub.files
    assert not files_naming_the_user(hub.files)
    assert (best / "config.json").read_text() == card
    assert read_texts(best / "adapter.safetensors") == {"config.json": card}


def test_a_speech_language_model_speaks_from_a_backup_that_names_no_home(hub, corpus, home):
    text_model = speech_lms.write_text_model(home / "text")
    speech_lms.write_codec(home / "codec", "dac")
    settings = [f"pretrained_model={text_model}", f"model.codec.name={home / 'codec'}"]
    settings += ["audio.sample_rate=16000", "max_steps=1"]
    succeeds(speech_lms.train(corpus, home / "run", REPO, *settings))
    written = {path.name: path.read_bytes() for path in (home / "run/model").iterdir()}
    assert not files_naming_the_user(written | hub.files)
    sounds = []
    for source in (home / "run", "hf://ann/voices/run"):
        voice = SpeechLmVoice.load(source)
        torch.manual_seed(0)
        sounds.append(voice.speak("Hello.", max_seconds=0.5))
    assert torch.equal(*sounds)
