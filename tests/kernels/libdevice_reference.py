"""What each function of libdevice means, in Python's own arithmetic."""

import ctypes
import math
import operator
import re
import statistics
from fractions import Fraction

import numpy as np

from .arrays import any_bits, f32, f64, i32, is_float, rng, rounded, wrap

LIBM = ctypes.CDLL("libm.so.6")
quantile = statistics.NormalDist().inv_cdf


def from_libm(name):
    function = getattr(LIBM, name)
    function.restype = ctypes.c_double
    return lambda *arguments: function(*(ctypes.c_double(x) if isinstance(x, float) else x for x in arguments))


def bessel_i(order):
    return lambda x: sum((x / 2) ** (2 * k + order) / math.factorial(k) / math.factorial(k + order) for k in range(20))


SMOOTH = {
    **{name: getattr(math, name) for name in dir(math) if re.fullmatch("a?(sin|cos|tan)[h2]?|log.*|erfc?", name)},
    **{name: getattr(math, name) for name in ("exp", "expm1", "lgamma", "sqrt", "pow", "hypot")},
    **{name: from_libm(name) for name in ("cbrt", "exp2", "tgamma", "j0", "j1", "jn", "y0", "y1", "yn")},
    **dict.fromkeys(("norm3d", "norm4d"), math.hypot),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *x: 1 / math.hypot(*x)),
    **dict.fromkeys(("rsqrt", "rsqrt_rn"), lambda x: x**-0.5),
    "sinpi": lambda x: math.sin(math.pi * x),
    "cospi": lambda x: math.cos(math.pi * x),
    "cyl_bessel_i0": bessel_i(0),
    "cyl_bessel_i1": bessel_i(1),
    "erfinv": lambda x: quantile((1 + x) / 2) / 2**0.5,
    "erfcinv": lambda x: -quantile(x / 2) / 2**0.5,
    "erfcx": lambda x: math.exp(x * x) * math.erfc(x),
    "exp10": lambda x: 10**x,
    "normcdf": statistics.NormalDist().cdf,
    "normcdfinv": quantile,
    "rcbrt": lambda x: x ** (-1 / 3),
    "rcp64h": lambda x: 1 / x,
    "divide": operator.truediv,
}

EXACT = {
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc", "copysign", "fmod", "remainder")},
    **{name: from_libm(name) for name in ("round", "rint", "nearbyint", "logb", "fdim", "ldexp", "scalbn")},
    **dict.fromkeys(("finitef", "isfinited"), math.isfinite),
    "isnan": math.isnan,
    "isinf": math.isinf,
    "abs": abs,
    "signbit": lambda x: x < 0,
    "saturatef": lambda x: min(max(x, 0), 1),
    "ilogb": from_libm("logb"),
    "llrint": round,
    "llround": from_libm("round"),
    "hadd": lambda x, y: (x + y) >> 1,
    "rhadd": lambda x, y: (x + y + 1) >> 1,
    "sad": lambda x, y, z: abs(x - y) + z,
    "mul24": operator.mul,
    "byte_perm": lambda x, y, s: sum(
        ((x % 2**32 | y << 32) >> 8 * (s >> 4 * byte & 7) & 255) << 8 * byte for byte in range(4)
    ),
}

# Of the operands' width, and the operands.
OF_BITS = {
    "popc": lambda width, x: (x % 2**width).bit_count(),
    "clz": lambda width, x: width - (x % 2**width).bit_length(),
    "ffs": lambda width, x: (x & -x).bit_length(),
    "brev": lambda width, x: int(f"{x % 2**width:0{width}b}"[::-1], 2),
    "mulhi": lambda width, x, y: x * y >> width,
}

# Of fractions. A root is good to far more bits than a double has.
ROUNDED = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "rcp": lambda x: 1 / x,
    "fma": lambda x, y, z: x * y + z,
    "sqrt": lambda x: Fraction(math.isqrt(int(x * 4**200)), 2**200),
}
TO_INTEGER = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}


def numpy_type(dtype):
    return np.dtype({"int1": "bool"}.get(str(dtype), str(dtype).replace("fp", "float")))


def smooth(name):
    return SMOOTH.get(name[5:-1] if name.startswith("fast_") else name)


def arguments_for(name, form, count):
    def argument(dtype):
        if is_float(dtype) and smooth(name):
            return (rng.uniform(0.1, 0.9, count) + (name == "acosh")).astype(dtype)
        if is_float(dtype):
            is_positive = name.startswith("sqrt") or re.search("2u(int|ll)", name)
            numbers = rng.uniform(0 if is_positive else -1, 1, count) * 2.0 ** rng.integers(0, 12, count)
            return np.where(rng.random(count) < 0.2, np.floor(numbers) + 0.5, numbers).astype(dtype)
        if name in ("pow", "jn", "yn", "ldexp", "scalbn", "mul24"):
            return rng.integers(0, 2**20 if name == "mul24" else 4, count).astype(dtype)
        return any_bits(count, dtype) >> rng.integers(0, 8, count).astype(dtype)

    return tuple(argument(numpy_type(parameter)) for parameter in form.parameters)


def tolerance(name, dtype):
    if not smooth(name):
        return 0
    if name in ("jn", "yn") and dtype == f64:
        return 1e-12  # a recurrence, which is not accurate to the last places
    return 2**-16 if name.startswith("fast_") or name == "rcp64h" else 16 * np.finfo(dtype).eps


def round_to(number, dtype, mode):
    if not is_float(dtype):
        return TO_INTEGER[mode](number)
    (nearest,) = rounded([number], dtype, toward_zero=mode == "rz")
    if (mode == "rd" and Fraction(float(nearest)) > number) or (mode == "ru" and Fraction(float(nearest)) < number):
        return np.nextafter(nearest, dtype.type(math.inf if mode == "ru" else -math.inf))
    return nearest


def reference(name, operands, dtype):
    first = operands[0]
    if "_as_" in name:
        return first.view(dtype)
    if name in ("double2loint", "double2hiint"):
        return first.view(i32)[int("hi" in name) :: 2]
    if name == "hiloint2double":
        return np.stack(operands[::-1], 1).view(f64).ravel()
    if name == "nextafter":
        return np.nextafter(*operands)

    def one(*x):
        if smooth(name) or name in EXACT:
            return (smooth(name) or EXACT[name])(*x)
        if name in OF_BITS:
            return OF_BITS[name](8 * first.itemsize, *x)
        stem, _, mode = name.partition("_")
        return round_to((ROUNDED[stem] if "2" not in stem else Fraction)(*map(Fraction, x)), dtype, mode or "rn")

    values = [one(*x) for x in zip(*(operand.tolist() for operand in operands))]
    return np.array(values, f64).astype(dtype) if dtype in (f32, f64) else wrap([int(x) for x in values], dtype)
