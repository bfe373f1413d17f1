"""Long trials of a run: one kills it again and again, and one watches its memory."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import click
from common import OVERRIDES, ROOT, Strings, logged, set_flags, train, with_cache_in

from training.recipes import recipe_kind
from utils.checkpoint_format import checkpoint_folders, step_of
from utils.files import PARTIAL
from utils.model_folder import read_tensors

RECIPE = click.argument("recipe")
OUT = click.argument("out", type=click.Path(path_type=Path))


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Each command trains RECIPE, such as vits, in the new folder OUT. They need Linux."""


@main.command()
@RECIPE
@OUT
@click.option("--kills", default=50)
@click.option("--steps", default=400)
@click.option("--seed", default=0)
@OVERRIDES
def kill(recipe: str, out: Path, kills: int, steps: int, seed: int, overrides: Strings) -> None:
    """Send SIGKILL at random moments, and compare the end with that of an unbroken run."""
    out.mkdir(parents=True)
    whole, broken = out / "whole", out / "broken"
    draw = random.Random(seed)
    settings = f"max_steps={steps}", "max_minutes=null", "log_every=1", "save_every=2", *overrides
    train(script_of(recipe), recipe, whole, *settings)
    times = logged(whole, "time")
    step_seconds = (times[-1] - times[1]) / (len(times) - 2)

    command = [sys.executable, script_of(recipe), f"-pConfigs/{recipe}.yml"]
    command += set_flags([*settings, f"log_dir={broken.resolve()}"])
    # The same cache, since the demo corpus is spoken into it, and never twice alike.
    environment = with_cache_in(out.resolve())
    moments: Counter[str] = Counter()
    for left in range(kills, 0, -1):
        # One kill in five may fall into start-up, and the others are spread over the steps left.
        cue = "Reading" if left % 5 == 0 else "Run folder"
        delay = draw.uniform(0, 1.6) * step_seconds * (steps - saved_step(broken)) / (left + 1)
        has_started = kill_after(command, environment, cue, delay)
        was_writing = any(broken.glob(f"**/.*{PARTIAL}"))
        moments["writing" if was_writing else "training" if has_started else "starting"] += 1
        print(f"Killed after the checkpoint of step {saved_step(broken)}", flush=True)
    subprocess.run(command, cwd=ROOT, env=environment, check=True)

    print(", ".join(f"{count} kills while {moment}" for moment, count in moments.items()))
    files = [*whole.glob(f"checkpoints/step_{steps}/*.safetensors"), *whole.glob("*/*.safetensors")]
    for file in (path.relative_to(whole) for path in files):
        expected, actual = read_tensors(whole / file), read_tensors(broken / file)
        is_same = expected.keys() == actual.keys()
        if not (is_same and all(expected[key].equal(actual[key]) for key in expected)):
            raise click.ClickException(f"{file} differs from the unbroken run's.")
        print(f"{file}: all {len(expected):,} tensors are identical")
    if logged(broken, "step") != logged(whole, "step"):
        raise click.ClickException("metrics.jsonl has other steps than the unbroken run's.")


@main.command()
@RECIPE
@OUT
@click.option("--steps", default=2000)
@OVERRIDES
def memory(recipe: str, out: Path, steps: int, overrides: Strings) -> None:
    """Print the peak resident memory in each tenth of a run."""
    out.mkdir(parents=True)
    settings = f"max_steps={steps}", "max_minutes=null", "log_every=1", *overrides
    train(script_of(recipe), recipe, out / "run", *settings)
    used = logged(out / "run", "perf/memory_gigabytes")
    tenths = (used[len(used) * n // 10 : len(used) * (n + 1) // 10] for n in range(10))
    print(f"GB: {', '.join(f'{max(tenth):.2f}' for tenth in tenths if tenth)}")


def script_of(recipe: str) -> str:
    return f"train_{recipe_kind(recipe)}.py"


def saved_step(run: Path) -> int:
    return max(map(step_of, checkpoint_folders(run)), default=0)


def kill_after(command: list[str], environment: dict[str, str], cue: str, delay: float) -> bool:
    """Kills a run `delay` seconds after it prints `cue`. Returns whether it had begun to train."""
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        cue_line = next((line for line in process.stdout if cue in line), "")
        time.sleep(delay)
        if process.poll() is not None:
            raise click.ClickException("The run ended by itself. If it finished, raise --steps.")
        os.killpg(process.pid, signal.SIGKILL)
        return "Run folder" in cue_line + process.stdout.read()


if __name__ == "__main__":
    main()
