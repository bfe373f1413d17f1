"""Real processes: the launcher, signals, a terminal and an installed copy."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support import (
    LAUNCH,
    ROOT,
    read_lines,
    run,
    same_checkpoint,
    same_tensors,
    start,
    train,
    training_arguments,
)

from utils.cores import usable_cores

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and terminals")


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_the_plain_command_uses_every_core_and_stops_by_the_clock(corpus, tmp_path):
    arguments = training_arguments(corpus, tmp_path, "max_minutes=0.01")
    output = run(*LAUNCH, "train_vits.py", *arguments, OMP_NUM_THREADS=None)
    assert f"cpu ({usable_cores()} thread" in output
    assert "Stopped at step 1 by max_minutes" in output
    run("synthesize.py", tmp_path, "--text", "Hello there.", "-o", tmp_path / "out.wav")
    assert (tmp_path / "out.wav").stat().st_size > 1000


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_weights(corpus, tmp_path):
    options = ["max_steps=14", "save_every=1", "keep_checkpoints=1", "validate_every=3"]
    assert train(corpus, tmp_path / "whole", *options).exit_code == 0
    folder, delays = tmp_path / "killed", random.Random(0)
    arguments = training_arguments(corpus, folder, *options)

    def saving(step):
        """In the middle of that save, or just after it if a busy machine lets it slip by."""
        return lambda: any(folder.glob(f"checkpoints/.step_{step}.*")) or saved(step)()

    def saved(step):
        return lambda: any(int(p.name[5:]) >= step for p in folder.glob("checkpoints/step_*"))

    for moment, delay in [(saving(3), 0), (saved(6), delays.uniform(0, 0.2)), (saving(11), 0)]:
        with start("train_vits.py", *arguments) as process:
            try:
                wait_until(moment, process)
                time.sleep(delay)
            finally:
                process.kill()
    assert "Resuming" in train(corpus, folder, *options).output

    assert same_checkpoint(folder / "checkpoints/step_14", tmp_path / "whole/checkpoints/step_14")
    for model in ("model", "best"):
        assert same_tensors(
            *(run / model / "model.safetensors" for run in (folder, tmp_path / "whole"))
        )
    assert [record["step"] for record in read_lines(folder / "metrics.jsonl")] == list(range(15))
    assert not list(folder.glob("**/*.partial"))


def test_a_live_run_draws_a_bar_keeps_its_folder_and_saves_on_a_signal(corpus, tmp_path):
    import pty
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 200))
    arguments = training_arguments(
        corpus, tmp_path, "max_steps=5000", "save_every=5000", "dataset_params.loader_workers=2"
    )
    process = subprocess.Popen(
        [sys.executable, "train_vits.py", *arguments],
        cwd=ROOT,
        stdout=terminal,
        start_new_session=True,
    )
    os.close(terminal)
    shown = b""
    try:
        while b"step 3 " not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGSTOP)
        assert "Another run is using" in train(corpus, tmp_path, "max_steps=1").stderr
        process.send_signal(signal.SIGCONT)
        os.killpg(process.pid, signal.SIGTERM)  # as a scheduler does: the workers get it too
        while b"Continue" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(screen)
    bar = next(part for part in shown.decode().split("\r") if "step 3 " in part)
    assert all(part in bar for part in ("%|", " left", "audio s/s", "mel "))
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert f"Stopped at step {checkpoint.name[5:]} by a signal" in shown.decode()


def test_a_cache_that_vanishes_under_the_workers_ends_the_run_without_a_hang(corpus, tmp_path):
    options = ["dataset_params.loader_workers=2", f"dataset_params.cache_dir={tmp_path / 'cache'}"]
    arguments = training_arguments(corpus, tmp_path / "run", "max_steps=5000", *options)
    with start("train_vits.py", *arguments) as process:
        try:
            wait_until((tmp_path / "run" / "model").exists, process)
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
    site, from_git, work = tmp_path / "site", tmp_path / "from_git", tmp_path / "work"
    origins = {site: next(tmp_path.glob("*.whl")), from_git: f"git+{source.as_uri()}"}
    for target, origin in origins.items():
        run("-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", target, origin)
        assert {path.name.split("-")[0] for path in target.iterdir()} == {"bin", "voxloop"}
    subprocess.run(["diff", "-r", site / "voxloop", from_git / "voxloop"], check=True)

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

    mine, loss = work / "mine", '"duration": output.duration_loss,'
    edited = (mine / "train_vits.py").read_text().replace(loss, loss + '"peak": real_audio.max(),')
    (mine / "experiment.py").write_text(edited)
    run("experiment.py", *arguments, cwd=mine)
    assert 0 < read_lines(mine / "run/metrics.jsonl")[-1]["train/peak"] <= 1
