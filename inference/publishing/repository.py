"""Gathers the files of a model's repository. No optimiser, code or corpus is among them."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data.records import MANIFEST, read_records
from inference.edits import with_vocoder_and_edits
from inference.formats.hub import address_of
from inference.formats.sources import read_model
from inference.publishing.card import README, CardFacts, Speech, model_card
from inference.publishing.samples import write_samples
from inference.publishing.scores import measured_scores, stored_scores
from utils.config import flatten
from utils.errors import UserError
from utils.files import read_json, write_text
from utils.model_folder import BESIDE_A_LANGUAGE_MODEL, CARD, WEIGHTS, ModelCard, has_our_card
from utils.names import model_name
from utils.pretrained import Pretrained
from utils.private_paths import with_home
from utils.run.backup_copies import remove_home_paths
from utils.run.record.history import history_of, run_folder_of
from utils.settings import HUB


class Publication(NamedTuple):
    """The options of `export.py --format hub`."""

    licence: str | None = None
    score_files: Sequence[Path] = ()
    without_scores: bool = False
    sample_texts: Sequence[str] = ()
    vocoder: str | None = None
    edits: Sequence[Path] = ()


def is_exported_file(name: str) -> bool:
    """Whether the repository of some model has a file of this name, beside its README."""
    is_sample = re.fullmatch(r"sample-\d+\.wav", name) is not None
    return is_sample or name in (CARD, WEIGHTS, *BESIDE_A_LANGUAGE_MODEL)


def gather_repository(
    stored: Pretrained, publication: Publication, name: str, repo_id: str | None, folder: Path
) -> None:
    """Fills the empty `folder`. `repo_id` is known if it is about to be uploaded."""
    source = Path(stored.source)
    if not has_our_card(source):
        raise UserError(
            f"{stored.source} is no model folder of voxloop's. Give a run, or its model/ or best/."
        )
    # An adapter's own file names its base by a path, and model.safetensors holds both.
    for file_name in (CARD, WEIGHTS, *BESIDE_A_LANGUAGE_MODEL):
        if (source / file_name).is_file():
            shutil.copyfile(source / file_name, folder / file_name)
    _remove_local_paths(folder, stored.card)

    # The samples come from the copy, which shows that it speaks without its run.
    (copied,), vocoder = with_vocoder_and_edits(
        [read_model(folder)], publication.vocoder, publication.edits
    )
    if copied.digest != stored.digest:
        raise UserError(f"{source} changed while it was copied. Name one of the run's checkpoints.")
    scores = [stored_scores(file, stored) for file in publication.score_files]
    samples = write_samples(copied, vocoder, publication.sample_texts, folder)
    if not (scores or publication.without_scores):
        scores = measured_scores(stored, publication.vocoder, publication.edits)

    history = None if stored.step is None else history_of(source, stored.step)
    facts = CardFacts(
        name=name,
        repo_id=repo_id,
        card=stored.card,
        licence=publication.licence,
        step=stored.step,
        has_local_base=history is not None and _is_local(history.settings.get("pretrained_model")),
        training_seconds=history.seconds if history else None,
        speech=_speech_of(source),
        scores=scores,
        samples=samples,
        vocoder=publication.vocoder,
    )
    (folder / README).write_text(model_card(facts), encoding="utf-8", newline="\n")


def _remove_local_paths(folder: Path, card: ModelCard) -> None:
    content = read_json(folder / CARD)
    if card.adapter and _is_local(card.adapter.base):
        content["adapter"]["base"] = model_name(card.adapter.base)
        write_text(folder / CARD, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
    remove_home_paths(folder)
    for key, value in flatten(card.model, "model.").items():
        if isinstance(value, str) and "/" in value and os.path.exists(with_home(value)):
            raise UserError(
                f"{key} is {value}, which others do not have. Publish that model too, and write "
                f"its name on the hub into this one's {CARD}."
            )


def _is_local(pretrained_model: str | None) -> bool:
    if pretrained_model in (None, "auto"):
        return False
    return not str(address_of(str(pretrained_model))).startswith(HUB)


def _speech_of(model_folder: Path) -> Speech | None:
    """What the model's run trains on, according to its manifests."""
    run_folder = run_folder_of(model_folder)
    manifests = run_folder.glob(f"train_data/**/{MANIFEST}") if run_folder else []
    records = (record for manifest in manifests for record in read_records(manifest))
    seconds = [record["seconds"] for record in records if not record.get("held_out")]
    return Speech(len(seconds), sum(seconds)) if seconds else None
