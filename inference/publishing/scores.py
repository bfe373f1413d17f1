"""The scores on a model's card: totals and their method, and nothing of single sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inference.any_voice import KINDS_THAT_SPEAK
from inference.scoring.evaluation import Evaluation, Request
from inference.scoring.material import HARD
from inference.scoring.reports.records import FORMAT_VERSION, report_record
from utils.errors import UserError, counted
from utils.files import read_versioned_json
from utils.pretrained import Pretrained

Row = dict[str, Any]  # of the JSON that score.py writes

_ROW_KEYS = {"weights", "intervals", "settings", "judges", "versions", "training", "clips"}


class Scores(NamedTuple):
    material: str  # what was read, in words
    model: Row
    recordings: Row | None


def measured_scores(stored: Pretrained, vocoder: str | None, edits: Sequence[Path]) -> list[Scores]:
    """As `score.py MODEL` gives them, and from its cache if that has run."""
    if stored.card.kind not in (*KINDS_THAT_SPEAK, "vocoder"):
        return []
    try:
        report = Evaluation(Request([stored.source], vocoder=vocoder, edits=edits)).run()
        if report.faults:
            raise UserError("\n".join(report.faults))
        return [_scores_in(report_record(report), stored, "The scoring")]
    except UserError as error:
        raise UserError(
            f"The card's scores cannot be measured: {error.message}\nOr give score.py's JSON as "
            "--scores, or leave them out with --without-scores."
        ) from None


def stored_scores(file: Path, stored: Pretrained) -> Scores:
    record = read_versioned_json(file, FORMAT_VERSION)
    rows = record.get("models")
    is_whole = isinstance(rows, list) and all(set(row) >= _ROW_KEYS for row in rows)
    if not (is_whole and {"corpus", "recordings"} <= record.keys()):
        raise UserError(f"{file} does not say which weights it scored. Run score.py --json again.")
    return _scores_in(record, stored, str(file))


def _scores_in(record: dict[str, Any], stored: Pretrained, origin: str) -> Scores:
    row = next((row for row in record["models"] if row["weights"] == stored.digest), None)
    if row is None:
        raise UserError(f"{origin} has no row for the weights that {stored.source} has now.")
    sentences = counted(len(row["clips"]), "sentence")
    material = f"{sentences} of the author's choice"
    if record["recordings"]:
        material = f"{sentences} with recordings"
        if row["training"]:  # without its run, nobody could check that
            material += ", which its run did not train on"
    elif record["corpus"] == str(HARD):
        material = f"{sentences} of voxloop's hard ones"
    return Scores(material, row, record["recordings"])
