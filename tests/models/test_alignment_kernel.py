"""The Triton kernel, as far as it can be tested without a GPU."""

import sys

import pytest
import torch
from support import run

from models.layers.alignment import kernel_works_on, search_alignment
from models.layers.sequences import length_mask

# Triton chooses its interpreter when it is imported, so this needs a process of its own.
INTERPRETED = """
import monotonic_align, torch
from models.layers.alignment import kernel_works_on
from models.layers.alignment_kernel import search_on_device
from models.layers.sequences import length_mask

assert kernel_works_on(torch.device("cpu"))
torch.manual_seed(0)
for case in range(30):
    tokens = torch.randint(1, 40, (3,))
    frames = tokens + torch.randint(0, 20, (3,)) * (case % 5 > 0)
    masks = length_mask(frames, int(frames.max()) + 2), length_mask(tokens, int(tokens.max()) + 1)
    valid = masks[0] & masks[1].mT
    scores = torch.randn(valid.shape) * 10 ** (case % 4)
    scores = scores.round().clamp(-1, 1) if case % 3 == 0 else scores  # full of ties
    path = search_on_device(scores.masked_fill(~valid, torch.nan), frames, tokens)
    assert torch.equal(path, monotonic_align.maximum_path(scores, valid)), case
for bad in (torch.nan, torch.inf, -torch.inf):
    path = search_on_device(torch.full(valid.shape, bad), frames, tokens)
    assert torch.equal(path.sum(2, True), masks[0]) and torch.equal(path.any(1), masks[1][..., 0])
"""


def test_the_interpreted_kernel_finds_the_paths_of_monotonic_align():
    pytest.importorskip("triton", reason="comes with torch's CUDA builds")
    assert "failed" not in run("-c", INTERPRETED, TRITON_INTERPRET="1")


@pytest.mark.parametrize("width", [32, 1024])
def test_the_kernel_compiles_for_an_h100(width, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton", reason="comes with torch's CUDA builds")
    from triton.backends.compiler import GPUTarget

    from models.layers.alignment_kernel import search_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kinds = ["*fp32", "*i8", "*fp32", "*i32", "*i32", "i32", "i32", "constexpr"]
    signature = dict(zip(search_kernel.arg_names, kinds, strict=True))
    source = triton.compiler.ASTSource(search_kernel, signature, {"WIDTH": width})
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"].startswith(b"\x7fELF")


def test_a_kernel_that_is_absent_or_wrong_is_given_up_with_a_warning(monkeypatch, messages):
    monkeypatch.setitem(sys.modules, "models.layers.alignment_kernel", None)
    assert not kernel_works_on.__wrapped__(torch.device("cpu"))
    monkeypatch.setattr("models.layers.alignment._search_by_kernel", lambda scores, *_: scores * 0)
    assert not kernel_works_on.__wrapped__(torch.device("cpu"))
    assert "runs on the CPU" in messages[0]
    assert "another path" in messages[1]


def test_the_search_breaks_no_compiled_graph():
    scores = torch.randn(2, 9, 4, requires_grad=True)
    masks = length_mask(torch.tensor([9, 5]), 9), length_mask(torch.tensor([4, 2]), 4)
    compiled = torch.compile(search_alignment, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(scores, *masks), search_alignment(scores, *masks))
