"""The benchmarks' kernels, at small and ragged sizes."""

import numpy as np
import pytest

import tegula
from tegula.tools.tensor_descriptor import TensorDescriptor

from .. import benchmarks
from .arrays import bf16, blank, check, f8e4, f16, f32, i8, i32, normal, stored, strides, varied, whole, wide
from .cases import cases

kernels = benchmarks.load("kernels")

# Half of the last place of each type, with room for a few approximate operations in f32.
TOLERANCES = {f32: 2e-6, f16: 2**-11 + 2e-6, bf16: 2**-8 + 2e-6}


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@cases(n__block__num_warps=[(4096, 1024, 4), (5001, 4096, 8)])
def test_add(n, block, num_warps):
    (x, y), out = normal((2, n), f32), blank(n, f32)
    kernels.add[(tegula.cdiv(n, block),)](x, y, out, n, block, num_warps=num_warps)
    check(out, x + y)


@cases(n=[2048, 1500])
def test_swiglu(n):
    gate, up, out = normal(n, bf16), normal(n, bf16), blank(n, bf16)
    kernels.swiglu[(2,)](gate, up, out, n, 1024)
    check(out, wide(gate) / (1 + np.exp(-wide(gate))) * wide(up), TOLERANCES[bf16])


ROWS = [(781, 1), (781, 4), (1024, 2), (4096, 8), (5120, 4)]  # width and warps


@cases(width__num_warps=ROWS, dtype=[f32, bf16])
def test_softmax(width, num_warps, dtype):
    x, out = normal((3, width), dtype), blank((3, width), dtype)
    kernels.softmax[(3,)](x, out, width, tegula.next_power_of_2(width), num_warps=num_warps)
    np.testing.assert_allclose(wide(out), softmax(wide(x)), rtol=TOLERANCES[dtype])


@cases(width=[100, 2048, 2501])
def test_logsumexp(width):
    x, out = normal((3, width), bf16), blank(3, f32)
    kernels.logsumexp[(3,)](x, out, width, 1024)
    check(out, np.log(np.exp(wide(x)).sum(1)), TOLERANCES[f32])


@cases(width__num_warps=ROWS[1::3], dtype=[f32, bf16])
def test_layer_norm(width, num_warps, dtype):
    x, gain, bias, out = normal((3, width), dtype), normal(width, dtype), normal(width, dtype), blank((3, width), dtype)
    kernels.layer_norm[(3,)](x, gain, bias, out, width, 1e-5, tegula.next_power_of_2(width), num_warps=num_warps)
    x = wide(x)
    want = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * wide(gain) + wide(bias)
    check(out, want, TOLERANCES[dtype])


@cases(shape__block__num_warps=[((128, 64), 64, 4), ((70, 130), 64, 4), ((128, 144), 128, 8)])
def test_transpose(shape, block, num_warps):
    x, out = varied(shape, bf16), blank(shape[::-1], bf16)
    kernels.transpose[tuple(tegula.cdiv(n, block) for n in shape)](x, out, *shape, block, num_warps=num_warps)
    check(out, x.T)


@cases(width__num_warps=ROWS[1:4])
def test_row_cumsum(width, num_warps):
    x, out = whole((3, width), f32), blank((3, width), f32)
    kernels.row_cumsum[(3,)](x, out, width, tegula.next_power_of_2(width), num_warps=num_warps)
    check(out, x.cumsum(1))


@cases(shape=[(128, 256), (100, 131)])
def test_column_sum(shape):
    x, out = whole(shape, bf16), np.zeros(shape[1], f32)
    kernels.column_sum[(2, 2)](x, out, *shape, 64, 32, 128)
    check(out, wide(x).sum(0))


# name, dtype, B's major order, (M, N, K), (BM, BN, BK), warps, stages
PRODUCTS = [
    ("matmul", f16, "row", (128, 256, 256), (128, 256, 64), 8, 3),
    ("matmul", bf16, "column", (136, 136, 200), (128, 128, 64), 4, 3),
    ("matmul", f16, "row", (70, 45, 77), (64, 64, 32), 4, 4),
    ("matmul", f16, "column", (80, 64, 784), (64, 64, 128), 4, 5),
    ("matmul", bf16, "column", (16, 64, 1024), (16, 64, 256), 4, 4),
    ("matmul", bf16, "column", (16, 64, 768), (16, 32, 256), 2, 5),
    ("matmul", f8e4, "column", (128, 128, 384), (128, 128, 128), 4, 3),
    ("matmul", i8, "column", (128, 256, 256), (128, 256, 128), 8, 4),
    ("matmul", f32, "column", (128, 128, 128), (128, 128, 32), 4, 3),
    ("matmul", f16, "row", (150, 40, 16), (16, 16, 16), 1, 2),
    ("matmul_wrapped", f16, "column", (128, 128, 256), (128, 128, 64), 4, 3),
    ("matmul_wrapped", f16, "row", (100, 80, 112), (64, 64, 32), 4, 4),
]


@cases(name__dtype__major__size__tile__num_warps__num_stages=PRODUCTS)
def test_matmul(name, dtype, major, size, tile, num_warps, num_stages):
    m, n, k = size
    a, b = whole((m, k), dtype, -2, 2), stored(whole((k, n), dtype, -2, 2), major)
    out = blank((m, n), {i8: i32, f8e4: bf16}.get(dtype, dtype))
    grid = (tegula.cdiv(m, tile[0]) * tegula.cdiv(n, tile[1]),)
    getattr(kernels, name)[grid](
        a, b, out, *size, *strides(a), *strides(b), *tile, num_warps=num_warps, num_stages=num_stages
    )
    check(out, (wide(a) @ wide(b)).astype(out.dtype))


@cases(
    size__tile__programs__specialize__num_warps__num_stages=[
        ((256, 512, 128), (128, 256, 64), 3, False, 8, 3),
        ((200, 136, 392), (128, 128, 64), 1, False, 4, 5),
        ((136, 256, 64), (128, 256, 64), 1, True, 4, 3),
        ((600, 72, 40), (64, 64, 32), 3, True, 8, 2),
        ((256, 64, 24), (256, 64, 32), 4, False, 8, 4),
        ((64 * 20, 16 * 15, 32), (64, 16, 16), 140, False, 4, 3),
    ]
)
def test_persistent_matmul(size, tile, programs, specialize, num_warps, num_stages):
    m, n, k = size
    a, bt, out = whole((m, k), bf16, -2, 2), whole((n, k), bf16, -2, 2), blank((m, n), bf16)
    kernels.matmul_persistent[(programs,)](
        a, bt, out, *size, *tile, specialize, num_warps=num_warps, num_stages=num_stages
    )
    check(out, (wide(a) @ wide(bt).T).astype(bf16))


def attention_scores(q, k, causal=False):
    scores = wide(q) @ wide(k).swapaxes(1, 2) / np.sqrt(q.shape[-1])
    return np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf) if causal else scores


def log2_of_total(scores):
    return np.log2(np.exp(scores).sum(-1))


@cases(
    heads__length__d__causal__tile__num_warps__num_stages=[
        (2, 128, 64, False, (64, 64), 4, 3),
        (1, 256, 64, True, (128, 64), 8, 3),
        (1, 256, 128, False, (128, 128), 8, 2),
        (1, 128, 128, True, (64, 64), 4, 3),
        (2, 64, 16, True, (32, 16), 2, 1),
    ]
)
def test_attention(heads, length, d, causal, tile, num_warps, num_stages):
    (q, k, v), out, lse = (
        normal((3, heads, length, d), f16),
        blank((heads, length, d), f16),
        blank((heads, length), f32),
    )
    kernels.attention[(length // tile[0], heads)](
        q, k, v, out, lse, length, d**-0.5, d, causal, *tile, num_warps=num_warps, num_stages=num_stages
    )
    scores = attention_scores(q, k, causal)
    check(out, softmax(scores) @ wide(v), 2e-3)
    check(lse, log2_of_total(scores), 1e-5)


@cases(
    heads__length__d__tile__num_warps__num_stages=[
        (2, 128, 128, (128, 128), 8, 3),
        (1, 384, 64, (128, 64), 8, 2),
        (2, 256, 64, (64, 64), 4, 3),
        (1, 256, 32, (256, 32), 8, 4),
        (540, 64, 16, (64, 32), 4, 3),
    ]
)
def test_attention_with_descriptors(heads, length, d, tile, num_warps, num_stages):
    (q, k, v), out = normal((3, heads, length, d), f16), blank((heads, length, d), f16)
    rows = [tile[0], tile[1], tile[1], tile[0]]
    views = [TensorDescriptor.from_tensor(x.reshape(-1, d), [n, d]) for x, n in zip((q, k, v, out), rows)]
    kernels.attention_descriptors[(length // tile[0], heads)](
        *views, length, d**-0.5, d, *tile, num_warps=num_warps, num_stages=num_stages
    )
    check(out, softmax(attention_scores(q, k)) @ wide(v), 2e-3)


def test_attention_with_descriptors_over_no_keys():
    (q, k, v), out = normal((3, 64, 64), f16), blank((64, 64), f16)
    views = [TensorDescriptor.from_tensor(x, [64, 64]) for x in (q, k, v, out)]
    kernels.attention_descriptors[(1, 1)](*views, 0, 0.125, 64, 64, 64)
    check(out, np.full(out.shape, np.nan))


@cases(d__tile__num_warps__num_stages=[(128, (64, 128), 8, 3), (128, (32, 128), 8, 4), (64, (64, 64), 4, 2)])
def test_attention_gradients(d, tile, num_warps, num_stages):
    (q, k, v, grad_out), (grad_k, grad_v) = normal((4, 1, 128, d), f16), blank((2, 1, 128, d), f16)
    scores = attention_scores(q, k)
    p = softmax(scores)
    delta = (p @ wide(v) * grad_out).sum(-1)
    kernels.attention_grad_kv[(128 // tile[1], 1)](
        q, k, v, grad_out, log2_of_total(scores).astype(f32), delta.astype(f32), grad_k, grad_v, 128, d**-0.5, d, *tile,
        num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    grad_scores = p * (wide(grad_out) @ wide(v).swapaxes(1, 2) - delta[..., None])
    check(grad_v, p.swapaxes(1, 2) @ wide(grad_out), 2e-3)
    check(grad_k, grad_scores.swapaxes(1, 2) @ wide(q) * d**-0.5, 2e-3)


@cases(d__tile__num_warps__num_stages=[(64, (64, 64), 4, 2), (128, (64, 128), 8, 3), (32, (16, 16), 2, 3)])
def test_linear_attention(d, tile, num_warps, num_stages):
    bounds = np.array([0, 17, 17, 150], i32)
    (q, k, v), out = whole((3, 150, 2, d), bf16, -1, 1), blank((150, 2, d), bf16)
    kernels.linear_attention[(d // tile[1], 2, 3)](
        q, k, v, out, bounds, 2, d, *tile, num_warps=num_warps, num_stages=num_stages
    )
    for first, end in [(0, 17), (17, 150)]:
        qs, ks, vs = (wide(x[first:end]).swapaxes(0, 1) for x in (q, k, v))
        check(out[first:end], (np.tril(qs @ ks.swapaxes(1, 2)) @ vs).swapaxes(0, 1).astype(bf16))


def test_twelve_arguments():
    (a, b, c), out = whole((3, 128), f32), blank(128, f32)
    kernels.twelve_arguments[(1,)](a, b, c, out, 1, 2, 16, 24, -5, 100, 0.5, 128)
    check(out, (a + b + c) * 0.5 + 138)


@pytest.mark.hopper
@pytest.mark.devices("sim", "cuda")
@pytest.mark.parametrize("k", [16, 128, 192, 400])
def test_a_result_leaves_during_any_number_of_the_next_tiles_steps(k):
    m, n = 5 * 128 - 8, 256 + 16
    a, bt, c = whole((m, k), f16), whole((n, k), f16), blank((m, n), f16)
    compiled = kernels.matmul_persistent[(3,)](a, bt, c, m, n, k, 128, 256, 64, False, num_warps=8)
    check(c, wide(a) @ wide(bt).T)
    assert any("under the next tile" in note for note in compiled.metadata.notes)
