import copy

import pytest
import torch
from torch import nn

from utils.run import optimizer_state
from utils.run.muon import orthogonalised, weight_matrices
from utils.run.optimizers import build_optimizer
from utils.run.settings import OptimizerSettings

SETTINGS = OptimizerSettings(method="muon", lr=0.01, weight_decay=0.1)


def network(symbols=10):
    torch.manual_seed(0)
    layers = nn.Linear(16, 24), nn.Tanh(), nn.Linear(24, 16), nn.Linear(16, 1)
    return nn.Sequential(nn.Embedding(symbols, 16), *layers)


def optimizer_of(model):
    return build_optimizer("model", model, SETTINGS, torch.device("cpu"))


def take_steps(model, optimizer):
    for _ in range(3):
        (model(torch.arange(10))[:, 0] - torch.arange(10)).square().mean().backward()
        optimizer.step()
        model.zero_grad()


@pytest.mark.parametrize("shape", [(2, 8, 20), (1, 30, 12)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1e-5
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_those_vectors = left.mT @ orthogonalised(matrices) @ right.mT
    values = in_those_vectors.diagonal(dim1=1, dim2=2)
    assert (values - 1).abs().max() < 0.35
    assert (in_those_vectors - values.diag_embed()).abs().max() < 0.05


def test_it_steps_as_torchs_muon_and_adamw_do_together():
    ours, theirs, start = network(), network(), network()
    matrices = weight_matrices(theirs)
    assert [tuple(matrix.shape) for matrix in matrices] == [(24, 16), (16, 24)]
    options = {"lr": 0.01, "weight_decay": 0.1}
    muon = torch.optim.Muon(matrices, momentum=0.9, adjust_lr_fn="match_rms_adamw", **options)
    others = list(set(theirs.parameters()) - set(matrices))
    adamw = torch.optim.AdamW(others, betas=SETTINGS.betas, eps=SETTINGS.eps, **options)
    optimizers = optimizer_of(ours), muon, adamw
    for _ in range(4):
        for parameter, twin in zip(ours.parameters(), theirs.parameters(), strict=True):
            parameter.grad = torch.randn_like(parameter)
            twin.grad = parameter.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for name, before in start.named_parameters():
        found, expected = (model.get_parameter(name) - before for model in (ours, theirs))
        assert (found - expected).norm() < 0.05 * expected.norm()  # torch's rounds to bf16


@pytest.mark.parametrize("symbols", [10, 12])
def test_its_state_continues_a_run_exactly_and_also_with_a_grown_table(symbols):
    first = network()
    optimizer = optimizer_of(first)
    take_steps(first, optimizer)
    second = copy.deepcopy(first)
    table = torch.cat([first[0].weight.detach(), torch.zeros(symbols - 10, 16)])
    second[0] = nn.Embedding.from_pretrained(table, freeze=False)
    continued = optimizer_of(second)
    state = optimizer_state.state_of(optimizer, first)
    optimizer_state.load_state(continued, second, state, "model", ())
    take_steps(first, optimizer)
    take_steps(second, continued)
    assert torch.equal(first(torch.arange(10)), second(torch.arange(10)))
