"""The `voxloop` command of an installed copy, through which `make` trains too."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

HOME = Path(__file__).resolve().parent
FOLDERS = ("Configs", "data", "inference", "models", "training", "utils")
SECONDS_TO_SAVE = 600  # that several processes get after a signal, in place of torchrun's 30


def script_names() -> list[str]:
    return sorted(path.stem for path in HOME.glob("*.py") if path.name != "launcher.py")


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "--version":
        print("voxloop", (HOME / "utils" / "version.txt").read_text(encoding="ascii").strip())
    elif name == "init" and len(arguments) == 1:
        copy_out(Path(arguments[0]))
    elif name in script_names():
        run(name, arguments)
    else:
        print(f"Usage: voxloop {'|'.join(script_names())} [ARGUMENTS]...")
        print("       voxloop init DIR    copies the scripts, packages and Configs out for editing")
        print("       voxloop --version")
        sys.exit(0 if name in ("-h", "--help") else 2)


def run(name: str, arguments: list[str]) -> None:
    """Runs a script by its path, with its own folder first on the import path."""
    for index, argument in enumerate(arguments[1:], start=1):
        is_config = arguments[index - 1] in ("-p", "--config_path")
        if is_config and not Path(argument).exists() and (HOME / argument).is_file():
            print(f"Using the bundled {argument}", flush=True)
            arguments[index] = str(HOME / argument)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HOME), os.getenv("PYTHONPATH")]))
    if __name__ != "__main__":
        os.environ["VOXLOOP_LAUNCHER"] = "1"  # so that a run's hints name the voxloop command
    command = [str(HOME / f"{name}.py"), *arguments]
    if name.startswith("train_"):
        accelerate_launch(command)
    else:
        become([sys.executable, *command], os.environ)


def accelerate_launch(command: list[str]) -> None:
    """`accelerate launch`, except that a run has time to save, and its error has the last word."""
    # Late, so that the other commands start at once.
    from accelerate.commands import launch
    from accelerate.utils import prepare_simple_launcher_cmd_env
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    def become_the_single_process(options: Namespace) -> None:
        """Accelerate would start a child, and kill it 5 s after Ctrl-C."""
        become(*prepare_simple_launcher_cmd_env(options))

    launch.simple_launcher = become_the_single_process
    launch.logger.setLevel(logging.ERROR)  # it would list each flag that was left at its default
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(SECONDS_TO_SAVE))
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["VOXLOOP_EVERY_CORE"] = "1"  # Accelerate is about to ask for one thread
    options = launch.launch_command_parser().parse_args(command)
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        options.signals_to_handle = "SIGTERM,SIGINT,SIGQUIT"  # torchrun would undo nohup
    try:
        launch.launch_command(options)
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode < 0:  # it had no chance to say why
            sys.exit(f"Error: process {rank} was killed by {failure.signal_name()}.")
        sys.exit(failure.exitcode)


def become(command: list[str], environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process where the system can, so that signals reach the command."""
    if os.name == "posix":
        os.execvpe(command[0], command, environment)
    sys.exit(subprocess.call(command, env=environment))


def copy_out(target: Path) -> None:
    files = [f"{name}.py" for name in script_names()]
    taken = [name for name in (*files, *FOLDERS) if (target / name).exists()]
    if taken:
        sys.exit(f"Error: {target} already has {', '.join(taken)}. Choose another folder.")
    for folder in FOLDERS:
        shutil.copytree(
            HOME / folder, target / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in files:
        shutil.copy(HOME / file, target)
    print(f"Copied. Next: cd {target} && accelerate launch train_vits.py -p Configs/vits_quick.yml")


if __name__ == "__main__":
    main()
