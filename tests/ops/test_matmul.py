"""Products of small whole numbers are exact in any order, so most of these compare for equality."""

import math

import numpy as np
import pytest

from tegula import ops
from tegula.errors import LaunchError
from tegula.ops import model, products

from ..kernels.arrays import bf16, f8e4, f8e5, f16, f32, f64, i8, i32, normal, rng, whole


def exact(a, b):
    return a.astype(f64) @ b.astype(f64)


def by_column(x):
    return np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2)


@pytest.mark.parametrize("dtype, result", [(f16, f16), (bf16, bf16), (f32, f32), (f8e4, bf16), (i8, i32)])
def test_each_dtype_in_each_order(device, dtype, result):
    a, b = whole((72, 80), dtype, -1, 1), whole((80, 48), dtype, -1, 1)
    for left in (a, by_column(a)):
        for right in (b, by_column(b)):
            c = ops.matmul(left, right)
            assert c.dtype == result
            np.testing.assert_array_equal(c.astype(f64), exact(a, b))


@pytest.mark.parametrize(
    "left, right",
    [
        ((37, 51), (51, 29)),
        ((1, 1), (1, 1)),
        ((9, 1), (1, 7)),
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((40,), (40,)),
        ((40,), (2, 40, 8)),
        ((3, 20, 32), (3, 32, 24)),
        ((3, 20, 32), (32, 24)),
        ((20, 32), (3, 32, 24)),
        ((2, 1, 5, 9), (3, 9, 7)),
        ((0, 8), (8, 8)),
        ((8, 0), (0, 8)),
        ((2, 8, 0), (2, 0, 8)),
        ((0, 8, 8), (8, 8)),
        ((5, 3000), (3000, 9)),
    ],
    ids=str,
)
def test_shapes(device, left, right):
    a, b = whole(left, f16), whole(right, f16)
    c = ops.matmul(a, b, out_dtype=np.float32)
    assert c.shape == exact(a, b).shape
    np.testing.assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize("dtype", [f16, i8])
def test_any_strides(device, dtype):
    big, b = whole((2, 80, 96), dtype), whole((2, 32, 16), dtype)
    repeated = [np.broadcast_to(part, (2, 16, 32)) for part in (big[0, :16, :32], big[:, :1, :32], big[:, :16, :1])]
    for a in [big[:, :16, 1:33], big[:, :32:2, :64:2], big[::-1, :16, :32], big[:, 15::-1, 31::-1], *repeated]:
        np.testing.assert_array_equal(ops.matmul(a, b), exact(a, b))


def test_random_views_with_batches_and_scales():
    def view(shape, dtype):
        order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1], len(shape))
        sizes = [1 if rng.random() < 0.1 else extent for extent in shape]
        x = whole([abs(steps[axis]) * sizes[axis] for axis in order], dtype).transpose(np.argsort(order))
        return np.broadcast_to(x[(..., *(slice(None, None, step) for step in steps))], shape)

    for _ in range(40):
        (m, n, k), batches = rng.choice([1, 8, 16], 3), rng.choice([1, 2, 3], rng.integers(4))
        left, right = (
            [x if rng.random() < 0.7 else 1 for x in batches][rng.integers(len(batches) + 1) :] for _ in "ab"
        )
        a, b = view((*left, m, k), f16), view((*right, k, n), f16)
        scale_a = view((*left, m, 1) if rng.random() < 0.7 else (1,) * rng.integers(6), f32)
        scale_b, bias = view((*right, 1, n), f32), view((n,), f32)
        expected = exact(a, b) * (scale_a if scale_a.size > 1 else scale_a.item()) * scale_b + bias
        c = ops.matmul(a, b, bias, scale_a=scale_a, scale_b=scale_b, out_dtype=f32)
        np.testing.assert_array_equal(c, expected)


def test_every_tile_whole_and_split(device):
    a, b, bias = whole((136, 272), f16), whole((272, 264), f16), whole(264, f32)
    recipe = products.recipe_for(a, b, bias, out_dtype="float32")
    tiles = model.ranked(model.model_of(device), recipe.product)
    for plan in {(*plan[:4], plan.transposes): plan for plan in tiles}.values():
        count, steps = plan.whole_tiles + plan.split_tiles, math.ceil(272 / plan.depth / 2)
        mixed = plan._replace(whole_tiles=count // 2, split_tiles=count - count // 2, parts=2, steps=steps)
        np.testing.assert_array_equal(recipe.run(a, b, bias, plan=mixed), exact(a, b) + bias, str(mixed))


def test_many_parts_of_batches_with_unaligned_operands(device):
    a, b = whole((2, 20, 5000), i8), by_column(whole((2, 5000, 24), i8))
    scale_a, scale_b = whole((2, 20, 1), f32), whole((2, 1, 24), f16)
    recipe = products.recipe_for(a, b, None, scale_a, scale_b, activation="relu")
    plan = max(model.ranked(model.model_of(device), recipe.product), key=lambda plan: plan.parts)
    expected = np.maximum(exact(a, b) * scale_a * scale_b, 0)
    np.testing.assert_array_equal(recipe.run(a, b, None, scale_a, scale_b, plan=plan), expected)


def test_split_sums_repeat_exactly(device):
    a, b = normal((16, 8192), f16), normal((8192, 16), f16)
    assert products.recipe_for(a, b).plan.parts > 8
    first, second = (ops.matmul(a, b, out_dtype=f32) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, exact(a, b), atol=2e-3)


FORMULAS = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


@pytest.mark.parametrize("activation", FORMULAS)
def test_bias_and_activation(device, activation):
    a, b, bias = whole((40, 32), f16), whole((32, 24), f16), normal(48, f16)[::2]
    c = ops.matmul(a, b, bias, activation=activation, scale_a=0.125, out_dtype="float32")
    np.testing.assert_allclose(c, FORMULAS[activation](exact(a, b) / 8 + bias), rtol=1e-5, atol=1e-6)


def test_scales(device):
    a, b = whole((2, 24, 32), f8e4), by_column(whole((32, 16), f8e5))
    for scale_a, scale_b in [(whole((2, 24, 1), f32), whole(16, f32)), (np.full((), 2, f32), 0.5), (3, np.float32(2))]:
        c = ops.matmul(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=f32)
        np.testing.assert_array_equal(c, exact(a, b) * scale_a * scale_b)


def test_int8_sums_stay_whole_beyond_float32(device):
    a, b, bias = np.full((2, 2049), 127, i8), np.full((2049, 2), 127, i8), np.array([0, -(1 << 30)], i32)
    assert ops.matmul(a, b, bias, activation="relu").tolist() == [[2049 * 127 * 127, 0]] * 2


def test_precisions_of_float32(device):
    a, b = normal((40, 50), f32), normal((50, 30), f32)
    errors = [abs(ops.matmul(a, b, precision=precision) - exact(a, b)).max() for precision in ("ieee", "tf32")]
    assert errors[0] < 2e-5 < errors[1] < 0.05


def test_bad_arguments():
    a = np.ones((4, 4), f16)
    for message, call in {
        r"cannot multiply \(4, 4\) by \(3, 4\)": lambda: ops.matmul(a, a[:3]),
        r"cannot multiply \(\) by": lambda: ops.matmul(np.ones((), f16), a),
        "cannot multiply float16 by float32": lambda: ops.matmul(a, a.astype(f32)),
        "takes a of float16, .* not of float64": lambda: ops.matmul(a.astype(f64), a.astype(f64)),
        "cannot broadcast the batches": lambda: ops.matmul(np.stack([a] * 2), np.stack([a] * 3)),
        "a is a ndarray and b a NoneType": lambda: ops.matmul(a, None),
        "but a is a list": lambda: ops.matmul([[1.0]], a),
        "a is a ndarray and bias a float": lambda: ops.matmul(a, a, 1.0),
        r"a bias of shape \(4,\), not \(4, 4\)": lambda: ops.matmul(a, a, a),
        r"scale_a of one element or of shape \(4, 1\), not \(4,\)": lambda: ops.matmul(a, a, scale_a=a[0]),
        "activations .* but not 'tanh'": lambda: ops.matmul(a, a, activation="tanh"),
        "precisions .* but not 'high'": lambda: ops.matmul(a, a, precision="high"),
        "can give .* but not int32": lambda: ops.matmul(a, a, out_dtype=i32),
        "not of >f2": lambda: ops.matmul(a.astype(">f2"), a),
    }.items():
        with pytest.raises(LaunchError, match=message):
            call()
