"""Small corpora, a tiny recipe, and ways to run the scripts."""

import json
import multiprocessing.connection
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import soundfile
from click.testing import CliRunner
from forks import TIMEOUT_SECONDS, Fork

from data.demo import SENTENCES
from data.text import espeak

ROOT = Path(__file__).parent.parent
RECIPE = ROOT / "Configs" / "vits.yml"
RATE = espeak.SAMPLE_RATE
LAUNCH = ("-m", "accelerate.commands.launch")
ON_CPU = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}
TINY = [
    "model={hidden_channels: 16, latent_channels: 8, speaker_channels: 8, posterior_layers: 2}",
    "model={flow_couplings: 2, flow_layers: 1}",
    "model.text_encoder={layers: 1, inner_channels: 16}",
    "model.decoder={channels: 16, resblock_kernels: [3], resblock_dilations: [[1]]}",
    "discriminator={channels: 64, periods: [2, 3]}",
    "segment_frames=8",
    "batch_size=2",
    "max_minutes=null",
    "log_every=1",
    "save_every=2",
    "validation_samples=0",
]


@cache
def spoken(text):
    """`(samples,)` floats at `RATE`. espeak-ng never says a text twice alike, hence the cache."""
    return espeak.speak(text, "en-us") / 65536


def write_clip(path, text=SENTENCES[0]):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, spoken(text), RATE)
    return path


def write_corpus(folder, clips=3, speakers=()):
    lines = []
    for number, text in enumerate(SENTENCES[:clips]):
        write_clip(folder / "wavs" / f"clip{number}.wav", text)
        speaker = [speakers[number % len(speakers)]] if speakers else []
        lines.append("|".join([f"clip{number}", *speaker, text]) + "\n")
    (folder / "metadata.csv").write_text("".join(lines), encoding="utf-8")
    return folder


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def reset_accelerate():
    if "accelerate" in sys.modules:
        from accelerate.state import AcceleratorState, GradientState

        AcceleratorState._reset_state(reset_partial_state=True)
        GradientState._reset_state()


def call(command, *arguments):
    """Run a script's Click command in this process. A traceback fails the test."""
    try:
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    finally:
        reset_accelerate()


def succeeds(result):
    assert result.exit_code == 0, result.output
    return result.output


def fails(result):
    assert result.exit_code == 1, result.output
    return result.stderr


def recipe_arguments(recipe, *settings):
    """The command line that runs the recipe at this path with these `key=value` settings."""
    return ["-p", str(recipe), *(f"--set={setting}" for setting in settings)]


def training_arguments(corpus, folder, *overrides, recipe=RECIPE):
    return recipe_arguments(recipe, *TINY, f"train_data={corpus}", f"log_dir={folder}", *overrides)


def train(corpus, folder, *overrides, recipe=RECIPE):
    import train_vits

    return call(train_vits.main, *training_arguments(corpus, folder, *overrides, recipe=recipe))


def prepare(*arguments):
    import prepare_data

    return call(prepare_data.main, *arguments)


def start(*command, cwd=ROOT, **environment):
    """Start a new Python with these arguments. A variable that is None is unset."""
    variables = {
        name: value for name, value in (os.environ | environment).items() if value is not None
    }
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        cwd=cwd,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def run(*command, expect=0, **options):
    """Run a new Python, check whether it succeeds, and return its output."""
    with start(*command, **options) as process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.terminate()
    assert (process.returncode == 0) == (expect == 0), output
    return output


def run_forked(*command, **options):
    """Run `python *command`, check that it succeeds, and return its output."""
    with Fork(*command, **options) as fork:
        try:
            assert fork.wait() == 0, fork.output
        finally:  # a launcher ends its processes on SIGTERM, but SIGKILL would leave them running
            fork.process.terminate()
            fork.process.join(10)
        return fork.output


def two_processes(how="--multi_gpu"):
    """The start of a command that launches two processes, on a free port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = ("--main_process_ip=127.0.0.1", f"--main_process_port={port}")
    return (*LAUNCH, how, "--num_processes=2", *address)


def rank_environments(*launches):
    """The variables that these launchers, one for each machine, give to each of two processes."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        dump = "--no_python", "sh", "-c", f'env -0 > "{folder}/$RANK"'
        launchers = [stack.enter_context(Fork(*launch, *dump, **ON_CPU)) for launch in launches]
        for launcher in launchers:
            assert launcher.wait() == 0, launcher.output
        dumps = [Path(folder, rank).read_text().split("\0")[:-1] for rank in "01"]
    environments = [dict(entry.split("=", 1) for entry in entries) for entries in dumps]
    # The launchers have ended, so the first process has to host the meeting point.
    return [variables | {"TORCHELASTIC_USE_AGENT_STORE": "False"} for variables in environments]


def run_on_two_forks(*command, launch=None):
    """Run a command as `launch` would, check that it succeeds, and return both forks' output."""
    environments = rank_environments(launch or two_processes())
    with ExitStack() as stack:
        forks = [stack.enter_context(Fork(*command, **variables)) for variables in environments]
        running = {fork.process.sentinel: fork for fork in forks}
        while running:  # a failure must not wait for the other process, which may hang
            ended = multiprocessing.connection.wait(running, TIMEOUT_SECONDS)
            assert ended, forks[0].output
            fork = running.pop(ended[0])
            assert fork.wait() == 0, fork.output
        return "".join(fork.output for fork in forks)


def same_tensors(first_file, second_file):
    from safetensors.numpy import load_file

    first, second = load_file(first_file), load_file(second_file)
    return first.keys() == second.keys() and all(
        first[name].tobytes() == second[name].tobytes() for name in first
    )


def same_checkpoint(first, second):
    names = ("model.safetensors", "training.safetensors")
    return all(same_tensors(first / name, second / name) for name in names)


def same_at_step(step, first_run, second_run):
    checkpoint = f"checkpoints/step_{step}"
    return same_checkpoint(first_run / checkpoint, second_run / checkpoint)
