"""Rows of tokens that are written once, and then read through a memory map."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from data.cache import LostInWorkerError
from data.checksums import is_whole, mark_whole
from data.speechlm.vocabulary import TokenRow
from utils.files import written_aside

_TOKENS, _INDEX = "tokens.int32", "rows.npy"


class TokenFile:
    """A folder of token rows. Row `n` came from item `origins[n]`: a clip, or a document."""

    def __init__(self, folder: Path, compute: Callable[[], Iterable[list[TokenRow]]]) -> None:
        """`compute` yields each item's rows. `folder`'s name must hold a digest of its inputs."""
        self.folder = folder
        if not is_whole(folder):
            self._write(compute())
        self.origins, self.lengths, self.prompt_lengths, self.frames = np.load(folder / _INDEX).T
        self._ends = self.lengths.cumsum()
        self._tokens: np.ndarray | None = self._mapped()  # a map outlasts its file's deletion

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> np.ndarray:
        if self._tokens is None:
            try:
                self._tokens = self._mapped()
            except FileNotFoundError:
                raise LostInWorkerError(self.folder / _TOKENS) from None
        return self._tokens[self._ends[row] - self.lengths[row] : self._ends[row]]

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the file anew, and is not sent its content."""
        return vars(self) | {"_tokens": None}

    def _mapped(self) -> np.ndarray:
        return np.memmap(self.folder / _TOKENS, "<i4", "r")

    def _write(self, items: Iterable[list[TokenRow]]) -> None:
        with written_aside(self.folder) as aside:
            aside.mkdir()
            index = []
            with (aside / _TOKENS).open("wb") as file:
                for origin, rows in enumerate(items):
                    for row in rows:
                        file.write(np.asarray(row.tokens, "<i4").tobytes())
                        index.append((origin, len(row.tokens), row.prompt_length, row.frames))
            np.save(aside / _INDEX, np.array(index, np.int64))
        mark_whole(self.folder)
