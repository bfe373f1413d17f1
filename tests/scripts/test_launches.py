"""Real processes: the launcher, signals, a terminal and an installed copy."""

import os
import re
import select
import shutil
import signal
import subprocess
import time
from functools import partial

import filelock
import psutil
import pytest
import yaml
from forks import LAUNCH, Fork, two_processes
from run_folders import metrics, same_at_step, same_tensors
from support import ROOT, fails, run, start, succeeds, train, training_arguments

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


def test_a_run_outlasts_its_cache_and_its_reader_and_saves_on_a_hangup(corpus, tmp_path):
    folder, cache = tmp_path / "run", tmp_path / "cache"
    options = ["dataset_params.loader_workers=2", f"dataset_params.cache_dir={cache}"]
    options += ["max_steps=5000", "save_every=5000", "batch_size=null", "batch_seconds=auto"]

    def records():
        return (folder / "metrics.jsonl").read_text().count("\n")

    with start("train_vits.py", *training_arguments(corpus, folder, *options)) as process:
        try:
            output = ""
            while "step 1 |" not in output:
                assert process.poll() is None, output
                output += process.stdout.readline()
            process.stdout.close()
            cache.rename(tmp_path / "deleted")
            enough = records() + 7  # more steps than the workers have loaded ahead
            log = (folder / "train.log").read_text
            wait_until(lambda: records() >= enough, lambda: process.poll() is None, log)
            for member in [*psutil.Process(process.pid).children(), process]:
                member.send_signal(signal.SIGHUP)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert "auto chose" in output
    assert not re.search(r"ERROR|Warning|\.cpp", output)  # as from torch's profiler
    assert "gone or damaged, and are computed again" in log()
    assert (folder / f"checkpoints/step_{metrics(folder)[-1]['step']}").is_dir()


def test_a_run_that_fails_under_its_workers_ends_plainly_and_without_a_hang(corpus, tmp_path):
    corpus = shutil.copytree(corpus, tmp_path / "corpus")
    options = ["dataset_params.loader_workers=2", f"dataset_params.cache_dir={tmp_path / 'cache'}"]
    arguments = training_arguments(corpus, tmp_path / "run", "max_steps=5000", *options)
    with Fork("train_vits.py", *arguments) as fork:
        wait_until((tmp_path / "run/model").exists, fork.process.is_alive, lambda: fork.output)
        corpus.rename(tmp_path / "moved")
        (tmp_path / "cache").rename(tmp_path / "deleted")
        assert fork.wait(60) == 1
        assert "Put the recording back" in fork.output.splitlines()[-1]
        assert "Traceback" not in fork.output


STAND_IN = """
import os, signal, sys
if sys.argv[1] == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit(f"Error: in process {os.getpid()}, {os.environ['ACCELERATE_MIXED_PRECISION']}")
"""


@pytest.mark.parametrize(("processes", "ending"), [(1, "fails"), (2, "fails"), (2, "killed")])
def test_the_launcher_follows_accelerates_config_and_leaves_an_error_last(
    tmp_path, processes, ending
):
    shutil.copy(ROOT / "launcher.py", tmp_path)
    (tmp_path / "train_stand_in.py").write_text(STAND_IN)
    config = {"compute_environment": "LOCAL_MACHINE", "mixed_precision": "bf16", "use_cpu": False}
    config |= {"distributed_type": "NO" if processes == 1 else "MULTI_GPU"}
    config |= {"num_processes": processes, "main_process_ip": "127.0.0.1"}
    config["main_process_port"] = int(two_processes()[-1].partition("=")[2])
    (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
    # The fork has imported Accelerate already, so HF_HOME can no longer lead it to the file.
    (tmp_path / "start.py").write_text(
        "import launcher, accelerate.commands.config.config_args as config\n"
        "import accelerate.commands.launch as launch\n"
        "launch.default_config_file = config.default_config_file = 'config.yml'\n"
        "launcher.main()"
    )
    with Fork("start.py", "train_stand_in", ending, cwd=tmp_path) as fork:
        assert fork.wait(120) == 1
        lines = fork.output.strip().splitlines()
        if ending == "killed":
            assert re.fullmatch(r"Error: process \d was killed by SIGKILL.", lines[-1])
        elif processes == 1:  # in the launcher's own process, which nothing kills after Ctrl-C
            assert lines == [f"Error: in process {fork.process.pid}, bf16"]
        else:
            assert lines[-1].endswith(", bf16")
        assert "Traceback" not in fork.output


OWN_PROGRAM = """
import sys, utils, voxloop
assert "torch" not in sys.modules
audio = voxloop.load_voice("run").speak("It costs $5.")
import data, utils.mine
assert (utils.OWNER, data.OWNER) == ("program", "program")
assert not {"models", "inference"} & sys.modules.keys()
audio.save("said.mp3")
try:
    voxloop.load_voice("absent")
except voxloop.VoxloopError as error:
    print(error)
"""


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
    (work / "utils").mkdir()
    for module in ("utils/__init__.py", "utils/mine.py", "data.py"):
        (work / module).write_text("OWNER = 'program'")
    (work / "program.py").write_text(OWN_PROGRAM)
    assert run("program.py", **voxloop).startswith("absent does not exist")
    assert (work / "said.mp3").stat().st_size > 1000
    assert (site / "voxloop/py.typed").is_file()
    version = next(site.glob("voxloop-*.dist-info")).stem.removeprefix("voxloop-")
    assert run(site / "bin/voxloop", "--version", **voxloop) == f"voxloop {version}\n"
    for assets in ("inference/serving/page/static", "data/text/prompts"):
        subprocess.run(["diff", "-r", ROOT / assets, site / "voxloop/toolkit" / assets], check=True)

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
    with (mine / "models/vits/losses.py").open("a") as losses:
        losses.write("EDITED = True\n")
    run("experiment.py", *arguments, **voxloop | {"cwd": mine})
    assert "+EDITED = True\n" in (mine / "run/code/step_0/packages.diff").read_text()
    assert 0 < metrics(mine / "run")[-1]["train/peak"] <= 1
