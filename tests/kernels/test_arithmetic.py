"""Elementwise arithmetic on integers, masks and floats."""

from fractions import Fraction

import numpy as np
import pytest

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
    edge_pairs,
    edges,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    normal,
    rng,
    rounded,
    u8,
    u32,
    u64,
    whole,
    wide,
    wrap,
)
from .cases import WARPS, cases
from .tiles import read, write, write_rows

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy warns of the overflows that are under test

# One element for each thread or fewer, an odd one out of a packed pair, and many.
SIZE_AND_WARPS = [(1, 4), (32, 1), (128, 8), (512, 16), (512, 4), (512, 1), (2048, 2)]


def check_rows(out, expected, check_row=check):
    assert len(out) == len(expected)
    for row, (name, want) in zip(out, expected.items()):
        check_row(row, want, what=name)


def truncating_divmod(a, b):
    a, b = np.array(a).astype(object), np.array(b).astype(object)
    quotient = abs(a) // abs(b) * np.where((a < 0) != (b < 0), -1, 1)
    return quotient, a - quotient * b


@tegula.jit
def integer_operators(A, B, Count, Out, N: tl.constexpr):
    a, b, count = read(A, (N,)), read(B, (N,)), read(Count, (N,))
    arithmetic = a + b, a - b, a * b, -a, tl.abs(a), tl.minimum(a, b), tl.maximum(a, b)
    write_rows(Out, arithmetic + (a & b, a | b, a ^ b, ~a, a << count, a >> count, (a + b) >> count, a * b < a))


@cases(20, dtype=INTEGERS, n__num_warps=SIZE_AND_WARPS)
def test_integer_operators(dtype, n, num_warps):
    (a, b), count = edge_pairs(n, dtype), whole(n, dtype, 0, np.iinfo(dtype).bits - 1)
    expected = {
        "+": a + b, "-": a - b, "*": a * b, "negate": -a, "abs": abs(a), "min": np.minimum(a, b),
        "max": np.maximum(a, b), "&": a & b, "|": a | b, "^": a ^ b, "~": ~a, "<<": a << count, ">>": a >> count,
        "shift of a wrapped sum": (a + b) >> count, "comparison of a wrapped product": a * b < a,
    }  # fmt: skip
    out = blank((len(expected), n), dtype)
    integer_operators[(1,)](a, b, count, out, n, num_warps=num_warps)
    check_rows(out, expected)


@tegula.jit
def divide(A, B, Out, N: tl.constexpr):
    a, b = read(A, (N,)), read(B, (N,))
    write_rows(Out, (a // b, a % b))


@cases(dtype=INTEGERS, num_warps=WARPS)
def test_integer_division_truncates(dtype, num_warps):
    a, b = edge_pairs(512, dtype)
    b[::3] >>= 8 * b.itemsize - 5
    b[(b == 0) | (a == np.iinfo(dtype).min) & (b == -1)] = 7
    out = blank((2, 512), dtype)
    divide[(1,)](a, b, out, 512, num_warps=num_warps)
    check(out, wrap(truncating_divmod(a, b), dtype))


@cases(dtype=[i8, i32, i64, u32])
def test_undefined_division_leaves_other_elements_right(dtype):
    a, b = wrap([7, 0, np.iinfo(dtype).min, 23], dtype), wrap([0, 0, -1, 5], dtype)
    out = blank((2, 4), dtype)
    divide[(1,)](a, b, out, 4)
    check(out[:, 3], [4, 3])


@tegula.jit
def with_constants(A, Out, CONSTANTS: tl.constexpr, N: tl.constexpr):
    a = read(A, (N,))
    for i in tl.static_range(len(CONSTANTS)):
        write_rows(Out + i * 4 * N, (a // CONSTANTS[i], a % CONSTANTS[i], a * CONSTANTS[i], CONSTANTS[i] - a))


@cases(dtype=INTEGERS)
def test_integer_constants(dtype):
    constants = (1, 2, 3, 7, 64, 100, 127) + ((-2, -3, -128) if np.iinfo(dtype).min else (128, 255))
    a = np.concatenate([edges(dtype), any_bits(128, dtype)])[:128]
    out = blank((len(constants), 4, 128), dtype)
    with_constants[(1,)](a, out, constants, 128)
    for got, c in zip(out, constants):
        exact = a.astype(object)
        check(got, wrap([*truncating_divmod(a, c), exact * c, c - exact], dtype), what=str(c))


@tegula.jit
def high_product(A, B, Out, N: tl.constexpr):
    write(Out, tl.umulhi(read(A, (N,)), read(B, (N,))))


@cases(dtype=[i32, u32, i64, u64])
def test_high_half_of_a_product(dtype):
    (a, b), out, bits = edge_pairs(256, dtype), blank(256, dtype), np.iinfo(dtype).bits
    high_product[(1,)](a, b, out, 256)
    check(out, wrap((a.astype(object) % 2**bits) * (b.astype(object) % 2**bits) >> bits, dtype))


@tegula.jit
def compare(A, B, Out, Chosen, N: tl.constexpr):
    a, b = read(A, (N,)), read(B, (N,))
    write_rows(Out, (a == b, a != b, a < b, a <= b, a > b, a >= b, ~(a < b)))
    write(Chosen, tl.where(a > b, a, b))


@cases(18, dtype=INTEGERS + FLOATS, n__num_warps=SIZE_AND_WARPS[2:])
def test_comparisons(dtype, n, num_warps):
    a, b = edge_pairs(n, dtype)
    out, chosen = blank((7, n), np.bool_), blank(n, dtype)
    compare[(1,)](a, b, out, chosen, n, num_warps=num_warps)
    check(out.view(u8), [a == b, a != b, a < b, a <= b, a > b, a >= b, ~(a < b)])
    check_with_signs(chosen, np.where(a > b, a, b))


@tegula.jit
def logic(A, B, C, Out, N: tl.constexpr):
    a, b, c = read(A, (N,)), read(B, (N,)), read(C, (N,))
    write_rows(Out, (a & b, a | b, a ^ b, ~a, a == b, a != b, a < b, a + b, tl.where(c, a, b), (a and b) or not c))


@cases(n__num_warps=SIZE_AND_WARPS[::2])
def test_masks_as_values(n, num_warps):
    a, b, c = whole((3, n), np.bool_, 0, 1)
    out = blank((10, n), i32)
    logic[(1,)](a, b, c, out, n, num_warps=num_warps)
    check(out, [a & b, a | b, a ^ b, ~a, a == b, a != b, a < b, a ^ b, np.where(c, a, b), a & b | ~c])


@tegula.jit
def float_operators(A, B, Out, N: tl.constexpr):
    a, b = read(A, (N,)), read(B, (N,))
    extremes = tl.minimum(a, b), tl.maximum(a, b)
    strict = tl.minimum(a, b, tl.PropagateNan.ALL), tl.maximum(a, b, tl.PropagateNan.ALL)
    write_rows(Out, (a + b, a - b, a * b, -a, tl.abs(a), a + 0.0, a * 0.0) + extremes + strict)


@cases(16, dtype=FLOATS, n__num_warps=SIZE_AND_WARPS)
def test_float_operators(dtype, n, num_warps):
    a, b = edge_pairs(n, dtype)
    a_is_less = (a < b) | (a == b) & np.signbit(a)
    least = np.where(a_is_less | np.isnan(b), a, b)
    greatest = np.where(a_is_less | np.isnan(a), b, a)
    either_nan, zero = np.isnan(a) | np.isnan(b), dtype(0)
    expected = {
        "+": a + b, "-": a - b, "*": a * b, "negate": -a, "abs": abs(a), "+ 0": a + zero, "* 0": a * zero,
        "min": least, "max": greatest, "min with NaN": np.where(either_nan, np.nan, wide(least)),
        "max with NaN": np.where(either_nan, np.nan, wide(greatest)),
    }  # fmt: skip
    out = blank((len(expected), n), dtype)
    float_operators[(1,)](a, b, out, n, num_warps=num_warps)
    check_rows(out, expected, check_with_signs)


@tegula.jit
def multiply_add(A, B, C, Out, EXPLICIT: tl.constexpr, N: tl.constexpr):
    a, b, c = read(A, (N,)), read(B, (N,)), read(C, (N,))
    write(Out, tl.fma(a, b, c) if EXPLICIT else a * b + c)


@cases(12, dtype=FLOATS, form=["explicit", "fused", "unfused"])
def test_multiply_add_rounds_once_or_twice(dtype, form):
    a, b, c = normal((3, 256), dtype)
    c[:64] = -(a * b)[:64]  # leaves only the product's rounding error
    # Many of these products are ties, which an addend far below the last place must break.
    a[64:128], b[64:128], c[64:128] = 1.5, abs(b[64:128]) + dtype(64), rng.choice(edges(dtype)[2:4], 64)
    out = blank(256, dtype)
    multiply_add[(1,)](a, b, c, out, form == "explicit", 256, enable_fp_fusion=form == "fused")
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(wide(a), wide(b), wide(c))]
    check(out, a * b + c if form == "unfused" else rounded(exact, dtype))


@tegula.jit
def exact_functions(A, B, Out, N: tl.constexpr):
    a, b = read(A, (N,)), read(B, (N,))
    if a.dtype == tl.float32:
        write_rows(Out, (tl.div_rn(a, b), tl.sqrt_rn(a), tl.floor(a * 4), tl.ceil(a * 4)))
    else:
        write_rows(Out, (a / b, tl.sqrt(a), tl.floor(a * 4), tl.ceil(a * 4)))


@cases(dtype=[f32, f64])
def test_correctly_rounded_functions(dtype):
    (a, b), out = edge_pairs(512, dtype), blank((4, 512), dtype)
    exact_functions[(1,)](a, b, out, 512)
    expected = {"/": a / b, "sqrt": np.sqrt(a), "floor": np.floor(a * 4), "ceil": np.ceil(a * 4)}
    check_rows(out, expected, check_with_signs)


@tegula.jit
def approximations(A, B, Out, N: tl.constexpr):
    a, b = read(A, (N,)), read(B, (N,))
    write_rows(Out, (a / b, tl.sqrt(a), tl.rsqrt(a), tl.exp2(b)))


def test_approximate_functions():
    a, b = np.exp(normal(512, f32) * 10), normal(512, f32) * 30
    a[:6], b[:6] = [0, np.inf, -1, np.nan, 1, 4], [1, 200, -200, np.nan, -np.inf, np.inf]
    out = blank((4, 512), f32)
    approximations[(1,)](a, b, out, 512)
    a, b = wide(a), wide(b)
    np.testing.assert_allclose(out, np.array([a / b, a**0.5, a**-0.5, 2**b]).astype(f32), rtol=3 * 2.0**-23)


@tegula.jit
def combine(A, B, C, Out, A_SHAPE: tl.constexpr, B_SHAPE: tl.constexpr, C_SHAPE: tl.constexpr):
    a, b = read(A, A_SHAPE), read(B, B_SHAPE)
    write(Out, tl.where(read(C, C_SHAPE) > 0, a * b, a - b))


BROADCASTS = [
    ((1,), (64,), (1,)),
    ((32, 1), (1, 32), (32, 32)),
    ((128, 1), (2,), (128, 1)),
    ((2, 1), (4096,), (1, 1)),
    ((4, 1, 16), (8, 1), (4, 8, 1)),
    ((2, 1, 8, 1), (4, 1, 4), (8, 4)),
    ((2, 2, 1, 2, 1), (1, 4, 1, 16), (2, 1, 1, 1, 1)),
]


@cases(16, shapes=BROADCASTS, dtype=[i8, i16, bf16, f16, f32, f64], num_warps=WARPS)
def test_operands_broadcast(shapes, dtype, num_warps):
    a, b, c = (whole(shape, dtype, -9, 9) for shape in shapes)
    out = blank(np.broadcast_shapes(*shapes), dtype)
    combine[(1,)](a, b, c, out, *shapes, num_warps=num_warps)
    check(out, np.where(c > 0, a * b, a - b))


@tegula.jit
def scalar_arguments(Integers, Floats, flag, small, large, ratio, byte: tl.int8, precise: tl.float64):
    write_rows(Integers, (flag, small * 3, large + small, byte >> 1, tl.where(flag, small, large)))
    write_rows(Floats, (ratio * 2, precise * 2, small + ratio))


@cases(flag__small__large=[(True, 1, 2**40), (False, -48, -(2**31) - 1), (True, 2**29 + 1, 2**31)])
def test_scalar_arguments(flag, small, large):
    integers, floats = blank(5, i64), blank(3, f64)
    scalar_arguments[(1,)](integers, floats, flag, small, large, 0.1, -77, 0.1)
    check(integers, [flag, small * 3, large + small, -39, small if flag else large])
    check(floats, [f32(0.1) * 2, 0.2, f32(small) + f32(0.1)])


@tegula.jit
def index_arithmetic(Out, n, START: tl.constexpr, N: tl.constexpr):
    i = tl.arange(START, START + N) + tl.program_id(0) * N - n
    write_rows(Out + tl.program_id(0) * 8 * N, (i // 4, i % 4, i >> 2, i & 6, i // n, i % n, i < 16, i * 2**28 // 8))


@cases(6, start__size=[(0, 1), (0, 64), (3, 256), (16, 1024)], n=[1, 16, 37], num_warps=WARPS)
def test_indices_that_go_negative_or_wrap(start, size, n, num_warps):
    out = blank((2, 8, size), i32)
    index_arithmetic[(2,)](out, n, start, size, num_warps=num_warps)
    i = np.arange(start - n, start - n + 2 * size, dtype=i32).reshape(2, size)
    want = [*truncating_divmod(i, 4), i >> 2, i & 6, *truncating_divmod(i, n), i < 16, i * 2**28 // 8]
    check(out, np.stack(want, 1).astype(i32))


@tegula.jit
def grid_position(Out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    width, height, depth = tl.num_programs(0), tl.num_programs(1), tl.num_programs(2)
    write_rows(Out + ((x * height + y) * depth + z) * 6, (x, y, z, width, height, depth))


@cases(grid=[(1, 1, 1), (5, 1, 1), (1, 1, 3), (3, 4, 2)])
def test_each_program_knows_its_place(grid):
    out = blank((*grid, 6), i32)
    grid_position[grid](out)
    check(out, np.array([position + grid for position in np.ndindex(grid)]).reshape(out.shape))


@tegula.jit
def underflows(X, Out):
    tl.store(Out, tl.full((), 2.0**-100, tl.float32) * 2.0**-40)
    tl.store(Out + 1, tl.load(X) + tl.load(X))


def test_subnormals_survive_a_host_that_flushes_them():
    torch = pytest.importorskip("torch")
    x, out = f32([2.0**-140]), blank(2, f32)
    torch.set_flush_denormal(True)
    try:
        underflows[(1,)](x, out)
    finally:
        torch.set_flush_denormal(False)
    check(out, [2.0**-140, 2.0**-139])
