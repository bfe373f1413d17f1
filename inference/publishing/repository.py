"""Gathers the files of a model's repository. No optimiser, code or corpus is among them."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data.records import MANIFEST, read_records
from inference.edits import with_vocoder_and_edits
from inference.formats.sources import read_model
from inference.publishing.card import README, CardFacts, Speech, model_card
from inference.publishing.samples import write_samples
from inference.publishing.scores import measured_scores, stored_scores
from utils.errors import UserError
from utils.model_folder import ADAPTER, BESIDE_A_LANGUAGE_MODEL, CARD, WEIGHTS, has_our_card
from utils.pretrained import Pretrained
from utils.run.backup_copies import remove_home_paths
from utils.run.record.history import history_of, run_folder_of


class Publication(NamedTuple):
    """The options of `export.py --format hub`."""

    licence: str | None = None
    score_files: Sequence[Path] = ()
    without_scores: bool = False
    sample_texts: Sequence[str] = ()
    vocoder: str | None = None
    edits: Sequence[Path] = ()


def gather_repository(
    stored: Pretrained, publication: Publication, name: str, repo_id: str | None, folder: Path
) -> None:
    """Fills the empty `folder`. `repo_id` is known if it is about to be uploaded."""
    source = Path(stored.source)
    if not has_our_card(source):
        raise UserError(
            f"{stored.source} is no model folder of voxloop's. Give a run, or its model/ or best/."
        )
    for file_name in (CARD, WEIGHTS, ADAPTER, *BESIDE_A_LANGUAGE_MODEL):
        if (source / file_name).is_file():
            shutil.copyfile(source / file_name, folder / file_name)
    remove_home_paths(folder)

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

    step = int(stored.notes["step"]) if "step" in stored.notes else None
    history = None if step is None else history_of(source, step)
    facts = CardFacts(
        name=name,
        repo_id=repo_id,
        card=stored.card,
        licence=publication.licence,
        step=step,
        training_seconds=history.seconds if history else None,
        speech=_speech_of(source),
        scores=scores,
        samples=samples,
        vocoder=publication.vocoder,
    )
    (folder / README).write_text(model_card(facts), encoding="utf-8", newline="\n")


def _speech_of(model_folder: Path) -> Speech | None:
    """What the model's run trains on, according to its manifests."""
    run_folder = run_folder_of(model_folder)
    manifests = run_folder.glob(f"train_data/**/{MANIFEST}") if run_folder else []
    records = (record for manifest in manifests for record in read_records(manifest))
    seconds = [record["seconds"] for record in records if not record.get("held_out")]
    return Speech(len(seconds), sum(seconds)) if seconds else None
