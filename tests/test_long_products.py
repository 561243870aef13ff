"""A float32 product's rounding grows with the length of its sums, as in a convolution's gradient over a large batch."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from harness.worker.operations.call import Call, Place
from harness.worker.operations.checker import Checker


def agrees(operation, function, inputs, result):
    def form(arrays, variation):
        return [function(*arrays)]

    call = Call(operation, "", Place(), inputs, [result], form, form)
    return Checker(on_gpu=False, refuses_tf32=False, every=True, only=None).agrees(call)


def draws(shape, seed):
    """A gradient, and an activation from behind a ReLU."""
    gradient, image = np.random.default_rng(seed).standard_normal((2, *shape), "f4")
    return [gradient, np.maximum(image, 0)]


def weight_gradient(gradient, image):
    return torch.nn.grad.conv2d_weight(torch.tensor(image), (1, 1, 3, 3), torch.tensor(gradient), padding=1).numpy()


def by_winograd(gradient, image):
    """The same in float32, by tiles of 4 that are added one by one. cuDNN has such a kernel."""

    def powers(count):
        return np.vstack([np.vander([0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])

    def tiles(array, side, transform):
        windows = sliding_window_view(array[:, 0], (side, side), (1, 2))[:, ::4, ::4].reshape(-1, side, side)
        return transform.astype("f4") @ windows @ transform.astype("f4").T

    padded, back = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), powers(3).astype("f4")
    products = tiles(gradient, 4, powers(4)) * tiles(padded, 6, np.linalg.inv(powers(6)).T)
    return (back.T @ np.cumsum(products, 0)[-1] @ back)[None, None]


@pytest.mark.parametrize("operation", ["aten.convolution_backward", "conv_general_dilated"])
@pytest.mark.parametrize("seed", range(3))
def test_a_gradient_over_a_large_batch_may_round_and_may_not_be_scaled(operation, seed):
    inputs = draws((256, 1, 56, 56), seed)
    healthy = by_winograd(*inputs)
    assert agrees(operation, weight_gradient, inputs, healthy)
    assert not agrees(operation, weight_gradient, inputs, healthy * np.float32(1.001))


@pytest.mark.parametrize("operation", ["aten.mm", "aten.addmm_", "dot_general", "cupy.matmul", "cupy.einsum"])
def test_a_long_product_may_add_its_terms_one_by_one(operation):
    left, right = np.random.default_rng(0).random((2, 1, 1 << 20), "f4")
    healthy = np.cumsum(left * right, 1)[:, -1:]
    assert agrees(operation, np.matmul, [left, right.T], healthy)
    assert not agrees(operation, np.matmul, [left, right.T], healthy * np.float32(1.001))


@pytest.mark.parametrize(
    ("operation", "function", "shapes"),
    [
        ("aten.mm", np.matmul, [(512, 1024), (1024, 512)]),
        ("aten.sum", np.sum, [(1 << 20,)]),
        ("convert_element_type", np.positive, [(1 << 20,)]),
    ],
)
def test_a_large_call_with_no_long_product_is_held_as_tightly(operation, function, shapes):
    inputs = [np.random.default_rng(0).random(shape, "f4") for shape in shapes]
    result = np.asarray(function(*inputs))
    assert agrees(operation, function, inputs, result)
    assert not agrees(operation, function, inputs, result * np.float32(1.0001))
