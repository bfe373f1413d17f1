"""The `voxloop` command of an installed copy. Standard library only, so that it starts at once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).resolve().parent
FOLDERS = ("Configs", "data", "inference", "models", "training", "utils")


def script_names() -> list[str]:
    return sorted(path.stem for path in HOME.glob("*.py") if path.name != "launcher.py")


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "init" and len(arguments) == 1:
        copy_out(Path(arguments[0]))
    elif name in script_names():
        run(name, arguments)
    else:
        print(f"Usage: voxloop {'|'.join(script_names())} [ARGUMENTS]...")
        print("       voxloop init DIR    copies the scripts, packages and Configs out for editing")
        sys.exit(0 if name in ("-h", "--help") else 2)


def run(name: str, arguments: list[str]) -> None:
    """Runs a script by its path, with its own folder first on the import path."""
    for index, argument in enumerate(arguments[1:], start=1):
        is_config = arguments[index - 1] in ("-p", "--config_path")
        if is_config and not Path(argument).exists() and (HOME / argument).is_file():
            print(f"Using the bundled {argument}", flush=True)
            arguments[index] = str(HOME / argument)
    launch = ["-m", "accelerate.commands.launch"] if name.startswith("train_") else []
    command = [sys.executable, *launch, str(HOME / f"{name}.py"), *arguments]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HOME), os.getenv("PYTHONPATH")]))
    os.environ["VOXLOOP_LAUNCHER"] = "1"  # so that a run's hints name the voxloop command
    if os.name == "posix":  # so that signals reach the script
        os.execv(sys.executable, command)
    sys.exit(subprocess.call(command))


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
