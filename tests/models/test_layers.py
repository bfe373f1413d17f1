import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from models.layers import matrix_forms
from models.layers.activation import leaky_relu
from models.layers.alignment import alignment_from_durations, gaussian_scores, search_alignment
from models.layers.convolution import Conv, Upsample
from models.layers.dropout import Dropout
from models.layers.sequences import length_mask, random_starts, take_segments
from models.layers.spline import Spline
from models.layers.windows import in_windows
from models.vocoders.hifigan import HifiGan
from models.vocoders.settings import DecoderSettings


def assert_same_function(actual, expected, inputs):
    """Checks for equal values, and equal gradients with respect to `inputs`."""
    assert_close(actual, expected, atol=2e-5, rtol=1e-4)
    probe = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, inputs, probe) for output in (actual, expected))
    for gradient, reference in zip(*gradients, strict=True):
        assert (gradient - reference).norm() <= 1e-5 * reference.norm()


def conv1d(conv, x):
    """What PyTorch computes with the layer's weights."""
    padding = conv.dilation[0] * (conv.kernel_size[0] // 2)
    geometry = conv.stride, padding, conv.dilation, conv.groups
    return F.conv1d(x.mT, conv.weight, conv.bias, *geometry).mT


@pytest.mark.parametrize(
    ("form", "channels", "kernel", "stride", "dilation", "groups"),
    [
        ("winograd", 128, 5, 1, 1, 1),
        ("winograd", 128, 3, 1, 1, 1),
        ("unrolled", 128, 5, 3, 1, 1),
        ("unrolled", 128, 7, 1, 1, 1),
        ("unrolled", 128, 1, 2, 1, 1),
        ("linear", 128, 1, 1, 1, 1),
        ("plain", 128, 5, 1, 2, 1),
        ("polyphase", 8, 41, 4, 1, 2),
        ("polyphase", 12, 7, 3, 1, 3),
        ("plain", 1, 5, 3, 1, 1),
    ],
)
@given(batch=st.integers(1, 3), length=st.integers(1, 23))
def test_every_form_of_conv_equals_conv1d(
    form, channels, kernel, stride, dilation, groups, batch, length
):
    torch.manual_seed(0)
    conv = Conv(channels, 2 * channels, kernel, stride=stride, dilation=dilation, groups=groups)
    assert form in repr(conv.prepared())
    x = torch.randn(batch, length, channels, requires_grad=True)
    assert_same_function(conv(x), conv1d(conv, x), (x, conv.weight, conv.bias))


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"), [(7, 1, 1), (11, 2, 1), (41, 1, 16), (41, 2, 4), (41, 4, 16)]
)
@given(batch=st.integers(1, 2), length=st.integers(1, 300))
@pytest.mark.parametrize("mkl_is_slow", [False, True])
def test_long_kernels_equal_conv1d_over_several_tiles(
    kernel, stride, groups, mkl_is_slow, batch, length
):
    torch.manual_seed(0)
    conv = Conv(128, 128, kernel, stride=stride, groups=groups)
    with mock.patch("models.layers.convolution.mkl_is_slow", return_value=mkl_is_slow):
        convolve = conv.prepared()
    assert mkl_is_slow or convolve.__qualname__.startswith("fourier")
    x = torch.randn(batch, length, 128, requires_grad=True)
    assert_same_function(convolve(x), conv1d(conv, x), (x, conv.weight, conv.bias))


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"), [(41, 2, 4), (7, 1, 1), (5, 3, 1), (41, 4, 32)]
)
def test_a_large_input_gives_the_same_and_keeps_less(kernel, stride, groups, monkeypatch):
    monkeypatch.setattr("models.layers.convolution.mkl_is_slow", lambda: False)
    torch.manual_seed(0)
    conv = Conv(128, 128, kernel, stride=stride, groups=groups)
    x = torch.randn(5, 400, 128, requires_grad=True)
    usually_kept = bytes_kept(lambda: conv(x))
    monkeypatch.setattr(matrix_forms, "_LARGE_INPUT", 2 * x[0].numel())
    share = 0.9 if groups == 32 else 0.7  # the polyphase form's copy is barely larger than `x`
    assert bytes_kept(lambda: conv(x)) < share * usually_kept
    assert_same_function(conv(x), conv1d(conv, x), (x, conv.weight, conv.bias))


def bytes_kept(forward):
    """The size of all that `forward` saves for the backward pass."""
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    return sum(storage.nbytes() for storage in storages.values())


def test_leaky_relu_equals_torchs_and_shares_what_it_keeps_with_the_next_layer():
    torch.manual_seed(0)
    x = torch.randn(3, 50, requires_grad=True)
    assert_same_function(leaky_relu(x, 0.1), F.leaky_relu(x, 0.1), (x,))
    assert torch.autograd.gradgradcheck(lambda x: leaky_relu(x, 0.1).square(), x.double())
    assert bytes_kept(lambda: leaky_relu(x, 0.1).square()) == x.nbytes


@pytest.mark.parametrize(
    ("form", "channels", "kernel", "stride", "groups", "error_ratio"),
    [
        ("winograd", 512, 5, 1, 1, 5),
        ("winograd", 512, 3, 1, 1, 5),
        ("unrolled", 512, 5, 3, 1, 2),
        ("unrolled", 512, 7, 1, 1, 2),
        ("polyphase", 64, 41, 4, 16, 2),
        ("folded", 64, 3, 1, 64, 2),
    ],
)
def test_forms_in_bf16_are_nearly_as_near_to_float32_as_conv1d_is(
    form, channels, kernel, stride, groups, error_ratio, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    torch.manual_seed(0)
    conv = Conv(channels, channels, kernel, stride=stride, groups=groups)
    x = torch.randn(2, 40, channels, requires_grad=True)
    exact = conv1d(conv, x)
    with torch.autocast("cpu", torch.bfloat16):
        assert conv.prepared().__qualname__.startswith(form)
        fast, plain = conv(x), conv1d(conv, x)
    assert fast.dtype == torch.bfloat16
    probe = torch.randn_like(exact)
    inputs = x, conv.weight, conv.bias
    results = [(y, *torch.autograd.grad(y, inputs, probe)) for y in (fast, plain, exact)]
    for actual, usual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < error_ratio * (usual - expected).norm()


@given(length=st.integers(1, 300), reach=st.integers(0, 9), largest=st.integers(1, 100))
def test_windows_give_the_whole_sequences_result_from_few_lengths(length, reach, largest):
    torch.manual_seed(0)
    x = torch.randn(2, length, 3)
    lengths = set()

    def network(window):
        lengths.add(window.shape[1])
        return F.avg_pool1d(window.mT, 2 * reach + 1, 1, reach).mT.repeat_interleave(2, dim=1)

    windowed = in_windows(network, x, rate=2, reach=reach, largest=largest)
    assert lengths == {length} or all(size.bit_count() == 1 for size in lengths)
    assert_close(windowed, network(x))


@pytest.mark.parametrize("block_type", [1, 2])
def test_hifigan_speaks_in_windows_what_it_computes_whole_in_training(block_type, monkeypatch):
    monkeypatch.setattr("models.vocoders.hifigan._WINDOW_VALUES", 1)
    torch.manual_seed(0)
    sizes = DecoderSettings(
        channels=16,
        upsample_rates=[4, 2],
        upsample_kernels=[8, 4],
        resblock_type=block_type,
        resblock_kernels=[3, 5],
        resblock_dilations=[[1, 2], [1, 3]],
    )
    decoder = HifiGan(4, sizes).double()
    features = torch.randn(2, 4, 150, dtype=torch.float64)
    whole = decoder.stages(decoder.input(features.mT))
    decoder.eval()
    assert_close(decoder.stages(decoder.input(features.mT)), whole, atol=1e-12, rtol=0)


@given(dilation=st.integers(1, 4), length=st.integers(1, 40))
def test_the_folded_depthwise_form_equals_conv1d(dilation, length):
    torch.manual_seed(0)
    conv = Conv(16, 16, 9, dilation=dilation, groups=16)
    x = torch.randn(2, length, 16, requires_grad=True)
    assert_same_function(conv(x), conv1d(conv, x), (x, conv.weight, conv.bias))


def test_upsample_equals_conv_transpose1d():
    layer, x = Upsample(6, 3, 16, 8), torch.randn(2, 5, 6, requires_grad=True)
    reference = F.conv_transpose1d(x.mT, layer.weight, layer.bias, 8, 4).mT
    assert reference.shape[1] == 40
    assert_same_function(layer(x), reference, (x, layer.weight))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    layer = Dropout(rate)
    y = layer(torch.ones(401, 999))
    dropped = (y == 0).flatten()
    for lane in range(4):  # four elements share one random word
        assert dropped[lane::4].float().mean() == pytest.approx(rate, abs=0.005)
    assert (dropped[1:] & dropped[:-1]).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert y.mean() == pytest.approx(1, abs=0.005)
    assert layer.eval()(y) is y


@given(seed=st.integers(0, 1000), tokens=st.integers(1, 4), spare=st.integers(0, 5))
def test_search_finds_the_best_of_all_monotonic_paths(seed, tokens, spare):
    frames = tokens + spare
    scores = torch.randn(1, frames + 2, tokens + 1, generator=torch.Generator().manual_seed(seed))
    every_path = [
        alignment_from_durations(torch.tensor([[0, *cuts, frames]]).diff(), frames)
        for cuts in itertools.combinations(range(1, frames), tokens - 1)
    ]
    best = max(every_path, key=lambda path: (path * scores[:, :frames, :tokens]).sum())
    frame_mask = length_mask(torch.tensor([frames]), frames + 2)
    token_mask = length_mask(torch.tensor([tokens]), tokens + 1)
    assert torch.equal(search_alignment(scores, frame_mask, token_mask), F.pad(best, (0, 1, 0, 2)))


def test_scores_are_gaussian_log_densities_even_under_autocast():
    frames, mean, log_std = torch.randn(2, 7, 4), torch.randn(2, 3, 4), 0.3 * torch.randn(2, 3, 4)
    normal = torch.distributions.Normal(mean[:, None], log_std.exp()[:, None])
    with torch.autocast("cpu", torch.bfloat16):
        scores = gaussian_scores(frames, mean, log_std)
    assert_close(scores, normal.log_prob(frames[:, :, None]).sum(3), atol=1e-4, rtol=1e-5)


@given(seed=st.integers(0, 1000))
def test_spline_inverts_and_reports_its_own_derivative(seed):
    torch.manual_seed(seed)
    spline = Spline(*torch.randn(50, 29, dtype=torch.float64).split(10, dim=1), bound=5)
    x = torch.linspace(-7, 7, 50, dtype=torch.float64, requires_grad=True)
    y, log_derivative = spline.forward(x)
    assert_close(log_derivative, torch.autograd.grad(y.sum(), x)[0].log())
    assert_close(spline.inverse(y), x)
    assert torch.equal(y[x.abs() > 5], x[x.abs() > 5])


def test_segments_start_anywhere_inside_a_clip_and_never_beyond():
    torch.manual_seed(0)
    starts = random_starts(torch.tensor([4, 7]).repeat(200), 4)
    assert set(starts[::2].tolist()) == {0}
    assert set(starts[1::2].tolist()) == {0, 1, 2, 3}
    x = torch.arange(14).view(2, 1, 7)
    assert take_segments(x, torch.tensor([0, 3]), 2).tolist() == [[[0, 1]], [[10, 11]]]
