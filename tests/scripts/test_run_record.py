"""What a run keeps of the code that trained it, and what it tells TensorBoard."""

import json
import runpy
import shutil
import subprocess
import sys

import pytest
import torch
from run_folders import metrics
from support import ROOT, call, succeeds, training_arguments
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from data.text import espeak
from utils.run.record import originals
from utils.run.record.code import Code, file_diffs, package_files
from utils.run.record.code_folders import keep_code, read_code
from utils.versions import VERSION

STOCK = (ROOT / "train_vits.py").read_text(encoding="utf-8")


def test_a_run_keeps_its_code_and_says_when_it_continues_under_other(corpus, tmp_path, monkeypatch):
    run = tmp_path / "run"
    script = tmp_path / "mine.py"
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_layers", raising=False)

    def train(steps):
        arguments = training_arguments(corpus, run, f"max_steps={steps}")
        return succeeds(call(runpy.run_path(str(script))["main"], *arguments))

    # While it prepares its corpus, the researcher is already editing the script for the next run.
    edit = f"    Path({str(script)!r}).write_text('# The next experiment')\n"
    text = STOCK.replace("import click\n", "import click\nimport my_layers\n")
    text = text.replace("    setup = vits", edit + "    setup = vits")
    (tmp_path / "my_layers.py").write_text("WIDTH = 1\n")
    (tmp_path / "click").mkdir()
    (tmp_path / "click/gone.py").symlink_to(tmp_path / "nowhere")
    for steps in (1, 2):
        script.write_text(text)
        assert "changed code" not in train(steps)
    assert (run / "code/step_0/mine.py").read_text() == text
    versions = json.loads((run / "code/step_0/code.json").read_text())["versions"]
    assert (versions["voxloop"], versions["espeak-ng"]) == (VERSION, espeak.version().split()[1])
    assert torch.__version__.startswith(versions["torch"])

    script.write_text(text)
    (tmp_path / "my_layers.py").write_text("WIDTH = 2\n")
    assert "continues under changed code: my_layers.py." in train(3)
    kept = {path.name: read_code(path).modules["my_layers.py"] for path in run.glob("code/*")}
    assert kept == {"step_0": "WIDTH = 1\n", "step_2": "WIDTH = 2\n"}

    events = EventAccumulator(str(run / "tensorboard/hparams")).Reload()
    (content,) = (
        content for tag, content in events.PluginTagToContent("hparams").items() if "start" in tag
    )
    settings = parse_session_start_info_plugin_data(content).hparams
    assert (settings["max_steps"].number_value, settings["loss_weights.mel"].number_value) == (
        3,
        45,
    )
    (final,) = events.Scalars("final/mel")
    assert (final.step, final.value) == (3, pytest.approx(metrics(run)[-1]["val/mel"]))


def test_other_versions_count_and_a_kept_script_that_was_edited_is_not_lost(tmp_path, messages):
    code = Code("a.py", "print(1)\n", {}, {"torch": "2.11"})
    keep_code(tmp_path, code, 0)
    keep_code(tmp_path, code._replace(versions={"torch": "2.14"}), 10)
    assert "changed code: torch 2.11 to 2.14" in messages[-1]

    (tmp_path / "code/step_0/a.py").write_text("# my notes\n")
    keep_code(tmp_path, code, 0)
    assert [path.name for path in tmp_path.glob("code/*")] == ["step_0"]
    shelved = {path.read_text() for path in tmp_path.glob("set_aside/*/code/*/a.py")}
    assert shelved == {"# my notes\n", "print(1)\n"}

    (tmp_path / "code/step_0/code.zip").write_bytes(b"cut")
    keep_code(tmp_path, code, 5)
    assert read_code(tmp_path / "code/step_5") == code


def test_the_diff_turns_the_original_packages_into_the_edited_ones(tmp_path, monkeypatch):
    def git(folder, *arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        subprocess.run(
            ["git", *identity, "-C", folder, *arguments], check=True, capture_output=True
        )

    upstream, clone = tmp_path / "upstream", tmp_path / "clone"
    (upstream / "models").mkdir(parents=True)
    for name in ("committed", "edited", "deleted", "kept"):
        (upstream / f"models/{name}.py").write_text(f"NAME = '{name}\u2028'\n", encoding="utf-8")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        git(upstream, *command)
    git(tmp_path, "clone", upstream, clone)
    (clone / "models/committed.py").write_text("NAME = 1\n")
    git(clone, "commit", "--no-gpg-sign", "-am", "Edit")
    (clone / "models/edited.py").write_text("NAME = 'no line end'")
    (clone / "models/new.py").write_text("NAME = 3\n")
    (clone / "models/deleted.py").unlink()

    monkeypatch.setattr(originals, "TOOLKIT", clone)
    edited = package_files(clone)
    diffs = file_diffs(originals.original_packages(edited).files, edited)
    assert len(diffs) == 4
    (tmp_path / "diff").write_text("".join(diffs.values()), encoding="utf-8")
    git(upstream, "apply", tmp_path / "diff")
    assert package_files(upstream) == edited


def test_a_record_of_version_1_opens(tmp_path, messages):
    shutil.copytree(ROOT / "tests/formats/v5/code_1", tmp_path / "code/step_0")
    code = read_code(tmp_path / "code/step_0")
    assert code[:3] == ("mine.py", "import layers\n", {"layers.py": "WIDTH = 1\n"})
    keep_code(tmp_path, code, 5)
    assert not messages
