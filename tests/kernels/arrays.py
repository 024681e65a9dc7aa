"""Test data, exact references and comparisons."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64
f16, bf16, f32, f64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
f8e4, f8e5 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

INTEGERS = [i8, i16, i32, i64, u8, u16, u32, u64]
FLOATS = [f16, bf16, f32, f64]
FLOAT8S = [f8e4, f8e5]
EACH_WIDTH = [i8, f16, f32, i64]

rng = np.random.default_rng()


def reseed(seed):
    rng.bit_generator.state = np.random.PCG64(seed).state


def is_float(dtype):
    return np.dtype(dtype).kind not in "iub"


def unsigned_like(dtype):
    return np.dtype(f"u{np.dtype(dtype).itemsize}")


def whole(shape, dtype, low=-3, high=3):
    """Whole numbers from `low` to `high`. While they stay small, their sums and products are exact in any order."""
    low = max(low, 0) if np.dtype(dtype).kind in "ub" else low
    return rng.integers(low, high, shape, endpoint=True).astype(dtype)


def normal(shape, dtype):
    return rng.standard_normal(shape).astype(dtype)


def any_bits(shape, dtype):
    bits = unsigned_like(dtype)
    return rng.integers(0, np.iinfo(bits).max, shape, bits, endpoint=True).view(dtype)


def varied(shape, dtype):
    """Numbers that rarely repeat, so that a misplaced one shows."""
    return normal(shape, dtype) if is_float(dtype) else any_bits(shape, dtype)


def edges(dtype):
    """The values at which arithmetic tends to go wrong."""
    if not is_float(dtype):
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, -1, -2, info.min, info.min + 1, info.max, info.max - 1, info.max // 2, info.max // 2 + 1]
        return wrap(values, dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 1 + float(info.eps), info.max, math.inf]
    return np.array([sign * float(size) for size in sizes for sign in (1, -1)] + [math.nan]).astype(dtype)


def edge_pairs(count, dtype):
    """Two arrays in which each edge value meets each other, as far as there is room, among other values."""
    first, second = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    order = rng.permutation(max(count, first.size))[:count]
    return [np.concatenate([side, varied(count, dtype)])[order] for side in (first, second)]


def blank(shape, dtype):
    """An output, full of a value that no test expects."""
    out = np.empty(shape, dtype)
    out.reshape(-1).view(u8).fill(0x75)
    return out


def in_order(x, order):
    """A copy whose axes lie in memory in this order, from the outermost."""
    return np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))


def stored(x, major):
    """A copy in which the last axis ("row") or the first ("column") is contiguous."""
    return in_order(x, list(range(x.ndim))[:: 1 if major == "row" else -1])


def strides(x):
    return tuple(stride // x.itemsize for stride in x.strides)


def wide(x):
    return x.astype(f64 if is_float(x.dtype) else i64)


def wrap(integers, dtype):
    """Python's integers, modulo the range of `dtype`."""
    return np.array(np.array(integers, object) % 2**64, u64).astype(dtype)


def rounded(numbers, dtype, toward_zero=False):
    """Integers, floats or fractions, rounded once. To nearest, the 8-bit floats saturate even an infinity."""
    info = ml_dtypes.finfo(dtype)
    largest = float(info.max)

    def round_one(number):
        if number == 0 or number != number:
            return float(number)
        sign, overflow = (-1.0 if number < 0 else 1.0), (largest if info.bits == 8 else math.inf)
        if abs(number) == math.inf:
            return sign * (math.inf if toward_zero else overflow)
        size = abs(Fraction(number))
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        size = (math.floor if toward_zero else round)(size / step) * step
        return sign * (float(size) if size <= largest else largest if toward_zero else overflow)

    return np.array([round_one(number) for number in numbers]).astype(dtype)


def check(got, want, tolerance=0.0, what=""):
    """Equal as numbers, or within `tolerance` both relatively and absolutely. NaN equals NaN."""
    want = np.asarray(want)
    assert got.shape == want.shape, what
    with np.errstate(invalid="ignore"):
        got, want = (x.astype(f64) if is_float(x.dtype) else x for x in (got, want))
    if tolerance:
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(got, want, err_msg=what)


def check_with_signs(got, want, what=""):
    """As `check`, but -0 differs from +0."""
    check(got, want, what=what)
    zeros = want == 0
    np.testing.assert_array_equal(np.signbit(wide(got[zeros])), np.signbit(wide(want[zeros])), f"sign of zero: {what}")


def check_bits(got, want):
    check(got.view(unsigned_like(got.dtype)), want.view(unsigned_like(want.dtype)))
