"""Runs programs in forks of a process that has imported the large libraries already.

A new Python spends about ten seconds on those imports, and a tiny training takes one. The forks
import all of the project anew. To test how Python starts or exits, use `support.run` instead.
"""

import atexit
import gc
import multiprocessing.connection
import os
import runpy
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parent.parent

_LIBRARIES = [
    "accelerate.commands.launch",
    "av",
    "babel.units",
    "bs4",
    "markdown_it",
    "matplotlib.figure",
    "peft",
    "pyloudnorm",
    "pytest",
    "scipy.signal",
    "torch._dynamo",
    "torch.utils.tensorboard",
    "torchaudio",
    "transformers.models.llama.modeling_llama",
    "unicode_rbnf",
]
TIMEOUT_SECONDS = 600
LAUNCH = ("-m", "accelerate.commands.launch")
ON_CPU = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_LIBRARIES)


class Fork:
    """A running `python *command`, in a process group of its own. Leaving the block kills it.

    It prints to the device that `terminal` names, or else to `output`.
    """

    def __init__(self, *command, cwd=ROOT, terminal=None, **environment):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        arguments = list(map(str, command)), cwd, os.environ | environment
        self.process = _context.Process(target=_main, args=(*arguments, terminal or self._log.name))
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text(encoding="utf-8")

    def wait(self, timeout=TIMEOUT_SECONDS):
        """Return the exit code."""
        self.process.join(timeout)
        assert self.process.exitcode is not None, self.output
        return self.process.exitcode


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


def _main(command, cwd, environment, output_path):
    gc.freeze()  # or each collection would copy the server's memory
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.set_start_method("fork", force=True)
    output = os.open(output_path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout.reconfigure(line_buffering=True)
    # A copy of the project must not find its modules in the checkout.
    of_pytest = {ROOT, ROOT / "tests", ROOT / "benchmarks"}
    sys.path[:] = [folder for folder in sys.path if folder and Path(folder) not in of_pytest]
    try:
        if command[0] == "-m":
            sys.argv = command[1:]
            sys.modules.pop(command[1], None)
            runpy.run_module(command[1], run_name="__main__")
        else:
            sys.argv = command
            sys.path.insert(0, str(Path(command[0]).absolute().parent))
            runpy.run_path(command[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()
