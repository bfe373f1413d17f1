"""A run's config and final scores, in the form in which dashboards compare runs."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from utils.config import flatten
from utils.private_paths import values_without_home
from utils.run.record.history import metric_records
from utils.run.settings import RunSettings

Hyperparameters = dict[str, bool | int | float | str]


def hyperparameters_of(config: RunSettings) -> Hyperparameters:
    """Without the dictionary and the home folder, since a dashboard may be shared."""
    settings = flatten(config.model_dump(mode="json", exclude={"text": {"dictionary"}}))
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in values_without_home(settings).items()
    }


def final_scores(run_folder: Path) -> dict[str, float]:
    """The figures of the last validation, or the last losses of a run that does not validate."""
    records = metric_records(run_folder)
    for prefix in ("val/", "train/"):
        for record in reversed(records):
            names = [
                name for name in record if name.startswith(prefix) and record[name] is not None
            ]
            if names:
                return {f"final/{name.removeprefix(prefix)}": record[name] for name in names}
    return {}


def write_hyperparameters(
    folder: Path, hyperparameters: Hyperparameters, scores: Mapping[str, float], step: int
) -> None:
    """Replaces the folder's earlier events, since TensorBoard shows only a run's first config."""
    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    # Without the summary of an experiment, TensorBoard makes columns of all runs' keys and scores.
    _, session_start, session_end = hparams(hyperparameters, {})
    with SummaryWriter(folder) as writer:
        assert writer.file_writer is not None
        writer.file_writer.add_summary(session_start)
        writer.file_writer.add_summary(session_end)
        for name, score in scores.items():
            writer.add_scalar(name, score, step)
