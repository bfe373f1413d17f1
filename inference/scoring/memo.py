"""Keeps readings and judgements in the cache, each under a digest of all that decides it."""

import hashlib
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from data.cache import Features, digest
from utils.files import written_aside


class Memo:
    """Without a folder, it computes everything anew."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def recall(
        self,
        key: Callable[[], object],
        compute: Callable[[], Features],
        keeps: Callable[[Features], bool] = lambda _: True,
    ) -> Features:
        """`key` returns JSON values. A lost or damaged entry is computed again."""
        if self._folder is None:
            return compute()
        name = digest(key())
        file = self._folder / name[:2] / f"{name}.npz"
        unreadable = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile)
        with suppress(*unreadable), file.open("rb") as content, np.load(content) as archive:
            arrays = dict(archive)  # which checks each one's checksum
            return Features(json.loads(arrays.pop("facts").tobytes()), arrays)
        features = compute()
        if not keeps(features):
            return features
        facts = np.frombuffer(json.dumps(features.facts).encode(), np.uint8)
        with written_aside(file, durable=False) as aside, aside.open("wb") as target:
            np.savez(target, facts=facts, **features.arrays)  # type: ignore[arg-type]
        return features


def audio_digest(audio: np.ndarray, sample_rate: int) -> str:
    """`audio` is `(samples,)`."""
    content = hashlib.blake2b(np.ascontiguousarray(audio).data, digest_size=12).hexdigest()
    return f"{content} at {sample_rate}"
