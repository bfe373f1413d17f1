import json
import struct

import pytest
from accelerate import Accelerator
from run_folders import metrics
from support import run_forked, train, training_arguments

pytest.importorskip("wandb", reason="needs requirements-dev.txt")

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
HEADER_BYTES = 7


def wandb_records(path):
    """A W&B log holds protocol buffers, in LevelDB's framing: blocks of 32 kB, with headers."""
    from wandb.proto.wandb_internal_pb2 import Record

    content = path.read_bytes()
    offset = HEADER_BYTES
    pieces = b""
    while offset < len(content):
        _checksum, size, kind = struct.unpack_from("<IHB", content, offset)
        offset += HEADER_BYTES
        pieces += content[offset : offset + size]
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""
        offset += size
        rest_of_block = -offset % 32768
        if rest_of_block < HEADER_BYTES:
            offset += rest_of_block


def test_wandb_gets_every_metric_and_the_config(corpus, tmp_path):
    folder = tmp_path / "mine"
    homes = {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CACHE", "CONFIG", "DATA")}
    arguments = training_arguments(corpus, folder, "max_steps=2", "trackers=wandb")
    run_forked("train_vits.py", *arguments, **OFFLINE, **homes)
    (log,) = folder.glob("wandb/offline-*/*.wandb")
    records = list(wandb_records(log))
    assert {record.run.run_group for record in records if record.HasField("run")} == {"mine"}
    settings = {item.key: item.value_json for record in records for item in record.config.update}
    assert settings["max_steps"] == "2"

    rows = [record.history.item for record in records if record.HasField("history")]
    for row, logged in zip(rows, metrics(folder), strict=True):
        sent = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in row}
        assert sent["_step"] == logged.pop("step")
        assert all(sent[name] == value for name, value in logged.items() if name != "time")
    assert sent["final/mel"] == logged["val/mel"]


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
