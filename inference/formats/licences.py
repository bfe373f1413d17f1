"""The published models that a model descends from, and what their cards say of their licences."""

import re
from pathlib import Path, PurePosixPath

from inference.formats import hub
from utils.model_folder import BaseModelNote, ModelCard
from utils.settings import HUB

_PIPER_CARD = "MODEL_CARD"
_LICENCE_LINE = re.compile(r"^(?:\* )?licen[cs]e: *(\S.{0,200})", re.IGNORECASE | re.MULTILINE)
_MAX_CARD_BYTES = 2**16


def with_own_source(card: ModelCard, source: Path | str, file: Path) -> ModelCard:
    """Notes a model that is someone else's among its own `base_models`, for all that follow it.

    `source` is the model as the user named it, and `file` is where it was read from.
    """
    address = str(hub.address_of(source))
    if address.startswith(HUB):
        note = BaseModelNote(source=address)
    elif "format_version" in card.model_fields_set:  # one of ours, and so the user's own
        return card
    else:
        folder = file if file.is_dir() else file.parent
        # Only the name, since a card is shared, and the path may tell who the user is.
        note = BaseModelNote(source=file.name, licence=_licence_in(folder / _PIPER_CARD))
    return card.model_copy(update={"base_models": [*(card.base_models or []), note]})


def base_model_facts(card: ModelCard) -> str:
    """A sentence for an export's card. It asks the hub for the licences that are not known."""
    if card.base_models is None:
        return (
            "not recorded. See `pretrained_model` in the run's `config.yml`: if it names a model, "
            "that model's licence applies too"
        )
    described = (f"{base.source} ({_licence_of(base)})" for base in card.base_models)
    return "; ".join(described) or "none that is published"


def _licence_of(base: BaseModelNote) -> str:
    if base.licence:
        return f"licence: {base.licence}"
    address = str(hub.address_of(base.source.removesuffix(".onnx")))
    if not address.startswith(HUB):
        return "for its licence, ask where you got it"
    uri = hub.parse_address(address)
    is_piper = address.startswith(hub.PIPER_VOICES)
    path = PurePosixPath("README.md")
    if is_piper:
        voice = PurePosixPath(uri.path_in_repo)
        path = (voice.parent if "-" in voice.name else voice) / _PIPER_CARD
    repository = uri.id if uri.type == "model" else f"{uri.type}s/{uri.id}"
    page = f"https://huggingface.co/{repository}/blob/{uri.revision or 'main'}/{path}"
    if licence := _licence_in(hub.file_in_repository(address, path)):
        return f"licence: {licence}, according to {page}"
    return f"its licence could not be fetched, so see {page}"


def _licence_in(card_file: Path | None) -> str | None:
    if card_file is None or not card_file.is_file():
        return None
    with card_file.open(encoding="utf-8", errors="replace") as file:
        line = _LICENCE_LINE.search(file.read(_MAX_CARD_BYTES))
    return line[1].strip() if line else None
