import signal
from itertools import repeat
from types import SimpleNamespace

import pytest

import utils.run.steps
from utils.run.optimizers import Update
from utils.run.settings import RunSettings
from utils.run.steps import Steps

APPLIED = Update(applied=True, rescaling=False, figures={})


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.time = clock.monotonic = clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(utils.run.steps, "time", clock)
    monkeypatch.setattr(utils.run.steps.psutil.Process, "create_time", lambda _: 0.0)
    return clock


def steps_with(**settings):
    config = RunSettings(train_data=["mine"], batch_size=1, **settings)
    plan = SimpleNamespace(steps_in=lambda epoch: 50, start_at=lambda epoch, step: None)
    return Steps(config, repeat(None), plan, accumulation=1)


@pytest.mark.parametrize("validation_seconds", [0, 7, 40])
def test_the_last_validation_ends_within_max_minutes(clock, validation_seconds):
    steps = steps_with(max_minutes=10, validate_every=100)
    for _ in steps:
        clock.now += 1
        steps.count(APPLIED)
        if steps.validation_due:
            clock.now += validation_seconds
    assert steps.stop_reason == "max_minutes"
    assert 590 - validation_seconds < clock.now <= 600


@pytest.mark.parametrize(
    ("step_seconds", "save_seconds", "interim_steps"),
    [(1, 1, []), (9, 1, [20, 40, 70, 90]), (9, 30, [20, 84])],
)
def test_saves_come_by_the_clock_too(clock, step_seconds, save_seconds, interim_steps):
    """After three minutes without one, or ten times as long as a slow save takes."""

    def save_interim():
        saved.append(steps.number)
        clock.now += save_seconds

    saved = []
    due = []
    steps = steps_with(max_steps=100, save_every=50)
    steps.save_interim = save_interim
    for _ in steps:
        clock.now += step_seconds
        steps.count(APPLIED)
        if steps.saving_due:
            due.append(steps.number)
    assert saved == interim_steps
    assert due == [50, 100]


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no such signal")
@pytest.mark.parametrize(("under_nohup", "last_step"), [(False, 1), (True, 3)])
def test_a_closed_terminal_ends_the_run_with_a_save_unless_under_nohup(under_nohup, last_step):
    def fail(*_):
        pytest.fail("SIGHUP would have killed the run")

    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if under_nohup else fail)
    try:
        steps = steps_with(max_steps=3)
        for _ in steps:
            signal.raise_signal(signal.SIGHUP)
            steps.count(APPLIED)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert steps.number == last_step
    assert steps.saving_due
