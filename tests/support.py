"""Small corpora, a tiny recipe, and ways to run the scripts."""

import json
import os
import subprocess
import sys
from functools import cache

import soundfile
from click.testing import CliRunner
from forks import ROOT, TIMEOUT_SECONDS, Fork

from data.demo import SENTENCES
from data.text import espeak
from utils.errors import UserError

RECIPE = ROOT / "Configs" / "vits.yml"
RATE = espeak.SAMPLE_RATE
IN_EVERY_RUN = ["max_minutes=null", "log_every=1", "save_every=2", "validation_samples=0"]
TINY = [
    "model={hidden_channels: 16, latent_channels: 8, speaker_channels: 8, posterior_layers: 2}",
    "model={flow_couplings: 2, flow_layers: 1}",
    "model.text_encoder={layers: 1, inner_channels: 16}",
    "model.decoder={channels: 16, resblock_kernels: [3], resblock_dilations: [[1]]}",
    "discriminator={channels: 64, periods: [2, 3]}",
    "segment_frames=8",
    "batch_size=2",
    *IN_EVERY_RUN,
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


def result_or_refusal(function, *arguments):
    """What the function returns, or the `UserError` that it raises."""
    try:
        return function(*arguments)
    except UserError as error:
        return error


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


def recipe_arguments(recipe, corpus, folder, *overrides):
    """The command line that trains the recipe of this name, with these `key=value` settings."""
    settings = f"train_data={corpus}", f"log_dir={folder}", *overrides
    return ["-p", f"{ROOT}/Configs/{recipe}.yml", *(f"--set={setting}" for setting in settings)]


def training_arguments(corpus, folder, *overrides, recipe="vits"):
    return recipe_arguments(recipe, corpus, folder, *TINY, *overrides)


def train(corpus, folder, *overrides, recipe="vits"):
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
