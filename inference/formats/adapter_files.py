"""An adapter's file, which holds its own tensors and a card that names the rest."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from utils.errors import UserError
from utils.files import read_versioned_json
from utils.model_folder import CARD, FORMAT_VERSION, ModelCard, read_tensors, read_texts
from utils.pretrained import Pretrained


def is_adapter_file(path: Path) -> bool:
    return path.suffix == ".safetensors" and path.is_file() and CARD in read_texts(path)


def read_adapter(
    path: Path, read_base: Callable[[str], Pretrained], base: str | None = None
) -> Pretrained:
    """Reads an adapter together with its base model: `base`, or else the one that it names."""
    try:
        content = read_versioned_json(path, FORMAT_VERSION, read_texts(path)[CARD])
        card = ModelCard.model_validate(content)
    except ValidationError as invalid:
        raise UserError(f"{path} is damaged: {invalid.errors()[0]['msg']}.") from None
    adapter = card.adapter
    if adapter is None:
        raise UserError(f"{path} is damaged: it names no base.")
    remedy = f"If the base has moved: python synthesize.py BASE --adapter {path}"
    try:
        stored = read_base(base or adapter.base)
    except UserError as error:
        raise UserError(f"The base of {path} cannot be read: {error.message}\n{remedy}") from None
    shared = {name: tensor for name, tensor in stored.weights.items() if not adapter.owns(name)}
    if adapter.digest_of(shared) != adapter.base_digest:
        raise UserError(
            f"{path} was trained on other weights than {base or adapter.base} has now. {remedy}\n"
            "The adapter's own run folder holds both, and speaks by itself."
        )
    return Pretrained(str(path), card, shared | read_tensors(path))
