"""The functions of libdevice for which the host has a stand-in."""

import math

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

from .arrays import blank, check, f32, f64, i32, i64, rng, whole, wide
from .cases import cases
from .tiles import read, write

# On `sim` these would test NVRTC's code, at the price of a compilation each.
pytestmark = pytest.mark.devices("cpu", "cuda")


@tegula.jit
def call(X, Y, Out, FUNCTION: tl.constexpr, N: tl.constexpr):
    if Y is None:
        write(Out, FUNCTION(read(X, (N,))))
    else:
        write(Out, FUNCTION(read(X, (N,)), read(Y, (N,))))


def called(name, dtype, x, y=None):
    out = blank(x.size, dtype)
    call[(1,)](x, y, out, getattr(libdevice, name), x.size)
    return out


UNARY = {name: getattr(math, name) for name in ("tan", "asin", "atanh", "sinh", "expm1", "log1p", "erfc", "lgamma")}
UNARY |= {
    "exp10": lambda x: 10**x,
    "rcbrt": lambda x: x ** (-1 / 3),
    "normcdf": lambda x: (1 + math.erf(x / 2**0.5)) / 2,
}
BINARY = {name: getattr(math, name) for name in ("pow", "atan2", "hypot", "fmod", "remainder")}


@cases(name=[*UNARY, *BINARY], dtype=[f32, f64])
def test_smooth_functions(name, dtype):
    operands = rng.uniform(0.05, 0.95, (1 if name in UNARY else 2, 64)).astype(dtype)
    want = np.vectorize((UNARY | BINARY)[name])(*wide(operands))
    check(called(name, dtype, *operands), want, 6 * np.finfo(dtype).eps)


@cases(dtype=[f32, f64])
def test_exact_functions(dtype):
    x = np.array([0.5, -1.5, 2.5, 1e10, -0.0, np.inf, -np.inf, np.nan], dtype)
    check(called("isnan", np.bool_, x), np.isnan(x))
    check(called("isinf", np.bool_, x), np.isinf(x))
    check(called("signbit", i32, x[:4]) != 0, [0, 1, 0, 0])
    check(called("llrint", i64, x[:4]), [0, -2, 2, 10**10])
    check(called("llround", i64, x[:4]), [1, -2, 3, 10**10])
    check(called("ilogb", i32, x), [-1, 0, 1, 33, -(2**31), 2**31 - 1, 2**31 - 1, -(2**31)])
    check(called("nextafter", dtype, x[:4], -x[:4]), np.nextafter(x[:4], -x[:4]))
    check(called("ldexp", dtype, x, np.arange(-4, 4, dtype=i32)), np.ldexp(x, np.arange(-4, 4, dtype=i32)))


def test_bit_counts():
    x = whole(64, i32, -300, 300) << whole(64, i32, 0, 20)
    x[0] = 0
    words = [value % 2**32 for value in x.tolist()]
    check(called("popc", i32, x), [word.bit_count() for word in words])
    check(called("clz", i32, x), [32 - word.bit_length() for word in words])
    check(called("ffs", i32, x), [(word & -word).bit_length() for word in words])
