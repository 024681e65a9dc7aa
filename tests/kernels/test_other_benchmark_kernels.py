"""The benchmarks' kernels in other styles: small problems, with the tiles of large ones."""

import math
from itertools import pairwise

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .. import benchmarks
from .arrays import any_bits, bf16, blank, check, f16, i32, i64, normal, rng, strides, whole, wide
from .cases import cases

kernels = benchmarks.load("other_kernels")
grouped_matmul = kernels.grouped_matmul


def tiles_over(size, tile):
    return tegula.cdiv(size[0], tile[0]), tegula.cdiv(size[1], tile[1])


def with_margin(shape, dtype):
    """An output within a larger array, and that array: a store beyond the edge shows there."""
    around = blank((*shape[:-2], shape[-2] + 1, shape[-1] + 16), dtype)
    return around[..., :-1, :-16], around


def check_within(around, want, tolerance=0.0):
    inside, expected = with_margin(want.shape, around.dtype)
    inside[...] = want
    check(around, expected, tolerance)


# (M, N, K), (BM, BN, BK), warps, stages. The last has more programs than a GPU has multiprocessors.
PRODUCTS = [
    ((128, 256, 320), (128, 256, 64), 8, 3),
    ((132, 144, 416), (128, 128, 64), 4, 4),
    ((260, 80, 64), (256, 64, 64), 8, 3),
    ((100, 48, 16), (64, 64, 32), 4, 2),
    ((70, 45, 77), (64, 64, 32), 4, 3),
    ((130, 64, 0), (128, 64, 64), 8, 3),
    ((64 * 19 + 3, 16 * 28, 48), (64, 16, 16), 4, 2),
]


def operands(batch, size, dtype):
    """Cut from arrays that go on along K, so that a load beyond it shows."""
    m, n, k = size
    return whole((*batch, m, k + 16), dtype, -2, 2)[..., :k], whole((*batch, k + 16, n), dtype, -2, 2)[..., :k, :]


@cases(14, size__tile__num_warps__num_stages=PRODUCTS, name=["classic_matmul", "block_pointer_matmul"])
def test_matmul(size, tile, num_warps, num_stages, name):
    (a, b), (out, around) = operands((), size, f16), with_margin(size[:2], f16)
    getattr(kernels, name)[(math.prod(tiles_over(size, tile)),)](
        a, b, out, *size, *strides(a), *strides(b), *strides(out), *tile, 8, num_warps=num_warps, num_stages=num_stages
    )
    check_within(around, wide(a) @ wide(b))


@cases(size__tile__num_warps__num_stages=PRODUCTS[:-1] + [((64 * 12, 16 * 23, 32), (64, 16, 16), 4, 3)])
def test_batched_linear_gelu(size, tile, num_warps, num_stages):
    (x, w), (out, around) = operands((2,), size, bf16), with_margin((2, *size[:2]), bf16)
    x /= 8
    bias = normal(size[1], bf16)
    kernels.batched_linear_gelu[(*tiles_over(size, tile), 2)](
        x, w, bias, out, *size, *strides(x), *strides(w), *strides(out), *tile,
        num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    y = wide(x) @ wide(w) + wide(bias)
    check_within(around, y / 2 * (1 + np.vectorize(math.erf)(y / math.sqrt(2))), 2**-7)


@tegula.jit
def grouped_in_arena(Arena, Offsets, Tables, Sizes, groups, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Fills a table of addresses first, since only a kernel knows where a host array lies on the GPU."""
    i = tl.arange(0, 16)
    table = Tables + tl.program_id(0) * 16
    tl.store(table + i, (Arena + tl.load(Offsets + i, i < 3 * groups)).to(tl.int64), i < 3 * groups)
    tl.debug_barrier()
    grouped_matmul(table, Sizes, groups, BM, BN, BK)


@cases(
    tile__programs__num_warps__num_stages=[
        ((128, 256, 64), 2, 8, 3),
        ((128, 128, 64), 1, 4, 4),
        ((64, 64, 32), 5, 4, 2),
        ((64, 16, 32), 140, 4, 3),
    ]
)
def test_grouped_matmul(tile, programs, num_warps, num_stages):
    sizes = np.array([(130, 80, 336), (0, 64, 64), (1, 272, 32), (64, 16, 0), (70, 48, 80)], i32)
    shapes = [shape for m, n, k in sizes for shape in [(m, k), (k, n), (m, n)]]
    offsets = np.cumsum([0] + [math.prod(shape) for shape in shapes])
    arena = whole(offsets[-1], f16, -2, 2)
    want = arena.copy()
    parts = [want[begin:end].reshape(shape) for shape, (begin, end) in zip(shapes, pairwise(offsets))]
    for a, b, c in zip(parts[::3], parts[1::3], parts[2::3]):
        c[...] = wide(a) @ wide(b)
    grouped_in_arena[(programs,)](
        arena, offsets, blank((programs, 16), i64), sizes, len(sizes), *tile, num_warps=num_warps, num_stages=num_stages
    )
    check(arena, want)


@cases(
    size__tile__num_warps__num_stages=[
        ((256, 128, 256), (256, 128, 64), 8, 3),
        ((130, 128, 64), (128, 128, 64), 4, 3),
        ((60, 128, 384), (64, 64, 32), 4, 4),
        ((16, 64, 640), (16, 64, 128), 4, 4),
        ((3, 64, 256), (16, 32, 128), 4, 3),
        ((64, 64, 0), (64, 64, 64), 4, 3),
    ]
)
def test_int4_matmul(size, tile, num_warps, num_stages):
    (m, n, k), group = size, 128
    groups, shifts = k // group + 1, np.arange(0, 32, 4)
    x, packed, zeros = whole((m, k + 16), f16, -1, 1), any_bits((groups * 16, n), i32), any_bits((groups, n // 8), i32)
    scales, (out, around) = rng.choice([-1, 0.5, 1, 2], (groups, n)).astype(f16), with_margin((m, n), f16)
    arrays = (x, packed, scales, zeros, out)
    kernels.int4_matmul[tiles_over(size, tile)](
        *arrays, *size, *(strides(a)[0] for a in arrays), group, *tile, num_warps=num_warps, num_stages=num_stages
    )
    levels = (packed[:, None, :] >> shifts[:, None] & 15).reshape(groups, group, n)
    zero_levels = (zeros[:, :, None] >> shifts & 15).reshape(groups, 1, n)
    check_within(around, wide(x[:, :k]) @ ((levels - zero_levels) * wide(scales)[:, None]).reshape(-1, n)[:k])


def attend(q, k, v, scale, causal):
    scores = wide(q) @ wide(k).swapaxes(-1, -2) * scale
    weights = np.exp(scores) * (np.tri(*scores.shape[-2:]) if causal else 1)
    return (weights / weights.sum(-1, keepdims=True)) @ wide(v)


@cases(
    batch__heads__share__queries__keys__d__causal__tile__num_warps__num_stages=[
        (1, 2, 2, 140, 140, 128, True, (128, 128), 8, 3),
        (2, 4, 2, 70, 70, 64, True, (64, 64), 4, 3),
        (1, 1, 1, 300, 300, 32, True, (256, 32), 8, 4),
        (1, 2, 1, 100, 333, 64, False, (128, 64), 8, 2),
        (2, 2, 2, 33, 5, 64, False, (64, 64), 4, 3),
        (1, 2, 2, 64, 0, 64, False, (64, 64), 4, 3),
        (9, 8, 4, 70, 70, 16, True, (64, 32), 4, 3),
    ]
)
def test_grouped_query_attention(batch, heads, share, queries, keys, d, causal, tile, num_warps, num_stages):
    q = normal((batch, queries, heads, d), f16).swapaxes(1, 2)
    k, v = normal((2, batch, keys + 1, heads // share, d), f16).swapaxes(2, 3)[..., :keys, :]
    out, around = with_margin(q.shape, f16)
    kernels.grouped_query_attention[(tegula.cdiv(queries, tile[0]), batch * heads)](
        q, k, v, out, d**-0.5, *(stride for x in (q, k, v, out) for stride in strides(x)[:3]),
        heads, share, queries, keys, d, causal, *tile, num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    check_within(around, attend(q, k.repeat(share, 1), v.repeat(share, 1), d**-0.5, causal), 2e-3)


@cases(
    lengths__heads__d__tile__num_warps__num_stages=[
        ((17, 0, 150), 1, 128, (128, 128), 8, 3),
        ((64, 1, 0, 270), 2, 64, (64, 64), 4, 3),
        ((300, 31), 1, 32, (256, 32), 8, 4),
        ((130, 0, 5, 64, 0, 70, 1, 0), 8, 16, (64, 32), 4, 2),
    ]
)
def test_varlen_attention(lengths, heads, d, tile, num_warps, num_stages):
    bounds = np.cumsum([0, *lengths]).astype(i32)
    q, k, v = normal((3, bounds[-1], heads, d), f16)
    out, around = with_margin(q.shape, f16)
    kernels.varlen_attention[(tegula.cdiv(max(lengths), tile[0]), heads, len(lengths))](
        q, k, v, out, bounds, d**-0.5, *(stride for x in (q, k, v, out) for stride in strides(x)[:2]), d, *tile,
        num_warps=num_warps, num_stages=num_stages,
    )  # fmt: skip
    parts = [attend(*(x[a:b].swapaxes(0, 1) for x in (q, k, v)), d**-0.5, True) for a, b in pairwise(bounds)]
    check_within(around, np.concatenate(parts, 1).swapaxes(0, 1), 2e-3)


def is_copied_by_producer(compiled):
    return compiled.device != "sim:sm_90" or any("producer copies" in note for note in compiled.metadata.notes)


@pytest.mark.parametrize("tile, num_warps", [((64, 64, 32), 4), ((128, 128, 64), 8)])
@pytest.mark.parametrize("k", [0, 16, 168, 336])
def test_routed_matmul(k, tile, num_warps):
    tokens, n, owners = 2 * tile[0] + 9, 144, i32([1, 1, 0])
    x, w, out = whole((tokens, k), f16), whole((2, n, k), f16), blank((tokens, n), f16)
    listed = rng.permutation(np.minimum(np.arange(3 * tile[0]), tokens)).astype(i32)
    compiled = kernels.routed_matmul[(tegula.cdiv(n, tile[1]), 3)](
        x, w, out, listed, owners, tokens, n, k, *tile, num_warps=num_warps
    )
    expert = owners[np.argsort(listed, kind="stable")[:tokens] // tile[0]]
    check(out, np.einsum("tk,tnk->tn", wide(x), wide(w)[expert]))
    assert is_copied_by_producer(compiled)


@pytest.mark.parametrize("tile, num_warps, num_stages", [((64, 32), 4, 3), ((128, 64), 8, 2)])
@pytest.mark.parametrize("keys", [5, 64, 200])
def test_paged_attention(keys, tile, num_warps, num_stages):
    q, out = normal((3, 150, 32), f16), blank((3, 150, 32), f16)
    k, v = (normal((39, 16, 32), f16) for _ in range(2))
    table = rng.permutation(39).reshape(3, 13).astype(i32)
    compiled = kernels.paged_attention[(tegula.cdiv(150, tile[0]), 3)](
        q, k, v, out, table, 150, keys, 13, 0.125, 32, 16, *tile, num_warps=num_warps, num_stages=num_stages
    )
    own_k, own_v = (wide(t[table]).reshape(3, -1, 32)[:, :keys] for t in (k, v))
    weights = np.exp(wide(q) @ own_k.transpose(0, 2, 1) * 0.125)
    check(out, weights / weights.sum(2, keepdims=True) @ own_v, 2e-3)
    assert is_copied_by_producer(compiled)
