from itertools import repeat
from types import SimpleNamespace

import pytest

import utils.run.steps
from utils.run.optimizers import Update
from utils.run.settings import RunSettings
from utils.run.steps import Steps


@pytest.mark.parametrize("validation_seconds", [0, 7, 40])
def test_the_last_validation_ends_within_max_minutes(monkeypatch, validation_seconds):
    clock = SimpleNamespace(now=0.0)
    clock.time = clock.monotonic = clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(utils.run.steps, "time", clock)
    monkeypatch.setattr(utils.run.steps.psutil.Process, "create_time", lambda _: 0.0)
    config = RunSettings(train_data=["mine"], batch_size=1, max_minutes=10, validate_every=100)
    plan = SimpleNamespace(steps_in=lambda epoch: 50, start_at=lambda epoch, step: None)

    steps = Steps(config, repeat(None), plan, accumulation=1)
    for _ in steps:
        clock.now += 1
        steps.count(Update(applied=True, rescaling=False, figures={}))
        if steps.validation_due:
            clock.now += validation_seconds
    assert steps.stop_reason == "max_minutes"
    assert 590 - validation_seconds < clock.now <= 600
