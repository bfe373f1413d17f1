"""PyTorch's pickled files, read without running any code that they name."""

import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from utils.errors import UserError


class _Inert:
    """Stands in for whatever class or function a file names, such as a path in its settings."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_pickle(path: Path) -> dict[str, Any]:
    try:
        # Files from before torch 1.6 are no archives, and cannot be asked what they name.
        is_archive = zipfile.is_zipfile(path)
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
        stand_ins: list[Any] = [  # Lightning keeps its settings in a subclass of dict
            (dict if name.endswith(".AttributeDict") else _Inert, name) for name in unsafe
        ]
        with torch.serialization.safe_globals(stand_ins):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        refused = re.search(r"GLOBAL (\S+)", str(error))
        reason = f"loading it would run {refused[1]}" if refused else "it is damaged, or is not one"
        raise UserError(f"{path} cannot be read as a PyTorch file: {reason}.") from None
    except Exception as error:  # torch raises whatever the damage happens to cause
        raise UserError(
            f"{path} is no PyTorch file, or is cut short ({type(error).__name__}). "
            "Download it again."
        ) from None
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no named tensors.")
    return content
