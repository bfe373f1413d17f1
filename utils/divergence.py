"""Tells from a run's validations whether its latest weights are broken."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# A loss may rise a little while a voice still improves, so only a far larger rise counts.
_BROKEN_LOSS_RISE = 0.5  # as a share of the best model's loss
_CLEAR_GAIN = 0.15  # likewise; a run that gained this much is also broken once it has lost it all
_BROKEN_ERROR_RISE = 0.5  # as a share of all words or characters
_ERROR_RATES = ("val/word_error", "val/character_error")


def divergence(metrics: Path, best_notes: Mapping[str, float], latest_step: float) -> str | None:
    """How the last validation up to `latest_step` is far worse than that of `best/`, if it is.

    `metrics` is the run's metrics.jsonl, and `best_notes` are the notes of its best weights.
    """
    validations = _read_validations(metrics)
    best_step = best_notes.get("step", math.inf)
    later_steps = [step for step in validations if best_step < step <= latest_step]
    if not (later_steps and best_step in validations and "loss" in best_notes):
        return None
    last_step = max(later_steps)
    best = validations[best_step]
    last = validations[last_step]

    # The script decides which loss chooses `best/`, and the notes hold only its value.
    loss = min(best, key=lambda name: abs(best[name] - best_notes["loss"]))
    untrained = validations.get(0, best)
    allowed_rises = {loss: _allowed_loss_rise(best[loss], untrained.get(loss, best[loss]))}
    allowed_rises |= {name: _BROKEN_ERROR_RISE for name in _ERROR_RATES if name in best}
    for name, allowed_rise in allowed_rises.items():
        if name in last and last[name] - best[name] > allowed_rise:
            return f"{name} rose from {best[name]:.3g} to {last[name]:.3g} at step {last_step}"
    return None


def _allowed_loss_rise(best: float, untrained: float) -> float:
    allowed_rise = _BROKEN_LOSS_RISE * abs(best)
    gain = untrained - best
    return min(allowed_rise, gain) if gain > _CLEAR_GAIN * abs(best) else allowed_rise


def _read_validations(metrics: Path) -> dict[float, dict[str, float]]:
    """The figures of each validation, by step. The log has null for one that was not finite."""
    validations: dict[float, dict[str, float]] = {}
    if not metrics.is_file():
        return validations
    with metrics.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # a kill or a power cut may have torn the line
                record = json.loads(line.lstrip(b"\0")) if b'"val/' in line else {}
                for name, figure in record.items():
                    if name.startswith("val/"):
                        figures = validations.setdefault(record["step"], {})
                        figures[name] = math.inf if figure is None else figure
    return validations
