"""A run's logs and samples, on a full disk and after a power cut."""

import json
import os
import signal
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import soundfile
import torch
from accelerate import Accelerator

from inference.speaking.audio_output import write_audio
from utils.console import logger
from utils.errors import UserError, naming_disk_faults
from utils.run.log_faults import LogFile, forget_records_from
from utils.run.logs import TrainingLog
from utils.run.steps import Position

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    """No file may grow past this many bytes."""
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def log(tmp_path):
    config = SimpleNamespace(trackers=[], model_dump=lambda **_: {})
    folder = tmp_path / "run"
    run = SimpleNamespace(folder=folder, config=config, accelerator=Accelerator(), checkpoint=None)
    run.require_folder = lambda: None
    steps = SimpleNamespace(number=1, position=Position(step=1))
    return TrainingLog(run, steps, SimpleNamespace(networks={}))


@pytest.mark.usefixtures("capsys")  # pytest's own capture would write to a file
@pytest.mark.parametrize("size", [0, 2000])
def test_a_full_disk_under_the_metrics_is_one_line(log, tmp_path, monkeypatch, size):
    def write_records():
        with room_for(size), log:
            for _ in range(100):
                log.write()

    tracebacks = []
    monkeypatch.setattr(threading, "excepthook", tracebacks.append)
    with pytest.raises(UserError, match=r"^Cannot write to \S+run: File too large. Make room"):
        write_records()
    assert not tracebacks


def test_train_log_prints_no_traceback_on_a_full_disk(tmp_path, capsys):
    handler = LogFile(tmp_path / "train.log")
    logger.addHandler(handler)
    with room_for(0):
        logger.info("A line")
        logger.removeHandler(handler)
        handler.close()
    assert capsys.readouterr() == ("A line\n", "")


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3"])
def test_audio_that_lacks_room_for_its_last_bytes_is_refused_with_the_cause(tmp_path, suffix):
    audio = torch.rand(9000, generator=torch.Generator().manual_seed(0)) - 0.5
    file = tmp_path / f"speech{suffix}"
    write_audio(file, [audio], 22050)
    whole = file.read_bytes()
    for size in (0, len(whole) - 200):
        with pytest.raises(UserError, match="File too large"), room_for(size):
            write_audio(file, [audio], 22050)
    assert os.listdir(tmp_path) == [file.name]
    assert file.read_bytes() == whole


def test_only_a_lack_of_room_is_blamed_on_the_disk(tmp_path):
    with pytest.raises(UserError, match="No space left"), naming_disk_faults():
        raise RuntimeError("a library's own words (No space left on device)")
    with pytest.raises(FileNotFoundError), naming_disk_faults():
        (tmp_path / "absent").read_text()


def test_whatever_a_crash_tore_is_dropped_from_the_metrics(tmp_path):
    lines = [json.dumps({"step": step, "mel": 0.5}).encode() + b"\n" for step in range(7)]
    torn = [lines[0], bytes(99), lines[1], lines[2][:9], lines[3], b"\xff\xfe}\n[]\n{}\n"]
    metrics = tmp_path / "metrics.jsonl"
    metrics.write_bytes(b"".join([*torn, lines[4], lines[5], lines[6][:-4], bytes(4096)]))
    forget_records_from(5, metrics)
    assert metrics.read_bytes() == lines[0] + lines[1] + lines[4]


def test_any_clip_id_gives_a_sample_of_its_own_inside_the_run(log, tmp_path):
    ids = ["clip1", "../../../talk", "..\\..\\talk", "x" * 300, "x" * 301, "a\0b", "caf\udce9"]
    with log:
        for clip_id in ids:
            log.add_audio(f"{clip_id}/recording", torch.zeros(100), 22050)
    files = list(tmp_path.rglob("*.wav"))
    assert [file.parent for file in files] == [tmp_path / "run/samples/step_1"] * len(ids)
    assert soundfile.info(files[0].with_name("clip1_recording.wav")).frames == 100
