"""Runs programs in forks of a process that has imported the large libraries already.

A new Python spends about ten seconds on those imports, and a tiny training takes one. The forks
import all of the project anew. To test how Python starts or exits, use `support.run` instead.
"""

import atexit
import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent

_LIBRARIES = [
    "accelerate.commands.launch",
    "matplotlib.figure",
    "peft",
    "pytest",
    "scipy.signal",
    "torch._dynamo",
    "torch.utils.tensorboard",
    "torchaudio",
    "transformers.models.llama.modeling_llama",
]
TIMEOUT_SECONDS = 600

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

    def wait(self):
        """Return the exit code."""
        self.process.join(TIMEOUT_SECONDS)
        assert self.process.exitcode is not None, self.output
        return self.process.exitcode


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
