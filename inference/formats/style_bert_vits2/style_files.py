"""Style vectors on disk."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from inference.formats.foreign_json import by_id, read_foreign_json
from inference.formats.style_bert_vits2.config import Sbv2Config
from utils.errors import UserError, counted


def read_style_vectors(path: Path, ids: Mapping[str, int] | None = None) -> dict[str, np.ndarray]:
    """Reads an `.npz` of vectors by name, or Style-Bert-VITS2's `.npy` with a row for each style.

    Without `ids`, the `config.json` beside it names the rows.
    """
    try:
        content = np.load(path, allow_pickle=False)
        vectors = content if isinstance(content, np.ndarray) else dict(content)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or "it is no .npy or .npz file of numbers"
        raise UserError(f"Cannot read style vectors from {path}: {reason}.") from None
    if isinstance(vectors, np.ndarray):
        config = path.with_name("config.json")
        names = by_id(read_foreign_json(config, Sbv2Config).data.style2id if ids is None else ids)
        if vectors.ndim != 2 or len(vectors) != len(names):
            raise UserError(
                f"{path} has the shape {vectors.shape}, but style2id in {config} names "
                f"{counted(len(names), 'style')}. It needs a row for each."
            )
        vectors = dict(zip(names, vectors, strict=True))
    for name, vector in vectors.items():
        if vector.ndim != 1 or vector.dtype.kind not in "fiu" or not np.isfinite(vector).all():
            raise UserError(f"{path}: the style '{name}' must be one row of finite numbers.")
    return {name: vector.astype(np.float32) for name, vector in vectors.items()}
