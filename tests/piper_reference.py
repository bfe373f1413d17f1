"""Piper as an independent reference: its trainer's weights and noise, and its runtimes' ids."""

import re
import unicodedata
from contextlib import contextmanager
from unittest import mock

import pytest
import torch


def piper(**settings):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    from piper_peer import piper_model

    return piper_model(**settings)


def ids_in_each_runtime(text, id_map):
    """The ids that a voice's graph is given for a text, by each Piper runtime's rules."""
    from piper.phoneme_ids import phonemes_to_ids

    def letters(text, pad):
        known = (letter for letter in unicodedata.normalize("NFD", text) if letter in id_map)
        return [number for letter in known for number in id_map[letter] + pad]

    # The old C++ program stops at a key of several code points, and at a mark without an id.
    assert {len(symbol) for symbol in id_map} == {1}
    pad, start, end = marks = [id_map[mark] for mark in "_^$"]
    assert all(marks)
    return {
        "piper-tts 1.8": phonemes_to_ids(list(unicodedata.normalize("NFD", text)), id_map),
        "piper-tts 1.2": start + letters(text.casefold(), pad) + end,
        "old C++": start + pad + letters(text.casefold(), pad) + end,
        "libpiper": [1, 0, *letters(re.sub(r"\(.*?\)", "", text.lower()), [0]), 2],
    }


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
