import copy

import pytest
import torch
from accelerate import Accelerator

from utils.run.optimizers import Optimizers
from utils.run.schedules import learning_rate
from utils.run.settings import OneCycleSettings, OptimizerSettings

SETTINGS = OptimizerSettings(lr=0.1, max_grad_norm=0.5, warmup_steps=2, epoch_decay=0.5)


def two_networks(scale=None, second_settings=SETTINGS):
    """With a `scale`, a loss scaler is at work as under fp16 on a GPU."""
    accelerator = Accelerator(cpu=True)
    if scale:
        accelerator.scaler = torch.amp.GradScaler("cpu", scale)
        accelerator.native_amp = True
        accelerator.state._mixed_precision = "fp16"
    torch.manual_seed(0)
    first, second = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    optimizers = Optimizers(accelerator)
    optimizers.add("first", first, SETTINGS)
    optimizers.add("second", second, second_settings)
    return accelerator, first, second, optimizers


def loss(network, step=0):
    return network(torch.arange(3.0) + step).square().sum()


def test_the_rate_warms_up_by_step_and_decays_by_epoch():
    positions = [(0, 0), (1, 0), (2, 0), (9, 2)]
    rates = [learning_rate(SETTINGS, step, epoch) for step, epoch in positions]
    assert rates == pytest.approx([0.05, 0.1, 0.1, 0.025])


@pytest.mark.parametrize("scale", [None, 1024.0])
def test_steps_equal_plain_clipped_adamw(scale):
    accelerator, first, second, optimizers = two_networks(scale)
    twins = {name: copy.deepcopy(network) for name, network in optimizers.networks.items()}
    plain = {
        name: torch.optim.AdamW(twin.parameters(), betas=(0.8, 0.99), eps=1e-9)
        for name, twin in twins.items()
    }
    for step, rate in enumerate([0.05, 0.1, 0.1]):
        accelerator.backward(loss(first, step) + loss(second, step))
        update = optimizers.step([], step, epoch=0)
        for name, twin in twins.items():
            loss(twin, step).backward()
            norm = torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
            plain[name].param_groups[0]["lr"] = rate
            plain[name].step()
            plain[name].zero_grad()
            torch.testing.assert_close(update.figures[f"grad_norm_{name}"], norm)
            torch.testing.assert_close(optimizers.networks[name].weight, twin.weight)


def test_accelerates_clipping_cannot_serve_two_optimisers_under_fp16():
    """The reason why `Optimizers` goes around it there."""
    accelerator, first, second, _ = two_networks(1024.0)
    accelerator.backward(loss(first) + loss(second))
    accelerator.clip_grad_norm_(first.parameters(), 1.0)
    with pytest.raises(RuntimeError, match="already been called"):
        accelerator.clip_grad_norm_(second.parameters(), 1.0)


@pytest.mark.parametrize(("scale", "rescaling"), [(None, False), (1024.0, True), (1.0, False)])
def test_one_bad_gradient_holds_back_every_network(scale, rescaling):
    accelerator, first, second, optimizers = two_networks(scale)
    before = first.weight.clone(), second.weight.clone()
    accelerator.backward(loss(first) + loss(second) * float("inf"))
    update = optimizers.step([{"loss": loss(first)}], 0, 0)
    assert (update.applied, update.rescaling) == (False, rescaling)
    torch.testing.assert_close((first.weight, second.weight), before, atol=0, rtol=0)
    assert first.weight.grad is None
    assert not optimizers.state()
    if scale:
        assert accelerator.scaler.get_scale() == scale / 2


def test_a_loss_that_is_not_finite_is_never_blamed_on_the_scale():
    accelerator, first, second, optimizers = two_networks(1024.0)
    bad = loss(first) + loss(second) * float("nan")
    accelerator.backward(bad)
    update = optimizers.step([{"loss": bad}], 0, 0)
    assert not update.applied
    assert not update.rescaling
    assert accelerator.scaler.get_scale() == 1024


def test_the_rate_falls_to_its_floor_and_a_late_part_warms_up_anew():
    settings = OptimizerSettings(lr=1, warmup_steps=4, decay_start=10, decay_steps=4, decay_to=0.2)
    rates = [learning_rate(settings, step, 0) for step in (10, 12, 14, 10**6)]
    assert rates == pytest.approx([1, 0.6, 0.2, 0.2])
    assert [learning_rate(settings, step, 0, start=5) for step in (4, 5, 8)] == [0, 0.25, 1]


def test_a_network_that_has_not_started_does_not_upset_the_loss_scale():
    accelerator, first, _, optimizers = two_networks(1024.0, OptimizerSettings(start_step=5))
    before = first.weight.clone()
    accelerator.backward(loss(first))
    assert optimizers.step([], 0, epoch=0).applied
    assert not torch.equal(first.weight, before)
    assert accelerator.scaler.get_scale() == 1024


def test_what_a_script_freezes_by_hand_stays_frozen():
    accelerator, first, second, optimizers = two_networks()
    before = first.weight.requires_grad_(False).clone()
    for step in range(2):
        accelerator.backward(loss(first) + loss(second))
        optimizers.step([], step, epoch=0)
    assert torch.equal(first.weight, before)


@pytest.mark.parametrize("pct_start", [0.0, 0.3])
def test_one_cycle_is_torchs_and_holds_its_last_value(pct_start):
    settings = OneCycleSettings(lr=0.1, cycle_steps=20, pct_start=pct_start)
    optimizer = torch.optim.AdamW([torch.zeros(1)])
    reference = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 20, pct_start=pct_start)
    for step in range(20):
        expected = reference.get_last_lr()[0]
        assert learning_rate(settings, step, 0) == pytest.approx(expected)
        optimizer.step()
        reference.step()
    assert learning_rate(settings, 500, 0) == pytest.approx(expected)
