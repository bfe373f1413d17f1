import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from utils import matrix_products

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(scope="module")
def onednn_calls():
    """Routes products to oneDNN on any CPU, small ones too, and lists those that arrive."""
    calls = []
    product = matrix_products._onednn_product

    def noting(*operands):
        calls.append(operands)
        return product(*operands)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix_products, "_onednn_product", noting)
        patch.setattr(matrix_products, "_FEWEST_MULTIPLICATIONS", 1)
        library = matrix_products.use_fastest_matrix_products()
        library = library or matrix_products.route_products_to_onednn()
        yield calls


def laid_out(layout, rows, columns):
    if layout == "transposed":
        return torch.randn(columns, rows).T
    if layout == "with gaps":
        return torch.randn(rows, 2 * columns + 1)[:, 1::2]
    if layout == "repeated":  # as the gradient of a sum is
        return torch.randn(1, columns).expand(rows, columns)
    return torch.randn(rows, columns)


SIDES = st.integers(32, 70)
LAYOUTS = st.sampled_from(["plain", "transposed", "with gaps", "repeated"])


@given(sides=st.tuples(SIDES, SIDES, SIDES), left_layout=LAYOUTS, right_layout=LAYOUTS)
def test_products_equal_numpys_in_any_layout(onednn_calls, sides, left_layout, right_layout):
    torch.manual_seed(0)
    rows, inner, columns = sides
    left, right = laid_out(left_layout, rows, inner), laid_out(right_layout, inner, columns)
    bias = torch.randn(2 * columns)[::2]
    expected = left.numpy() @ right.numpy()
    onednn_calls.clear()
    np.testing.assert_allclose(left @ right, expected, atol=1e-4)
    np.testing.assert_allclose(torch.addmm(bias, left, right), expected + bias.numpy(), atol=1e-4)
    assert len(onednn_calls) == 2


def test_a_linear_layer_and_its_gradients_go_to_onednn(onednn_calls):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(2, 30, 40), (50, 40), (50,)]]
    onednn_calls.clear()
    gradients = torch.autograd.grad(F.linear(*inputs).square().mean(), inputs)
    in_float64 = F.linear(*(tensor.double() for tensor in inputs))
    torch.testing.assert_close(gradients, torch.autograd.grad(in_float64.square().mean(), inputs))
    assert len(onednn_calls) == 3


@pytest.mark.parametrize("rows", [0, 1, 8])
def test_a_few_rows_go_to_onednn_only_through_a_large_layer(onednn_calls, rows):
    torch.manual_seed(0)
    inputs, weight = torch.randn(rows, 768), torch.randn(768, 768)
    onednn_calls.clear()
    np.testing.assert_allclose(
        F.linear(inputs, weight), inputs.numpy() @ weight.numpy().T, atol=1e-3
    )
    F.linear(inputs, weight[:64])
    assert len(onednn_calls) == min(rows, 1)


def test_other_products_and_mistakes_are_left_to_pytorch(onednn_calls):
    torch.manual_seed(0)
    square, bias = torch.randn(40, 40), torch.randn(40)
    product = torch.from_numpy(square.numpy() @ square.numpy())
    onednn_calls.clear()
    torch.testing.assert_close(torch.addmm(square, square, square), square + product)
    scaled = torch.addmm(bias, square, square, beta=0.5, alpha=-1)
    torch.testing.assert_close(scaled, bias / 2 - product)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        square @ torch.randn(41, 40)
    assert not onednn_calls
