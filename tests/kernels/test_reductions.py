"""Reductions and scans."""

import numpy as np

import tegula
import tegula.language as tl

from .arrays import (
    FLOATS,
    INTEGERS,
    any_bits,
    bf16,
    blank,
    check,
    check_with_signs,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    is_float,
    rng,
    stored,
    strides,
    u8,
    u32,
    u64,
    varied,
    whole,
    wide,
)
from .cases import WARPS, cases
from .tiles import read, strided, write, write_rows

# The axis lies within a thread, a warp or a block, or across all three, and many threads hold copies or none do.
SHAPES = [(1,), (2,), (32,), (256,), (8192,), (1, 64), (4, 4), (32, 32), (128, 8), (2, 1024), (64, 128), (4, 16, 8)]
ALONG_AXES = [(shape, axis) for shape in SHAPES + [(2, 8, 2, 16)] for axis in range(len(shape))]
MAJORS = ["row", "column"]


def summable(shape, axis, dtype):
    """Numbers whose partial sums along the axis are all exact."""
    if not is_float(dtype):
        return any_bits(shape, dtype)
    x = whole(shape, dtype) if dtype in (f16, bf16) else whole(shape, dtype, -999, 999)
    if dtype in (f16, bf16):  # which count exactly to 256 or more
        x[rng.permuted(np.indices(shape)[axis], axis=axis) >= 85] = 0
    return x


def sum_dtype(dtype):
    if is_float(dtype) or np.dtype(dtype).itemsize >= 4:
        return dtype
    return i32 if np.iinfo(dtype).min else u32


def without(shape, axis):
    return shape[:axis] + shape[axis + 1 :]


@tegula.jit
def sum_and_extremes(X, Y, Sum, Extremes, SHAPE: tl.constexpr, STRIDES: tl.constexpr, AXIS: tl.constexpr):
    x, y = tl.load(strided(X, SHAPE, STRIDES)), tl.load(strided(Y, SHAPE, STRIDES))
    write(Sum, tl.sum(x, AXIS))
    write_rows(Extremes, (tl.min(y, AXIS), tl.max(y, AXIS)))


@cases(72, shape__axis=ALONG_AXES, dtype=INTEGERS + FLOATS, major=MAJORS, num_warps=WARPS)
def test_sum_and_extremes(shape, axis, dtype, major, num_warps):
    x, y = stored(summable(shape, axis, dtype), major), stored(varied(shape, dtype), major)
    total, extremes = blank(without(shape, axis), sum_dtype(dtype)), blank((2,) + without(shape, axis), dtype)
    sum_and_extremes[(1,)](x, y, total, extremes, shape, strides(x), axis, num_warps=num_warps)
    check(total, x.sum(axis, total.dtype))
    check(extremes, [y.min(axis), y.max(axis)])


@tegula.jit
def reduce_all(X, Out, SHAPE: tl.constexpr):
    x = read(X, SHAPE)
    write_rows(Out, (tl.sum(x), tl.max(x), tl.xor_sum(x), tl.sum(x > 0), tl.reduce_or(tl.ravel(x) & 0x1111, 0)))


@cases(10, shape=[(1, 1), (8,), (16, 64), (4, 2, 32)], dtype=[i32, u32, i64], num_warps=WARPS)
def test_reduce_every_axis(shape, dtype, num_warps):
    x, out = any_bits(shape, dtype), blank(5, dtype)
    reduce_all[(1,)](x, out, shape, num_warps=num_warps)
    flat = x.ravel()
    bitwise = np.bitwise_xor.reduce(flat), np.bitwise_or.reduce(flat & 0x1111)
    check(out, [x.sum(dtype=dtype), x.max(), bitwise[0], dtype((x > 0).sum()), bitwise[1]])


@tegula.jit
def row_extremes(X, Out, R: tl.constexpr, C: tl.constexpr):
    x = read(X, (R, C))
    write_rows(Out, (tl.min(x, 1), tl.max(x, 1)))


@cases(8, dtype=FLOATS, n=[4, 64, 512], num_warps=WARPS)
def test_extremes_of_nans_and_zeros(dtype, n, num_warps):
    x, out = np.full((4, n), np.nan).astype(dtype), blank((2, 4), dtype)
    x[1, rng.integers(n)] = -np.inf
    x[2, rng.permutation(n)[:2]] = [5, -3]
    x[3] = 0
    x[3, rng.integers(n)] = -0.0
    row_extremes[(1,)](x, out, 4, n, num_warps=num_warps)
    check_with_signs(out, np.array([[np.nan, -np.inf, -3, -0.0], [np.nan, -np.inf, 5, 0.0]]))


@tegula.jit
def positions(X, Values, Indices, SHAPE: tl.constexpr, STRIDES: tl.constexpr, AXIS: tl.constexpr):
    x = tl.load(strided(X, SHAPE, STRIDES))
    greatest, place = tl.max(x, AXIS, return_indices=True)
    write(Values, greatest)
    write_rows(Indices, (place, tl.argmin(x, AXIS)))


@cases(shape__axis=ALONG_AXES, dtype=[i8, u8, i32, i64, f16, bf16, f32, f64], major=MAJORS, num_warps=WARPS)
def test_first_of_equal_extremes(shape, axis, dtype, major, num_warps):
    x = stored(whole(shape, dtype, -20, 20), major)
    values, indices = blank(without(shape, axis), dtype), blank((2,) + without(shape, axis), i32)
    positions[(1,)](x, values, indices, shape, strides(x), axis, num_warps=num_warps)
    check(values, x.max(axis))
    check(indices, [x.argmax(axis), x.argmin(axis)])


@tegula.jit
def count_the_greatest(a, a_count, a_marked, b, b_count, b_marked):
    if a > b:
        count = a_count
    elif a < b:
        count = b_count
    else:
        count = a_count + b_count
    return tl.maximum(a, b), count, a_marked | b_marked


@tegula.jit
def greatest_with_count(X, Out, SHAPE: tl.constexpr, AXIS: tl.constexpr, SCAN: tl.constexpr):
    x = read(X, SHAPE)
    members = x, tl.full(SHAPE, 1, tl.int64), x == 2
    if SCAN:
        write_rows(Out, tl.associative_scan(members, AXIS, count_the_greatest))
    else:
        write_rows(Out, tl.reduce(members, AXIS, count_the_greatest))


@cases(shape__axis=ALONG_AXES, dtype=[i8, f16, f32], num_warps=WARPS)
def test_reduce_a_mixed_tuple_with_branches(shape, axis, dtype, num_warps):
    x, out = whole(shape, dtype, -9, 9), blank((3,) + without(shape, axis), f64)
    greatest_with_count[(1,)](x, out, shape, axis, False, num_warps=num_warps)
    check(out, [wide(x).max(axis), (x == x.max(axis, keepdims=True)).sum(axis), (x == 2).any(axis)])


@cases(shape__axis=ALONG_AXES[::2], dtype=[i8, f16, f32], num_warps=WARPS)
def test_scan_a_mixed_tuple_with_branches(shape, axis, dtype, num_warps):
    x, out = whole(shape, dtype, -9, 9), blank((3,) + shape, f64)
    greatest_with_count[(1,)](x, out, shape, axis, True, num_warps=num_warps)
    greatest = np.maximum.accumulate(wide(x), axis)
    count = sum((greatest == value) * np.cumsum(x == value, axis) for value in range(-9, 10))
    check(out, [greatest, count, np.logical_or.accumulate(x == 2, axis)])


@tegula.jit
def modular_product(a, b):
    return a * b % 251


@tegula.jit
def products(X, Out, SHAPE: tl.constexpr, AXIS: tl.constexpr):
    write(Out, tl.reduce(read(X, SHAPE), AXIS, modular_product, keep_dims=True))


@cases(shape__axis=ALONG_AXES[1::3], num_warps=WARPS)
def test_combiner_with_a_constant(shape, axis, num_warps):
    x = whole(shape, i32, 1, 250)
    want = (x.astype(object).prod(axis, keepdims=True) % 251).astype(i32)
    out = blank(want.shape, i32)
    products[(1,)](x, out, shape, axis, num_warps=num_warps)
    check(out, want)


@tegula.jit
def centre(X, Out, rounds, R: tl.constexpr, C: tl.constexpr):
    x = read(X, (R, C))
    for _ in range(rounds):
        x += tl.sum(x, 0)[None, :]
        x ^= tl.max(x, 1)[:, None]
        x -= tl.sum(tl.min(x, 0)) + tl.cumsum(x, 1)
    write(Out, x)


@cases(12, shape=[(1, 2), (8, 8), (4, 256), (128, 4), (32, 64)], num_warps=WARPS)
def test_reductions_back_to_back_in_a_loop(shape, num_warps):
    x, out = any_bits(shape, i32), blank(shape, i32)
    centre[(1,)](x, out, 3, *shape, num_warps=num_warps)
    for _ in range(3):
        x += x.sum(0, i32)
        x ^= x.max(1)[:, None]
        x -= x.min(0).sum(dtype=i32) + x.cumsum(1, i32)
    check(out, x)


@tegula.jit
def of_copies(V, Out, R: tl.constexpr, C: tl.constexpr):
    rows = tl.broadcast_to(read(V, (1, C)), (R, C))
    write_rows(Out, (tl.sum(rows, 0), tl.sum(tl.cumsum(rows, 0), 0), tl.sum(tl.full((R, C), 3, tl.int32), 0)))
    write(Out + 3 * C, tl.sum(tl.arange(0, R)))


@cases(shape=[(1, 4), (8, 8), (64, 2), (4, 256)], num_warps=WARPS)
def test_broadcast_elements_each_count(shape, num_warps):
    rows, columns = shape
    v, out = whole(columns, i32, -99, 99), blank(3 * columns + 1, i32)
    of_copies[(1,)](v, out, rows, columns, num_warps=num_warps)
    check(out, [*v * rows, *v * (rows * (rows + 1) // 2), *[3 * rows] * columns, sum(range(rows))])


@tegula.jit
def cumsum(X, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    x = tl.load(strided(X, SHAPE, STRIDES))
    tl.store(strided(Out, SHAPE, STRIDES), tl.cumsum(x, AXIS, REVERSE))


def flipped(x, axis, reverse):
    return np.flip(x, axis) if reverse else x


@cases(56, shape__axis=ALONG_AXES, dtype=[i8, i32, u64] + FLOATS, major=MAJORS, reverse=[False, True], num_warps=WARPS)
def test_cumsum(shape, axis, dtype, major, reverse, num_warps):
    x, out = stored(summable(shape, axis, dtype), major), stored(blank(shape, sum_dtype(dtype)), major)
    cumsum[(1,)](x, out, shape, strides(x), axis, reverse, num_warps=num_warps)
    check(out, flipped(flipped(x, axis, reverse).cumsum(axis, out.dtype), axis, reverse))


@tegula.jit
def compose(first_scale, first_shift, then_scale, then_shift):
    return first_scale * then_scale, first_shift * then_scale + then_shift


@tegula.jit
def recurrence(
    Scale, Shift, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr
):
    steps = read(Scale, SHAPE), tl.load(strided(Shift, SHAPE, STRIDES))
    write(Out, tl.associative_scan(steps, AXIS, compose, REVERSE)[1])


@cases(36, shape__axis=ALONG_AXES, dtype=[i16, u32, i64], major=MAJORS, reverse=[False, True], num_warps=WARPS)
def test_scan_keeps_the_order(shape, axis, dtype, major, reverse, num_warps):
    scale, shift, out = any_bits(shape, dtype) | 1, stored(any_bits(shape, dtype), major), blank(shape, dtype)
    recurrence[(1,)](scale, shift, out, shape, strides(shift), axis, reverse, num_warps=num_warps)
    scales, states = (np.moveaxis(flipped(x, axis, reverse), axis, 0)[:, None] for x in (scale, shift))
    for i in range(1, shape[axis]):
        states[i] += states[i - 1] * scales[i]
    check(out, shift)
