"""Piper's trainer as an independent reference: its weights under our names, and its noise."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch


def piper(**settings):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    from piper_peer import piper_model

    return piper_model(**settings)


def paired_parameters(peer, network, our_names):
    """Each of our parameters with Piper's, by our name. Fails unless the two match one to one."""
    weights, references = dict(network.named_parameters()), dict(peer.named_parameters())
    pairs = {}
    for name, reference in zip(our_names(list(references)), references.values(), strict=True):
        assert weights[name].squeeze().shape == reference.squeeze().shape, name
        pairs[name] = weights[name], reference
    assert pairs.keys() == weights.keys()
    return pairs


@torch.no_grad()
def copy_weights(pairs):
    for weight, reference in pairs.values():
        if not reference.any():  # layers that start at zero would hide all that feeds them
            reference.normal_(std=0.02)
        weight.copy_(reference.view_as(weight))


@contextmanager
def shared_noise(time_major):
    """The same draws for either model, whichever way round it lays out its tensors."""
    generator = torch.Generator().manual_seed(5)

    def randn(*shape, **_):
        batch, rows, columns = shape[0] if len(shape) == 1 else shape
        shape = (batch, columns, rows) if time_major else (batch, rows, columns)
        noise = torch.empty(shape).normal_(generator=generator)
        return noise.mT if time_major else noise

    def rand(shape, **_):
        return torch.empty(tuple(shape)).uniform_(generator=generator)

    with mock.patch.multiple(torch, randn=randn, rand=rand, randn_like=lambda x: randn(x.shape)):
        yield
