"""Learning rates, as functions of the step and the epoch, so that they need no state."""

import math

from utils.run.settings import CosineSettings, DroppingSettings, OneCycleSettings, OptimizerSettings


def learning_rate(settings: OptimizerSettings, step: int, epoch: int, start: int = 0) -> float:
    """The rate after `step` updates and `epoch` epochs, for a part that trains from `start`."""
    steps_trained = step - max(start, settings.start_step) + 1
    warmups_done = max(0, steps_trained) / max(1, settings.warmup_steps)
    decayed_share = min(1.0, max(0, step - settings.decay_start) / max(1, settings.decay_steps))
    if isinstance(settings, CosineSettings):
        decayed_share = (1 - math.cos(math.pi * decayed_share)) / 2
    decay = (1 - decayed_share * (1 - settings.decay_to)) * settings.epoch_decay**epoch
    if isinstance(settings, OneCycleSettings):
        decay *= _one_cycle(settings, step)
    if isinstance(settings, DroppingSettings):
        decay *= settings.drop_to ** sum(step >= drop for drop in settings.drop_steps)
        if settings.inverse_sqrt:
            decay /= math.sqrt(max(1.0, warmups_done))
    return settings.lr * min(1.0, warmups_done) * decay


def _one_cycle(settings: OneCycleSettings, step: int) -> float:
    """The share of the peak rate in torch's OneCycleLR. After the cycle, it stays at its last."""
    first, last = 1 / 25, 1 / 25e4
    peak = settings.pct_start * settings.cycle_steps - 1
    end = settings.cycle_steps - 1
    if step < peak:
        return 1 + (first - 1) * (1 + math.cos(math.pi * step / peak)) / 2
    return last + (1 - last) * (1 + math.cos(math.pi * min(1, (step - peak) / (end - peak)))) / 2
