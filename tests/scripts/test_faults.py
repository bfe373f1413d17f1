"""What every script must survive, and how it fits its batches into memory."""

import multiprocessing
import re
import shutil
from functools import cache

import pytest
from every_script import ARGUMENTS, train
from hypothesis import given
from hypothesis import strategies as st
from run_folders import same_at_step
from support import fails, prepare, succeeds, write_corpus

from utils.errors import UserError
from utils.run.hardware import memory
from utils.run.hardware.memory import largest_fitting
from utils.run.logs import TrainingLog

each_script = pytest.mark.parametrize("script", ARGUMENTS)


@pytest.fixture(scope="module")
def unbroken(corpus, tmp_path_factory):
    """A function that gives a script's run of four steps, in which nothing went wrong."""

    @cache
    def run_of(script):
        folder = tmp_path_factory.mktemp(script)
        succeeds(train(script, corpus, folder, "max_steps=4"))
        return folder

    return run_of


def chosen_seconds(output):
    return int(re.search(r"auto chose (\d+)", output)[1])


def after_step(monkeypatch, number, action):
    """Call `action` once, when that step has been logged."""
    write = TrainingLog.write
    pending = [action]

    def write_and_act(log):
        write(log)
        if log._steps.number == number and pending:
            pending.pop()()

    monkeypatch.setattr(TrainingLog, "write", write_and_act)


@each_script
def test_no_fault_changes_the_result(script, corpus, unbroken, tmp_path, monkeypatch):
    corpus = shutil.copytree(corpus, tmp_path / corpus.name)  # a checkpoint may hold its name
    folder = tmp_path / "faults"
    whole = unbroken(script)

    after_step(monkeypatch, 3, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(script, corpus, folder, "max_steps=4")
    rescued = folder / "checkpoints/step_3"
    shutil.copytree(rescued, tmp_path / "rescued/checkpoints/step_3")
    assert "step_3" in succeeds(train(script, corpus, tmp_path / "rescued", "max_steps=4"))
    assert same_at_step(4, whole, tmp_path / "rescued")

    tensors = rescued / "training.safetensors"
    tensors.write_bytes(tensors.read_bytes()[:-9])
    after_step(monkeypatch, 3, lambda: shutil.rmtree(corpus / "wavs"))
    output = succeeds(train(script, corpus, folder, "max_steps=4"))
    assert re.search(r"Cannot continue from \S+step_3", output)
    assert same_at_step(4, whole, folder)


def test_a_users_error_saves_the_last_whole_step_too(corpus, unbroken, tmp_path, monkeypatch):
    def lose_a_file():
        raise UserError("A file is gone.")

    whole = unbroken("train_aligner")
    after_step(monkeypatch, 3, lose_a_file)
    assert "A file is gone." in fails(train("train_aligner", corpus, tmp_path, "max_steps=4"))
    assert "step_3" in succeeds(train("train_aligner", corpus, tmp_path, "max_steps=4"))
    assert same_at_step(4, whole, tmp_path)


def test_a_run_whose_folder_is_renamed_saves_there_and_stops(corpus, tmp_path, monkeypatch):
    before, after = tmp_path / "before", tmp_path / "after"
    after_step(monkeypatch, 2, lambda: before.rename(after))
    error = fails(train("train_aligner", corpus, before, "max_steps=9", "save_every=5"))
    assert error.endswith(f"To continue, add --set log_dir={after}\n")
    assert [path.name for path in tmp_path.iterdir()] == ["after"]
    assert [path.name for path in (after / "checkpoints").iterdir()] == ["step_3"]


@each_script
def test_a_lost_cache_and_saves_by_the_clock_change_nothing(
    script, corpus, unbroken, tmp_path, monkeypatch
):
    whole = unbroken(script)
    folder, cache = tmp_path / "run", tmp_path / "cache"
    monkeypatch.setattr("utils.run.steps._UNSAVED_SECONDS", 0)
    monkeypatch.setattr("utils.run.steps._TRAINING_PER_SAVE", 0)
    after_step(monkeypatch, 1, lambda: shutil.rmtree(cache))
    settings = "max_steps=4", "keep_models=true", f"dataset_params.cache_dir={cache}"
    succeeds(train(script, corpus, folder, *settings))
    assert same_at_step(4, whole, folder)
    assert re.findall(r"Saved \S+step_(\d)", (folder / "train.log").read_text()) == list("1234")
    for kept in ("checkpoints", "models"):
        assert sorted(path.name for path in (folder / kept).iterdir()) == ["step_2", "step_4"]


@pytest.fixture
def fork_server():
    """Like spawned workers, those of a fork server have only what they are sent in a pickle."""
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method("forkserver", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@each_script
@pytest.mark.usefixtures("fork_server")
def test_workers_that_inherit_no_memory_change_nothing(script, corpus, unbroken, tmp_path):
    succeeds(train(script, corpus, tmp_path, "max_steps=2", "dataset_params.loader_workers=1"))
    assert same_at_step(2, unbroken(script), tmp_path)


@pytest.fixture(scope="module")
def many_clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    return [str(write_corpus(folder / name, clips=10)) for name in "abcd"]


@each_script
def test_auto_trains_as_the_number_that_it_chose_would(script, many_clips, tmp_path):
    settings = ["max_steps=2", "batch_size=null"]
    if script == "train_vits":  # a spectral norm changes with every pass, a trial's too
        settings.append("discriminator.norm=spectral")
    auto, fixed = tmp_path / "auto", tmp_path / "fixed"
    output = succeeds(train(script, many_clips, auto, *settings, "batch_seconds=auto"))
    succeeds(train(script, many_clips, fixed, *settings, f"batch_seconds={chosen_seconds(output)}"))
    assert same_at_step(2, auto, fixed)


def test_a_late_discriminator_that_will_not_fit_is_refused_at_once(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda _: 1e5)
    late = "max_steps=1", "discriminator_optimizer_params.start_step=500"
    assert "would not fit" in fails(train("train_vocoder", corpus, tmp_path, *late))
    assert not (tmp_path / "checkpoints").exists()


def test_auto_follows_the_memory(many_clips, tmp_path, monkeypatch):
    def train_within(room):
        monkeypatch.setattr("data.batches.loaders.usable_bytes", lambda _: room)
        settings = "max_steps=1", "batch_size=null", "batch_seconds=auto", "validate_every=null"
        return train("train_acoustic", many_clips, tmp_path / str(room), *settings).output

    assert "no room for even one clip" in train_within(1e5)
    assert 1 < chosen_seconds(train_within(4e6)) < chosen_seconds(train_within(1e9))


@given(st.integers(0, 100), st.floats(0.1, 9), st.integers(110, 10**5))
def test_the_search_ends_near_the_limit_and_never_tries_beyond_it(fixed, rate, room):
    tried = []

    def cost(size):
        tried.append(size)
        return fixed + rate * size

    size = largest_fitting(cost, room)
    assert fixed + rate * size <= room < fixed + rate * (1.5 * size + 1)
    assert max(tried) <= max(2, size)


def test_the_search_ends_where_memory_fails_or_no_more_is_wanted():
    assert largest_fitting(lambda size: size if size < 20 else float("inf"), 1000) == 16
    assert largest_fitting(lambda size: size if size < 7 else None, 1000) == 6
    with pytest.raises(UserError, match="max_seconds"):
        largest_fitting(lambda _: 11, 10)


@pytest.mark.parametrize("name", ["loop", "x" * 300])
def test_a_path_that_cannot_be_used_is_named(corpus, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "runs").mkdir()
    launches = train("train_vits", name, "run"), train("train_vits", corpus, name)
    for result in (prepare(corpus, "--out", name), *launches):
        assert name[:100] in fails(result)
