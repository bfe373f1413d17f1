"""A replayed pass against the same pass run by Python. All but the first test need a CUDA GPU."""

import random
from collections import OrderedDict
from typing import NamedTuple

import pytest
import torch
from accelerate import Accelerator
from torch import nn

from utils.run.hardware.cuda_graphs import SWITCH, ReplayedPass
from utils.run.optimizers import Optimizers
from utils.run.settings import OptimizerSettings, PartSettings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs VOXLOOP_TEST_GPU=0")
LENGTHS = [5, 9, 5, 5, 9, 9, 5, 9] * 3


@pytest.fixture(autouse=True)
def _switched_on(monkeypatch):
    monkeypatch.setenv(SWITCH, "1")


class Batch(NamedTuple):
    ids: list[str]
    signal: torch.Tensor


def run_steps(gain_at=lambda step: 1.0, meddle=lambda loss: loss, parts=None, cpu=False):
    """The weights after a step for each length, each step's loss, and how often Python ran."""
    torch.manual_seed(0)
    random.seed(0)
    accelerator = Accelerator(cpu=cpu)
    layers = {"first": nn.Linear(4, 8), "dropout": nn.Dropout(), "last": nn.Linear(8, 4)}
    network = accelerator.prepare(nn.Sequential(OrderedDict(layers)))
    optimizers = Optimizers(accelerator)
    optimizers.add("network", network, OptimizerSettings(lr=0.01, parts=parts or {}))
    calls = []

    def backpropagate(batch, gain):
        calls.append(gain)
        loss = meddle((network(batch.signal) - gain * batch.signal).square().mean())
        accelerator.backward(loss)
        return {"loss": loss.detach()}

    training_pass = ReplayedPass(backpropagate, optimizers)
    losses = []
    for step, length in enumerate(LENGTHS):
        batch = Batch([f"clip {step}"], torch.randn(length, 4).to(accelerator.device))
        losses.append(training_pass(batch, gain_at(step)))
        optimizers.step(losses[-1:], step, epoch=0)
    weights = nn.utils.parameters_to_vector(network.parameters())
    return weights, torch.stack([step_losses["loss"] for step_losses in losses]), len(calls)


def calls_of_a_run_that_ends_as_without_graphs(monkeypatch, **options):
    weights, losses, calls = run_steps(**options)
    monkeypatch.setenv(SWITCH, "0")
    plain_weights, plain_losses, plain_calls = run_steps(**options)
    assert plain_calls == len(LENGTHS)
    torch.testing.assert_close(losses, plain_losses)
    torch.testing.assert_close(weights, plain_weights)
    return calls


def test_on_a_cpu_python_runs_every_pass_and_the_run_says_so(messages):
    assert run_steps(cpu=True)[2] == len(LENGTHS)
    assert any("need one CUDA GPU" in message for message in messages)


@needs_gpu
def test_python_runs_twice_for_each_shape(monkeypatch):
    assert calls_of_a_run_that_ends_as_without_graphs(monkeypatch) == 4


@needs_gpu
def test_a_new_stage_is_recorded_anew(monkeypatch):
    options = {"gain_at": lambda step: 1.0 + (step >= 12)}
    assert calls_of_a_run_that_ends_as_without_graphs(monkeypatch, **options) == 8


@needs_gpu
def test_a_part_that_starts_late_is_recorded_anew(monkeypatch):
    parts = {"first": PartSettings(start_step=12)}
    assert calls_of_a_run_that_ends_as_without_graphs(monkeypatch, parts=parts) == 8


@needs_gpu
@pytest.mark.parametrize(
    "meddle",
    [
        lambda loss: loss * random.random(),
        lambda loss: loss * float(torch.rand(())),
        lambda loss: loss / loss.item(),
        lambda loss: loss * torch.tensor([2.0]).to(loss.device)[0],
    ],
    ids=["Python's random", "torch's random on the CPU", "a read-back", "a copy from the CPU"],
)
def test_a_pass_that_a_graph_would_get_wrong_is_not_replayed(monkeypatch, meddle):
    assert calls_of_a_run_that_ends_as_without_graphs(monkeypatch, meddle=meddle) >= len(LENGTHS)
