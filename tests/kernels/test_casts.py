"""Conversions between dtypes, at the values where rounding, saturation and signs matter."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import (
    FLOAT8S,
    FLOATS,
    INTEGERS,
    any_bits,
    bf16,
    blank,
    check,
    check_bits,
    check_with_signs,
    edges,
    f8e4,
    f8e5,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    rng,
    rounded,
    u8,
    u16,
    u32,
    u64,
    unsigned_like,
    wide,
    wrap,
)
from .cases import cases
from .tiles import read, write

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy warns of the overflows that are under test


@tegula.jit
def convert(X, Out, ROUNDING: tl.constexpr, BITCAST: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, tl.load(X + i).to(Out.dtype.element_ty, fp_downcast_rounding=ROUNDING, bitcast=BITCAST))


def converted(x, dtype, rounding=None, bitcast=False, per_thread=4):
    block = 32 * per_thread
    padded = np.resize(x, tegula.cdiv(x.size, block) * block)
    out = blank(padded.size, dtype)
    convert[(padded.size // block,)](padded, out, rounding, bitcast, block, num_warps=1)
    return out[: x.size]


def around_ties(source, target):
    """Values of `source` on, just below and just above the midpoints between neighbours in `target`."""
    bits = unsigned_like(target)
    largest = int(np.array(ml_dtypes.finfo(target).max, target).view(bits))
    codes = np.concatenate([np.arange(4), [largest - 1], rng.integers(0, largest, 30)]).astype(bits)
    below, above = wide(codes.view(target)), wide((codes + 1).view(target))
    ties = np.append(below / 2 + above / 2, 1.5 * above[4] - below[4] / 2).astype(source)  # the last overflows
    near = np.concatenate([np.nextafter(ties, source(0)), ties, np.nextafter(ties, source(np.inf))])
    return np.concatenate([near, -near])


def narrower(a, b):
    return ml_dtypes.finfo(a).nmant < ml_dtypes.finfo(b).nmant


FLOAT_PAIRS = list(itertools.permutations(FLOATS, 2))
FLOAT_PAIRS += [pair for small in FLOAT8S for other in (f16, bf16, f32) for pair in [(small, other), (other, small)]]


@cases(36, source__target=FLOAT_PAIRS, per_thread=[1, 8])
def test_float_to_float(source, target, per_thread):
    x = np.arange(256, dtype=u8).view(source) if source in FLOAT8S else any_bits(64, source)
    x = np.concatenate([x, edges(source), around_ties(source, target) if narrower(target, source) else x[:0]])
    check_with_signs(converted(x, target, per_thread=per_thread), rounded(wide(x), target))


@cases(source__target=[(f32, f16), (f32, bf16), (f64, f32), (f32, f8e5), (f16, f8e5)])
def test_float_to_float_toward_zero(source, target):
    x = np.concatenate([edges(source), around_ties(source, target)])
    x = x[np.isfinite(x)]
    check_with_signs(converted(x, target, "rtz"), rounded(wide(x), target, toward_zero=True))


@tegula.jit
def through(X, Narrow, Out, N: tl.constexpr):
    # The wide result shows whether the register that held the narrow one was extended properly.
    narrow = read(X, (N,)).to(Narrow.dtype.element_ty)
    write(Narrow, narrow)
    write(Out, narrow.to(Out.dtype.element_ty))


@cases(64, source=INTEGERS, target=INTEGERS)
def test_integer_to_integer(source, target):
    x = np.concatenate([edges(source), any_bits(128, source)])[:128]
    narrow, out = blank(128, target), blank(128, i64)
    through[(1,)](x, narrow, out, 128, num_warps=1)
    check(narrow, x.astype(target))
    check(out, x.astype(target).astype(i64))


@cases(32, source=INTEGERS, target=FLOATS)
def test_integer_to_float_rounds_once(source, target):
    precision = ml_dtypes.finfo(target).nmant + 1
    ties = [2**top + odd * 2 ** (top - precision) for top in range(precision, 64, 3) for odd in (1, 3)]
    near = [sign * (tie + nudge) for tie in ties for nudge in (-1, 0, 1) for sign in (1, -1)]
    x = np.concatenate([edges(source), any_bits(32, source), wrap(near, source)])
    check_with_signs(converted(x, target), rounded(x.tolist(), target))


@cases(32, source=FLOATS, target=INTEGERS)
def test_float_to_integer_truncates(source, target):
    info = np.iinfo(target)
    sizes = np.concatenate([2 ** rng.uniform(-2, info.bits, 100), [0, 0.5, 0.99, 1.5, 2.5, info.max, info.min]])
    x = np.concatenate([sizes, -sizes]).astype(source)
    x = x[[math.isfinite(value) and info.min <= int(value) <= info.max for value in wide(x)]]
    check(converted(x, target), wrap([int(value) for value in wide(x)], target))


@cases(16, source=FLOATS, target=INTEGERS)
def test_float_to_integer_saturates(source, target):
    info = np.iinfo({i8: i16, u8: u16}.get(target, target))
    x = np.array([sign * size for size in (300, 6e4, 2**31, 2**32, 2**63, 2.0**64, np.inf) for sign in (1.0, -1.0)])
    x = x.astype(source)
    want = [int(min(max(value, info.min), info.max)) for value in wide(x).tolist()]
    check(converted(x, target), wrap(want, target))


@cases(source__target=[(f16, i32), (bf16, u32), (f32, i32), (f32, i8), (f32, i64), (f64, i32), (f64, u64)])
def test_nan_becomes_the_integer_zero(source, target):
    check(converted(np.array([np.nan, 3, -np.nan]).astype(source), target), [0, 3, 0])


@cases(dtype=INTEGERS + FLOATS)
def test_to_and_from_masks(dtype):
    x = np.resize(edges(dtype), 32)
    mask, out = blank(32, np.bool_), blank(32, dtype)
    to_mask_and_back[(1,)](x, mask, out, 32)
    check(mask.view(u8), x != 0)
    check(out, x != 0)


@tegula.jit
def to_mask_and_back(X, Mask, Out, N: tl.constexpr):
    mask = read(X, (N,)).to(tl.int1)
    write(Mask, mask)
    write(Out, mask.to(Out.dtype.element_ty))


SAME_WIDTH = [
    (i8, f8e4),
    (f8e5, u8),
    (f16, i16),
    (u16, bf16),
    (bf16, f16),
    (f32, i32),
    (u32, f32),
    (f64, u64),
    (i64, f64),
]


@cases(source__target=SAME_WIDTH, per_thread=[1, 2, 16])
def test_bitcast_keeps_every_bit(source, target, per_thread):
    x = any_bits(1024, source)
    check_bits(converted(x, target, bitcast=True, per_thread=per_thread), x)


@tegula.jit
def convert_constant(Out, VALUE: tl.constexpr, SOURCE: tl.constexpr):
    tl.store(Out, tl.full((), VALUE, SOURCE).to(Out.dtype.element_ty))


@cases(
    value__source__target__want=[
        (2049.0, "fp32", f16, 2048),
        (1e5, "fp32", f16, np.inf),
        (1e5, "fp32", f8e4, 448),
        (-2.75, "fp32", i32, -2),
        (-1, "int8", u32, 2**32 - 1),
        (255, "uint8", f32, 255),
        (2**24 + 2**16 + 1, "int32", bf16, 2**24 + 2**17),
    ]
)
def test_constants_convert_like_loaded_values(value, source, target, want):
    out = blank(1, target)
    convert_constant[(1,)](out, value, tl.dtype(source))
    check(out, [want])
