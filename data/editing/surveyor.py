"""Keeps the survey of a corpus up to date, in the background."""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from data.editing.survey import Survey
from utils.console import logger
from utils.errors import UserError, naming_disk_faults
from utils.run.record.code import TOOLKIT
from utils.settings import CorpusSettings

_PROGRAM = "from data.editing.survey import main; main()"


class Surveyor:
    """Surveys in a new process, since that forks workers, which is unsafe in a threaded server."""

    def __init__(
        self, corpus: Path, config: CorpusSettings, on_survey: Callable[[Survey, int], None]
    ) -> None:
        """`on_survey` gets each result, with the number of `requests` that it takes account of."""
        self.requests = 0
        self.progress = ""
        self.error: str | None = None
        self._answered = 0
        self._arguments = corpus, config
        self._on_survey = on_survey
        self._wanted = threading.Event()
        threading.Thread(target=self._work, name="surveying", daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._answered < self.requests

    def request(self) -> None:
        """Asks for a survey. All requests that arrive during one share the next."""
        self.requests += 1
        self._wanted.set()

    def _work(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            requests = self.requests
            try:
                with naming_disk_faults():
                    self._on_survey(self._survey(), requests)
                self.error = None
            except UserError as error:
                self.error = error.message
            except Exception:  # the page would otherwise wait for ever
                logger.exception("Checking the corpus failed.")
                self.error = "Checking the corpus failed. The server's output has the cause."
            self.progress = ""
            self._answered = requests

    def _survey(self) -> Survey:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "survey.pickle")
            file.write_bytes(pickle.dumps(self._arguments))
            self._run_program(file)
            result: Survey | str = pickle.loads(file.read_bytes())
        if isinstance(result, str):
            raise UserError(result)
        return result

    def _run_program(self, file: Path) -> None:
        search_path = os.pathsep.join(filter(None, [str(TOOLKIT), os.getenv("PYTHONPATH")]))
        last_lines: deque[str] = deque(maxlen=20)
        with subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, file],  # -P ignores the user's own `data` folder
            env=os.environ | {"PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            atexit.register(process.kill)
            for line in process.stdout or []:
                last_lines.append(line)
                if line.startswith(("Preparing", "Unpacking", "Finding")):
                    self.progress = line.strip()
        atexit.unregister(process.kill)
        if process.returncode:
            logger.warning(f"Checking the corpus failed:\n{''.join(last_lines)}")
            cause = last_lines[-1].strip() if process.returncode > 0 else "it was killed"
            raise UserError(f"Checking the corpus failed: {cause}")
