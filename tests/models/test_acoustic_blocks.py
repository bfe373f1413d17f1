"""Each kind of attention against its definition, written densely."""

import math

import pytest
import torch
import torch.nn.functional as F
from acoustic_models import BLOCKS, SIZES, STACK, shaken
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from models.acoustic.adapters import Prefix, add_adapter
from models.acoustic.attention import FullAttention, RelativeAttention, sinusoids
from models.acoustic.linear_attention import AdditiveAttention, HashedAttention, LongShortAttention
from models.acoustic.settings import AcousticSettings, AdapterSettings
from models.acoustic.stacks import Coder
from models.layers.sequences import length_mask

TIME = 37
ALL = torch.ones(1, TIME, 1, dtype=torch.bool)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(1, TIME, 16)


def coder(kind, adapter=None, **stack):
    torch.manual_seed(0)
    sizes = AcousticSettings(**SIZES | {"block_type": kind, "decoder": STACK | stack})
    built = Coder(sizes, sizes.decoder)
    add_adapter(built, AdapterSettings(method=adapter, channels=4), 16)
    return shaken(built)


def heads(x):
    return x[0].view(len(x[0]), 2, 8).transpose(0, 1)


def merged(attention, x):
    return attention.output(x.transpose(0, 1).flatten(1))[None]


@pytest.mark.parametrize("kind", BLOCKS)
@given(lengths=st.lists(st.integers(1, 50), min_size=1, max_size=3), extra=st.integers(0, 20))
def test_padding_changes_nothing(kind, lengths, extra):
    stack = coder(kind)
    x, speaker = 3 * torch.randn(len(lengths), max(lengths) + extra, 16), torch.zeros(1, 1, 16)
    mask = length_mask(torch.tensor(lengths), x.shape[1])
    with torch.no_grad():
        both = stack(x, mask, speaker)
        for row, length in enumerate(lengths):
            alone = stack(x[row, None, :length], mask[row, None, :length], speaker)
            assert_close(both[row, :length], alone[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("prefixed", [False, True])
def test_full_attention_is_torchs(x, prefixed):
    attention = FullAttention(16, 2)
    attention.adapter = shaken(Prefix(16, 1)) if prefixed else None
    reference = torch.nn.MultiheadAttention(
        16, 2, bias=False, add_bias_kv=prefixed, batch_first=True
    )
    layers = attention.query, attention.key, attention.value
    reference.in_proj_weight.data = torch.cat([layer.weight for layer in layers])
    reference.out_proj.weight = attention.output.weight
    if prefixed:
        reference.bias_k.data, reference.bias_v.data = (part[None] for part in attention.adapter())
    mask = length_mask(torch.tensor([30]), TIME)
    assert_close(attention(x, mask), reference(x, x, x, key_padding_mask=~mask[..., 0])[0])


def test_relative_attention_scores_each_offset(x):
    attention = shaken(RelativeAttention(16, 2))
    layers = attention.query, attention.key, attention.value
    query, key, value = (heads(layer(x)) for layer in layers)
    scores = (query + attention.content_bias) @ key.mT
    for row in range(TIME):
        positions = heads(attention.position(sinusoids(torch.arange(TIME) - row, 16))[None])
        scores[:, row] += ((query[:, row, None] + attention.position_bias) * positions).sum(2)
    assert_close(attention(x, ALL), merged(attention, (scores / 8**0.5).softmax(2) @ value))


def test_additive_attention_pools_twice(x):
    attention = shaken(AdditiveAttention(16, 2))
    outputs = []
    queries, keys = heads(attention.query(x)), heads(attention.key(x))
    for head, (query, key) in enumerate(zip(queries, keys, strict=True)):
        alpha, beta = attention.scorers[:, head, :, 0] / 8**0.5
        mixed = key * ((query @ alpha).softmax(0) @ query)
        outputs.append(query * ((mixed @ beta).softmax(0) @ mixed))
    assert_close(attention(x, ALL), merged(attention, torch.stack(outputs)) + attention.query(x))


def near(places, size):
    """Which keys lie in each query's chunk, or within half a chunk of it."""
    start = places[..., :, None] // size * size - size // 2
    return (start <= places[..., None, :]) & (places[..., None, :] < start + 2 * size)


def test_long_short_attention_is_one_softmax_over_windows_and_summaries(x):
    attention = shaken(LongShortAttention(16, 2, window=8, summaries=3))
    query, value = heads(attention.query(x)) / 8**0.5, heads(attention.value(x))
    local = attention.near_norm(value)
    far = attention.far_norm(attention.scorer(value).softmax(1).mT @ value)
    turns = torch.polar(torch.ones(1), torch.arange(TIME)[:, None] * 1e4 ** -(torch.arange(4) / 4))
    rotated = [torch.complex(*tensor.chunk(2, 2)) * turns for tensor in (query, local)]
    scores = (rotated[0] @ rotated[1].conj().mT).real
    scores = scores.masked_fill(~near(torch.arange(TIME), 8), -math.inf)
    weights = torch.cat([scores, query @ far.mT], 2).softmax(2)
    assert_close(attention(x, ALL), merged(attention, weights @ torch.cat([local, far], 1)))


def test_hashed_attention_stays_within_buckets(x):
    attention = HashedAttention(16, 2, chunk=4, hashes=3)
    query, value = heads(attention.query(x)), heads(attention.value(x))
    scores = query @ F.normalize(query, dim=2).mT - 1e4 * torch.eye(TIME)
    along = query[1] @ attention.directions[..., : TIME // 8]
    buckets = torch.cat([along, -along], 2).argmax(2)
    assert len(buckets.unique()) == 8
    places = buckets.argsort(dim=1, stable=True).argsort(1)
    meet = near(places, 4) & (buckets[..., None] == buckets[:, None])
    counts = torch.stack([near(torch.arange(TIME), 4), meet.sum(0)])  # a local head, a hashing one
    expected = merged(attention, (scores + counts.log()).softmax(2) @ value)
    assert_close(attention(x, ALL), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("adapter", [None, "hypernetwork", "lora", "prefix"])
def test_the_reformer_gets_autograds_gradients_by_going_backwards(x, adapter):
    stack, speaker = coder("reformer", adapter, dropout=0.3), torch.randn(1, 1, 16)
    inputs = [x.requires_grad_(), speaker.requires_grad_(), *stack.parameters()]
    direction = torch.randn_like(x)

    def plainly(x, mask, speaker):
        first = second = x + sinusoids(torch.arange(TIME), 16)
        for layer in stack.residual_branches(mask, speaker):
            first, second = second, first + layer(second)
        return stack.norm((first + second) / 2)

    results = []
    for forward in (stack, plainly):
        torch.manual_seed(1)
        loss = (forward(x, ALL, 2 * speaker) * direction).sum()
        gradients = torch.autograd.grad(loss, inputs, materialize_grads=True)
        results.append([loss, *gradients, torch.rand(1)])
    assert_close(*results, atol=1e-3, rtol=1e-3)


def kept_and_computed(stack, time):
    """The values that a forward pass saves for the backward pass, and its FLOPs."""
    sizes = []

    def count(tensor):
        sizes.append(tensor.numel())

    with (
        torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor),
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        stack(torch.randn(1, time, 16), torch.ones(1, time, 1).bool(), torch.zeros(1, 1, 16))
    return torch.tensor([sum(sizes), counter.get_total_flops()])


@pytest.mark.parametrize("kind", BLOCKS)
def test_only_full_attention_grows_faster_than_the_length(kind):
    growth = kept_and_computed(coder(kind), 960) / kept_and_computed(coder(kind), 96)
    if kind.startswith(("transformer", "conformer")):
        assert (growth > 20).all()
    else:
        assert (growth < 10.1).all()


def test_the_reformer_keeps_no_more_for_more_layers():
    shallow, deep = (kept_and_computed(coder("reformer", layers=layers), 96) for layers in (1, 4))
    assert shallow[0] == deep[0]
