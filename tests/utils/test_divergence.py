"""Which weights a run folder stands for."""

import json
import shutil

import pytest

from inference.formats.sources import read_model
from utils.divergence import divergence
from utils.model_folder import WEIGHTS, read_tensors, write_tensors


def write_metrics(path, name, losses):
    """A validation at every second step, beside a discriminator's loss that always explodes."""
    records = [
        {"step": 2 * number, "val/discriminator": 100.0**number, f"val/{name}": loss}
        for number, loss in enumerate(losses)
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    ("name", "losses", "is_broken"),
    [
        ("mel", [1.4, 0.8, 5.8], True),
        ("mel", [1.4, 0.8, None], True),  # not finite
        ("mel", [1.4, 0.8, 1.0], False),  # a mild rise
        ("mel", [0.81, 0.8, 1.0], False),  # the same in a fine-tune
        ("mel", [1.4, 0.8, 5.8, 0.9], False),  # it recovered
        ("mel", [1.4, 0.8, 0.9, 0.9, 5.8], False),  # after the last save
        ("likelihood", [56, 45, 57], True),  # worse than untrained
        ("loss", [-3.9, -4, -3.5], False),
        ("loss", [-3.9, -4, 1], True),
    ],
)
def test_only_clear_breakage_counts(tmp_path, name, losses, is_broken):
    write_metrics(tmp_path / "metrics.jsonl", name, losses)
    evidence = divergence(tmp_path / "metrics.jsonl", {"step": 2, "loss": losses[1]}, latest_step=7)
    assert (evidence is not None) == is_broken


def test_a_voice_that_lost_its_words_is_broken_whatever_its_loss(tmp_path):
    lines = [
        json.dumps({"step": step, "val/mel": 0.5, "val/word_error": error})
        for step, error in [(2, 0.1), (4, 0.95)]
    ]
    (tmp_path / "metrics.jsonl").write_text("\n\0\0".join(lines) + '\n{"step": 5, "val/me')
    assert "word_error" in divergence(tmp_path / "metrics.jsonl", {"step": 2, "loss": 0.5}, 6)


@pytest.mark.parametrize("for_training", [False, True])
def test_a_diverged_run_stands_for_its_best_weights(trained, tmp_path, messages, for_training):
    run = shutil.copytree(trained, tmp_path / "run")
    best = read_tensors(run / "checkpoints/step_2" / WEIGHTS)
    write_tensors(run / "best" / WEIGHTS, best, step=2, loss=0.8)

    def is_best(model):
        weights = read_model(model, for_training).weights
        return all(weights[name].equal(best[name]) for name in best)

    write_metrics(run / "metrics.jsonl", "mel", [1.4, 0.8, 0.9, 0.9])
    assert not is_best(run)
    assert "Using step 6" in messages[-1]
    write_metrics(run / "metrics.jsonl", "mel", [1.4, 0.8, 0.9, 5.8])
    assert is_best(run)
    assert "Using step 2" in messages[-1]
    assert not is_best(run / "model")
