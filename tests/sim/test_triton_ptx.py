"""Triton's PTX of every benchmark kernel gives right results, and no false report."""

import time
from itertools import pairwise

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from tegula import sim
from tests.sim.compilers import Descriptor
from tests.sim.reference import (
    assert_close,
    assert_product,
    blank,
    log2_sum_exp,
    random,
    scores_of,
    small_integers,
    softmax,
    wide,
)

BF16_ROUNDING = 2**-8
ATTENTION_ERROR = 2e-3


def run(launch):
    return sim.total(launch.run(seed=1, check_global_races=True))


def test_add(triton):
    x, y, out = random(3000, dtype="f4"), random(3000, dtype="f4", seed=1), blank(3000, dtype="f4")
    run(triton.bind("add", (3,), x, y, out, 3000, BLOCK=1024))
    np.testing.assert_array_equal(out, x + y)


def test_swiglu(triton):
    gate, up, out = (random(2048, dtype=bfloat16, seed=seed) for seed in range(3))
    run(triton.bind("swiglu", (2,), gate, up, out, 2048, BLOCK=1024))
    assert_close(out, wide(gate) / (1 + np.exp(-wide(gate))) * wide(up), BF16_ROUNDING)


@pytest.mark.parametrize("width", [781, 1024])
def test_softmax(triton, width):
    x, out = random(5, width, dtype=bfloat16), blank(5, width, dtype=bfloat16)
    run(triton.bind("softmax", (5,), x, out, width, BLOCK=1024))
    assert_close(out, softmax(wide(x)), BF16_ROUNDING)


def test_logsumexp(triton):
    x, out = random(3, 2500, dtype=bfloat16), blank(3, dtype="f4")
    run(triton.bind("logsumexp", (3,), x, out, 2500, BLOCK=1024))
    assert_close(out, np.log(np.exp(wide(x)).sum(1)), 1e-6)


def test_layer_norm(triton):
    x, out = random(4, 640, dtype=bfloat16), blank(4, 640, dtype=bfloat16)
    gain, bias = random(640, dtype=bfloat16), random(640, dtype=bfloat16, seed=1)
    run(triton.bind("layer_norm", (4,), x, gain, bias, out, 640, 1e-5, BLOCK=1024))
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    assert_close(out, centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * wide(gain) + wide(bias), BF16_ROUNDING)


def test_transpose(triton):
    x, out = random(80, 112), blank(112, 80)
    run(triton.bind("transpose", (2, 2), x, out, 80, 112, BLOCK=64))
    np.testing.assert_array_equal(out, x.T)


def test_row_cumsum(triton):
    x, out = small_integers(3, 1008, dtype="f4"), blank(3, 1008, dtype="f4")
    run(triton.bind("row_cumsum", (3,), x, out, 1008, BLOCK=1024))
    np.testing.assert_array_equal(out, x.cumsum(1))


def test_column_sum(triton):
    x, out = small_integers(112, 256, dtype=bfloat16), np.zeros(256, "f4")
    run(triton.bind("column_sum", (2, 2), x, out, 112, 256, ROWS=64, BR=32, BC=128))
    np.testing.assert_array_equal(out, wide(x).sum(0))


@pytest.mark.parametrize(
    ("kernel", "dtype", "result", "b_by_column", "tile", "capability"),
    [
        ("matmul", np.float16, np.float16, False, (128, 128, 64, 8), 90),
        ("matmul", bfloat16, bfloat16, True, (64, 64, 32, 4), 90),
        ("matmul", bfloat16, bfloat16, True, (16, 32, 128, 2), 90),
        ("matmul", float8_e4m3fn, bfloat16, True, (64, 64, 128, 4), 90),
        ("matmul", np.int8, np.int32, True, (64, 64, 128, 4), 90),
        ("matmul", np.float32, np.float32, True, (64, 64, 32, 4), 90),
        ("matmul_wrapped", np.float16, np.float16, True, (64, 128, 64, 4), 90),
        ("matmul", np.float16, np.float16, False, (64, 64, 32, 4), 80),
        ("matmul", np.int8, np.int32, True, (64, 64, 64, 4), 80),
        ("matmul", np.float32, np.float32, False, (64, 64, 32, 4), 80),
    ],
)
def test_matmul(triton, kernel, dtype, result, b_by_column, tile, capability):
    (m, n, k), (bm, bn, bk, warps) = (144, 176, 528), tile
    a, c = small_integers(m, k, dtype=dtype), blank(m, n, dtype=result)
    b = small_integers(n, k, dtype=dtype).T if b_by_column else small_integers(k, n, dtype=dtype)
    settings = {"a_col": 1, "b_row" if b_by_column else "b_col": 1, "BM": bm, "BN": bn, "BK": bk, "num_warps": warps}
    grid = (-(-m // bm) * -(-n // bn),)
    launch = triton.bind(kernel, grid, a, b, c, m, n, k, k, k if b_by_column else n, capability=capability, **settings)
    assert run(launch).tensor_core_instructions > 0
    assert_product(c, a, b)


@pytest.mark.parametrize("specialized", [False, True])
def test_matmul_persistent(triton, specialized):
    m, n, k = 272, 304, 320
    a, bt, c = small_integers(m, k, dtype=bfloat16), small_integers(n, k, dtype=bfloat16), blank(m, n, dtype=bfloat16)
    run(triton.bind("matmul_persistent", (2,), a, bt, c, m, n, k, BM=128, BN=128, BK=64, WS=specialized))
    assert_product(c, a, bt.T)


def bind_attention(triton, heads, length, dim, causal, block, warps):
    q, k, v = (random(heads, length, dim, seed=seed) for seed in range(3))
    out, lse = blank(heads, length, dim), blank(heads, length, dtype="f4")
    settings = {"D": dim, "CAUSAL": causal, "BM": block, "BN": 64, "num_warps": warps}
    launch = triton.bind("attention", (length // block, heads), q, k, v, out, lse, length, dim**-0.5, **settings)

    def check():
        scores = scores_of(q, k, causal)
        assert_close(out, softmax(scores) @ wide(v), ATTENTION_ERROR)
        assert_close(lse, log2_sum_exp(scores), 1e-6)

    return launch, check


def test_causal_attention(triton):
    launch, check = bind_attention(triton, 2, 256, 64, True, 64, 4)
    run(launch)
    check()


def test_attention_descriptors(triton):
    q, k, v, out = (random(2, 256, 128, seed=seed) for seed in range(4))
    views = [Descriptor(tensor.reshape(-1, 128), (64, 128)) for tensor in (q, k, v, out)]
    run(triton.bind("attention_descriptors", (4, 2), *views, 256, 128**-0.5, D=128, BM=64, BN=64))
    assert_close(out, softmax(scores_of(q, k)) @ wide(v), ATTENTION_ERROR)


def test_attention_grad_kv(triton):
    q, k, v, grad_out, grad_k, grad_v = (random(256, 64, seed=seed) for seed in range(6))
    scores = scores_of(q, k)
    weights = softmax(scores)
    delta = (weights @ wide(v) * wide(grad_out)).sum(1)
    arrays = (q, k, v, grad_out, log2_sum_exp(scores).astype("f4"), delta.astype("f4"), grad_k, grad_v)
    run(triton.bind("attention_grad_kv", (4, 1), *arrays, 256, 0.125, D=64, BM=64, BN=64, num_stages=2))
    assert_close(grad_v, weights.T @ wide(grad_out), ATTENTION_ERROR)
    grad_scores = weights * (wide(grad_out) @ wide(v).T - delta[:, None])
    assert_close(grad_k, grad_scores.T @ wide(q) / 8, ATTENTION_ERROR)


def test_linear_attention(triton):
    bounds = np.array([0, 150, 167, 300], np.int32)
    q, k, v, out = (random(300, 2, 64, seed=seed) for seed in range(4))
    run(triton.bind("linear_attention", (1, 2, 3), q, k, v, out, bounds, 2, D=64, BT=64, BV=64, num_stages=2))
    for first, end in pairwise(bounds):
        qs, ks, vs, outs = (wide(tensor[first:end]).swapaxes(0, 1) for tensor in (q, k, v, out))
        assert_close(outs, np.tril(qs @ ks.swapaxes(1, 2)) @ vs, ATTENTION_ERROR)


def test_twelve_arguments(triton):
    a, b, c, out = (small_integers(128, dtype="f4", seed=seed) for seed in range(4))
    run(triton.bind("twelve_arguments", (1,), a, b, c, out, 2, 3, 4, 5, 6, -7, 0.5, BLOCK=128))
    np.testing.assert_array_equal(out, (a + b + c) / 2 + 13)


def processor_seconds(launch):
    start = time.process_time()
    launch.run(check_global_races=True)
    return time.process_time() - start


@pytest.mark.parametrize("capability", [80, 90])
def test_a_256_cubed_matmul_takes_under_a_second(triton, capability):
    a, b, c = small_integers(256, 256), small_integers(256, 256, seed=1), blank(256, 256)
    settings = {"a_col": 1, "b_col": 1, "BM": 128, "BN": 128, "BK": 64, "capability": capability}
    assert processor_seconds(triton.bind("matmul", (4,), a, b, c, *[256] * 5, **settings)) < 1
    assert_product(c, a, b)


def test_attention_over_256_tokens_takes_under_a_second(triton):
    launch, check = bind_attention(triton, 1, 256, 128, False, 128, 8)
    assert processor_seconds(launch) < 1
    check()
