import json

import pytest
from accelerate import Accelerator
from support import read_lines, run, train, training_arguments

pytest.importorskip("wandb", reason="needs requirements-dev.txt")

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def records(path):
    """A W&B log holds protocol buffers, in LevelDB's framing: blocks of 32 kB, with headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pieces = path.read_bytes(), 7, b""
    while place < len(content):
        size, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        pieces += content[place + 7 : place + 7 + size]
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""
        place += 7 + size
        place += -place % 32768 if -place % 32768 < 7 else 0


def test_wandb_gets_every_metric_and_the_config(corpus, tmp_path):
    folder, homes = tmp_path / "mine", ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR")
    arguments = training_arguments(corpus, folder, "max_steps=2", "trackers=wandb")
    run("train_vits.py", *arguments, **OFFLINE, **dict.fromkeys(homes, str(tmp_path)))
    (log,) = folder.glob("wandb/offline-*/*.wandb")
    found = list(records(log))
    assert {own.run.run_group for own in found if own.HasField("run")} == {"mine"}
    settings = {item.key: item.value_json for own in found for item in own.config.update}
    assert settings["max_steps"] == "2"

    rows = [own.history.item for own in found if own.HasField("history")]
    sent = [{own.key or own.nested_key[0]: json.loads(own.value_json) for own in r} for r in rows]
    for theirs, ours in zip(sent, read_lines(folder / "metrics.jsonl"), strict=True):
        assert theirs["_step"] == ours.pop("step")
        assert all(theirs[name] == value for name, value in ours.items() if name != "time")


def test_a_tracker_that_is_missing_or_cannot_start_is_named(corpus, tmp_path, monkeypatch):
    assert "pip install swanlab" in train(corpus, tmp_path, "trackers=[swanlab]").stderr

    def refuse(*_):
        raise RuntimeError("no API key")

    monkeypatch.setattr(Accelerator, "init_trackers", refuse)
    assert "cannot start wandb: no API key" in train(corpus, tmp_path, "trackers=wandb").stderr


def test_a_tracker_that_fails_later_costs_one_warning(corpus, tmp_path, monkeypatch):
    def fail(*_):
        raise ConnectionError("gone")

    monkeypatch.setattr(Accelerator, "init_trackers", lambda *_: None)
    monkeypatch.setattr(Accelerator, "log", fail)
    result = train(corpus, tmp_path, "max_steps=2", "trackers=wandb")
    assert result.output.count("wandb failed at step") == 1
    assert (tmp_path / "checkpoints/step_2").exists()
