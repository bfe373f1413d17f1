"""What every script must survive, and how it fits its batches into memory."""

import re
import shutil

import pytest
from every_script import ARGUMENTS, job, program, train
from hypothesis import given
from hypothesis import strategies as st
from support import run, same_checkpoint, succeeds, write_corpus

from utils.errors import UserError
from utils.run.hardware import memory
from utils.run.hardware.memory import largest_fitting
from utils.run.logs import TrainingLog

each_script = pytest.mark.parametrize("script", ARGUMENTS)


def at_step(monkeypatch, number, happen):
    """Once, after that step has been logged."""
    write, pending = TrainingLog.write, [happen]

    def written(log):
        write(log)
        if log._steps.number == number and pending:
            pending.pop()()

    monkeypatch.setattr(TrainingLog, "write", written)


def same_end(first, second, step=4):
    return same_checkpoint(*(own / f"checkpoints/step_{step}" for own in (first, second)))


@each_script
def test_no_fault_changes_the_result(script, corpus, tmp_path, monkeypatch):
    own, folder = shutil.copytree(corpus, tmp_path / "corpus"), tmp_path / "faults"
    succeeds(train(script, own, tmp_path / "whole", "max_steps=4"))

    at_step(monkeypatch, 3, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(script, own, folder, "max_steps=4")
    rescued = folder / "checkpoints/step_3"
    shutil.copytree(rescued, tmp_path / "rescued/checkpoints/step_3")
    assert "step_3" in succeeds(train(script, own, tmp_path / "rescued", "max_steps=4"))
    assert same_end(tmp_path / "whole", tmp_path / "rescued")

    tensors = rescued / "training.safetensors"
    tensors.write_bytes(tensors.read_bytes()[:-9])
    at_step(monkeypatch, 3, lambda: shutil.rmtree(own / "wavs"))
    output = succeeds(train(script, own, folder, "max_steps=4"))
    assert re.search(r"Cannot continue from \S+step_3", output)
    assert same_end(tmp_path / "whole", folder)


def test_workers_that_are_spawned_change_nothing(corpus, tmp_path):
    options = ["max_steps=2", "dataset_params.loader_workers=1"]
    jobs = [job(script, corpus, tmp_path / script, *options) for script in ARGUMENTS]
    run(*program(jobs, "spawn"))
    for script in ARGUMENTS:
        succeeds(train(script, corpus, tmp_path / f"{script}-plain", "max_steps=2"))
        assert same_end(tmp_path / script, tmp_path / f"{script}-plain", 2), script


@pytest.fixture(scope="module")
def many_clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    return [str(write_corpus(folder / name, clips=10)) for name in "abcd"]


@each_script
def test_auto_trains_as_the_number_that_it_chose_would(script, many_clips, tmp_path):
    more = {"train_vits": ["discriminator.norm=spectral"]}.get(script, [])
    options = many_clips, tmp_path / "auto", "max_steps=2", "batch_size=null", *more
    output = succeeds(train(script, *options, "batch_seconds=auto"))
    seconds = re.search(r"auto chose (\d+)", output)[1]
    plain = f"batch_seconds={seconds}", f"log_dir={tmp_path / 'plain'}"
    succeeds(train(script, *options, *plain))
    assert same_end(tmp_path / "auto", tmp_path / "plain", 2)


def test_a_late_discriminator_that_will_not_fit_is_refused_at_once(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda _: 1e5)
    late = "max_steps=1", "discriminator_optimizer_params.start_step=500"
    assert "would not fit" in train("train_vocoder", corpus, tmp_path, *late).stderr
    assert not (tmp_path / "checkpoints").exists()


def test_auto_follows_the_memory(many_clips, tmp_path, monkeypatch):
    def chosen(room):
        monkeypatch.setattr("data.batches.loaders.usable_bytes", lambda _: room)
        options = "max_steps=1", "batch_size=null", "batch_seconds=auto", "validate_every=null"
        return train("train_acoustic", many_clips, tmp_path / str(room), *options).output

    assert "no room for even one clip" in chosen(1e5)
    small, large = (int(re.search(r"auto chose (\d+)", chosen(own))[1]) for own in (4e6, 1e9))
    assert 1 < small < large


@given(st.integers(0, 100), st.floats(0.1, 9), st.integers(110, 10**5))
def test_the_search_ends_near_the_limit_and_never_tries_beyond_it(fixed, rate, room):
    tried = []
    size = largest_fitting(lambda own: tried.append(own) or fixed + rate * own, room)
    assert fixed + rate * size <= room < fixed + rate * (1.5 * size + 1)
    assert max(tried) <= max(2, size)


def test_the_search_ends_where_memory_fails_or_no_more_is_wanted():
    assert largest_fitting(lambda size: size if size < 20 else float("inf"), 1000) == 16
    assert largest_fitting(lambda size: size if size < 7 else None, 1000) == 6
    with pytest.raises(UserError, match="max_seconds"):
        largest_fitting(lambda _: 11, 10)
