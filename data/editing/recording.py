"""A speaker's work on a corpus: the prompts, and which of them have a take."""

import threading
from pathlib import Path

from data.editing.prompts import Prompts, script_prompts, shipped_prompts
from data.editing.takes import Take, TakeFolder
from data.layouts.cells import sample_of
from data.quality.language_checks import unset_language_fault
from data.text.front_ends import FrontEnd
from data.text.script_sentences import script_text
from utils.errors import UserError
from utils.files import write_text
from utils.settings import CorpusSettings

OWN_PROMPTS = "prompts.txt"
SECONDS_NEEDED = 600  # for the quick voice


class Recording:
    """The prompts are those of `script`, or else of the corpus's prompts.txt, or the shipped."""

    def __init__(self, corpus: Path, config: CorpusSettings, script: Path | None) -> None:
        self.takes = TakeFolder(corpus)
        self.config = config
        self._front_end = FrontEnd(config.text)
        self._own_file = self.takes.folder / OWN_PROMPTS
        self._prompts = self._read(script) if script else None  # so that a fault shows at the start
        self._lock = threading.Lock()

    @property
    def language(self) -> str:
        return self._front_end.language

    def prompts(self) -> Prompts:
        with self._lock:
            if self._prompts is None and self._own_file.is_file():
                self._prompts = self._read(self._own_file)
            if self._prompts is None:
                self._prompts = shipped_prompts(self._front_end)
            return self._prompts

    def saved_takes(self) -> list[Take]:
        """Refuses a corpus in another language than the prompts', as training would."""
        takes = self.takes.takes()
        texts = [take.text for take in sample_of(takes)]
        if fault := unset_language_fault(texts, self.takes.folder, self.config.text):
            raise UserError(f"{fault}\nThen start serve.py again with that setting.")
        return takes

    def use_text(self, text: str) -> None:
        """Keeps the text in the corpus for later days. An empty one returns to shipped prompts."""
        self.takes.require_open()
        prompts = script_prompts(text, self._own_file, self._front_end) if text.strip() else None
        with self._lock:
            self.takes.set_aside(self._own_file)
            if prompts:
                write_text(self._own_file, text)
            self._prompts = prompts

    def _read(self, script: Path) -> Prompts:
        text = script_text(script, self.config.dataset_params.encoding)
        return script_prompts(text, script, self._front_end)
