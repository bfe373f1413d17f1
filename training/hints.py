"""The commands that a finished run suggests."""

import shlex
from pathlib import Path


def speaking_command(run_folder: Path, vocoder: Path | str | None = None) -> str:
    """A command that speaks as the run's samples did, with their `vocoder` if they had one."""
    arguments = [str(run_folder), "--text", "Hello there.", "-o", "hello.wav"]
    if vocoder:
        arguments += ["--vocoder", str(vocoder)]
    return f"python synthesize.py {shlex.join(arguments)}"
