"""Rows of tokens that are written once, and then read through a memory map."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data.speechlm.vocabulary import TokenRow
from utils.files import written_aside

_TOKENS, _INDEX = "tokens.int32", "rows.npy"


class TokenFile:
    """A folder of token rows. Row `n` came from item `origins[n]`: a clip, or a document."""

    def __init__(self, folder: Path, compute: Callable[[], Iterable[list[TokenRow]]]) -> None:
        """`compute` yields each item's rows. `folder`'s name must hold a digest of its inputs."""
        self.folder = folder
        if not self._is_whole():
            self._write(compute())
        self.origins, self.lengths, self.prompt_lengths, self.frames = np.load(folder / _INDEX).T
        self._ends = self.lengths.cumsum()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> np.ndarray:
        return self._tokens[self._ends[row] - self.lengths[row] : self._ends[row]]

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the file anew, and is not sent its content."""
        return {name: value for name, value in vars(self).items() if name != "_tokens"}

    @cached_property
    def _tokens(self) -> np.ndarray:
        return np.memmap(self.folder / _TOKENS, "<i4", "r")

    def _is_whole(self) -> bool:
        try:
            tokens = np.load(self.folder / _INDEX)[:, 1].sum()
            return bool((self.folder / _TOKENS).stat().st_size == 4 * tokens)
        except (OSError, ValueError, EOFError):
            return False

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
