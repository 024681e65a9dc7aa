"""Gathers and histograms within a tile."""

import numpy as np

import tegula
import tegula.language as tl

from .arrays import EACH_WIDTH, blank, check, i16, i32, i64, stored, strides, varied, whole
from .cases import WARPS, cases
from .tiles import read, strided, write


@tegula.jit
def gather(X, Index, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr, INDEX_SHAPE: tl.constexpr, AXIS: tl.constexpr):
    write(Out, tl.gather(tl.load(strided(X, SHAPE, STRIDES)), read(Index, INDEX_SHAPE), AXIS))


GATHERS = [
    ((1,), 0, 8),
    ((32,), 0, 32),
    ((16,), 0, 1024),
    ((4096,), 0, 4),
    ((8, 32), 1, 32),
    ((8, 32), 0, 2),
    ((128, 16), 0, 128),
    ((64, 4), 1, 16),
    ((4, 8, 16), 1, 1),
    ((2, 4, 64), 2, 128),
]


@cases(
    24,
    shape__axis__count=GATHERS,
    dtype=EACH_WIDTH,
    index_dtype=[i16, i32, i64],
    major=["row", "column"],
    num_warps=WARPS,
)
def test_gather(shape, axis, count, dtype, index_dtype, major, num_warps):
    x = stored(varied(shape, dtype), major)
    index = whole(shape[:axis] + (count,) + shape[axis + 1 :], index_dtype, 0, shape[axis] - 1)
    out = blank(index.shape, dtype)
    gather[(1,)](x, index, out, shape, strides(x), index.shape, axis, num_warps=num_warps)
    check(out, np.take_along_axis(x, index, axis))


@tegula.jit
def follow(Next, Out, rounds, N: tl.constexpr):
    successor = read(Next, (N,))
    for _ in range(rounds):
        successor = tl.gather(successor, (successor + 1) % N, 0)
    write(Out, successor)


@cases(n=[8, 128, 1024], num_warps=WARPS)
def test_gathers_back_to_back_in_a_loop(n, num_warps):
    successor, out = whole(n, i32, 0, n - 1), blank(n, i32)
    follow[(1,)](successor, out, 3, n, num_warps=num_warps)
    for _ in range(3):
        successor = successor[(successor + 1) % n]
    check(out, successor)


@tegula.jit
def histogram(X, Mask, Out, rounds, N: tl.constexpr, BINS: tl.constexpr, MASKED: tl.constexpr):
    counts = tl.zeros((BINS,), tl.int32)
    for i in range(rounds):
        if MASKED:
            counts += tl.histogram(read(X + i * N, (N,)), BINS, read(Mask + i * N, (N,)))
        else:
            counts += tl.histogram(read(X + i * N, (N,)), BINS)
    write(Out, counts)


@cases(20, n=[1, 16, 128, 2048], bins=[1, 2, 32, 512], masked=[False, True], rounds=[1, 3], num_warps=WARPS)
def test_histogram_drops_values_out_of_range(n, bins, masked, rounds, num_warps):
    x, mask, out = whole(rounds * n, i32, -1, bins + bins // 4), whole(rounds * n, np.bool_, 0, 1), blank(bins, i32)
    x[0], mask[0] = bins - 1, True
    histogram[(1,)](x, mask, out, rounds, n, bins, masked, num_warps=num_warps)
    check(out, np.bincount(x[(x >= 0) & (x < bins) & (mask | (not masked))], minlength=bins))
