"""Real processes: the launcher, signals, a terminal and an installed copy."""

import os
import select
import shutil
import signal
import subprocess
import time
from functools import partial

import filelock
import pytest
from forks import LAUNCH, Fork
from run_folders import metrics, same_at_step, same_tensors
from support import ROOT, fails, run, run_forked, start, succeeds, train, training_arguments

from utils.cores import usable_cores

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and terminals")


def wait_until(condition, is_running, read_output):
    deadline = time.monotonic() + 300
    while not condition():
        assert is_running(), read_output()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_the_plain_command_uses_every_core_and_stops_by_the_clock(corpus, tmp_path):
    arguments = training_arguments(corpus, tmp_path, "max_minutes=0.01")
    output = run(*LAUNCH, "train_vits.py", *arguments, OMP_NUM_THREADS=None)
    assert f"cpu ({usable_cores()} thread" in output
    assert "Stopped at step 1 by max_minutes" in output
    run("synthesize.py", tmp_path, "--text", "Hello there.", "-o", tmp_path / "out.wav")
    assert (tmp_path / "out.wav").stat().st_size > 1000


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_weights(corpus, tmp_path):
    options = ["max_steps=14", "save_every=1", "keep_checkpoints=1", "validate_every=3"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    succeeds(train(corpus, whole, *options))

    def has_saved(step):
        folders = killed.glob("checkpoints/step_*")
        return any(int(folder.name.removeprefix("step_")) >= step for folder in folders)

    def is_saving(step):
        """Also true just after that save, in case a busy machine lets it slip by."""
        return any(killed.glob(f"checkpoints/.step_{step}.*")) or has_saved(step)

    for moment, step, delay in [(is_saving, 3, 0), (has_saved, 6, 0.17), (is_saving, 11, 0)]:
        with Fork("train_vits.py", *training_arguments(corpus, killed, *options)) as fork:
            wait_until(partial(moment, step), fork.process.is_alive, lambda: fork.output)
            time.sleep(delay)
    assert "Resuming" in succeeds(train(corpus, killed, *options))

    assert same_at_step(14, killed, whole)
    for weights in ("model/model.safetensors", "best/model.safetensors"):
        assert same_tensors(killed / weights, whole / weights)
    assert [record["step"] for record in metrics(killed)] == list(range(15))
    assert not list(killed.glob("**/*.partial"))


def test_a_live_run_draws_a_bar_keeps_its_folder_and_saves_on_a_signal(
    corpus, tmp_path, monkeypatch
):
    import pty
    import termios

    def read_until(text):
        nonlocal shown
        while text not in shown:
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 4096)

    acquire = filelock.FileLock.acquire
    monkeypatch.setattr(filelock.FileLock, "acquire", lambda lock, timeout: acquire(lock, 0.1))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    settings = "max_steps=5000", "save_every=5000", "dataset_params.loader_workers=2"
    arguments = training_arguments(corpus, tmp_path, *settings)
    shown = b""
    with Fork("train_vits.py", *arguments, terminal=os.ttyname(terminal)) as fork:
        read_until(b"step 3 ")
        os.kill(fork.process.pid, signal.SIGSTOP)
        assert "Another run is using" in fails(train(corpus, tmp_path, "max_steps=1"))
        os.kill(fork.process.pid, signal.SIGCONT)
        os.killpg(fork.process.pid, signal.SIGTERM)  # as a scheduler does: the workers get it too
        read_until(b"Continue")
        assert fork.wait(60) == 0
    os.close(terminal)
    os.close(screen)
    bar = next(part for part in shown.decode().split("\r") if "step 3 " in part)
    assert all(part in bar for part in ("%|", " left", "audio s/s", "mel "))
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert f"Stopped at step {checkpoint.name.removeprefix('step_')} by a signal" in shown.decode()


def test_a_cache_that_vanishes_under_the_workers_ends_the_run_without_a_hang(corpus, tmp_path):
    options = ["dataset_params.loader_workers=2", f"dataset_params.cache_dir={tmp_path / 'cache'}"]
    arguments = training_arguments(corpus, tmp_path / "run", "max_steps=5000", *options)
    with start("train_vits.py", *arguments) as process:
        try:
            has_model = (tmp_path / "run" / "model").exists
            wait_until(has_model, lambda: process.poll() is None, process.stdout.read)
            shutil.rmtree(tmp_path / "cache")
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1
    assert "Run the command again to rebuild it" in output
    assert "Traceback" not in output


def test_an_installed_copy_runs_outside_the_checkout(corpus, tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "corpora", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", source
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    run("-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", tmp_path, source)
    site, from_git = tmp_path / "site", tmp_path / "from_git"
    origins = {site: next(tmp_path.glob("*.whl")), from_git: f"git+{source.as_uri()}"}
    for target, origin in origins.items():
        run("-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", target, origin)
        assert {path.name.split("-")[0] for path in target.iterdir()} == {"bin", "voxloop"}
    subprocess.run(["diff", "-r", site / "voxloop", from_git / "voxloop"], check=True)

    work = tmp_path / "work"
    work.mkdir()
    voxloop = {"cwd": work, "PYTHONPATH": str(site)}
    arguments = "-p", "Configs/vits.yml", *training_arguments(corpus, "run", "max_steps=1")[2:]
    output = run(site / "bin/voxloop", "train_vits", *arguments, **voxloop)
    assert "Stopped at step 1" in output
    assert "voxloop synthesize run " in output
    run(site / "bin/voxloop", "init", "mine", **voxloop)
    assert "Kept 10 clips" in run("prepare_data.py", corpus, "--out", "report", cwd=work / "mine")
    assert len(list(work.glob("mine/Configs/launch/*"))) == 3
    assert "already has" in run(site / "bin/voxloop", "init", "mine", expect=1, **voxloop)

    mine = work / "mine"
    script = (mine / "train_vits.py").read_text()
    loss = '"duration": output.duration_loss,'
    script = script.replace(loss, loss + '"peak": output.audio.abs().max(),')
    weights = "class LossWeights(Weights):\n"
    script = script.replace(weights, weights + "    peak: NonNegativeFloat = 0.0\n")
    (mine / "experiment.py").write_text(script)
    run_forked("experiment.py", *arguments, cwd=mine)
    assert 0 < metrics(mine / "run")[-1]["train/peak"] <= 1
