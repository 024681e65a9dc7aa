"""What differential.py compares: the expressions, their inputs, and the differences that have a reason."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tegula.language.extra.libdevice import FORMS

EDGES = 32
SIZE = EDGES * EDGES

# By the names that `tl` has for them.
INTEGERS = {f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
FLOATS = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float32": np.float32, "float64": np.float64}
FLOAT8S = {"float8e4nv": ml_dtypes.float8_e4m3fn, "float8e5": ml_dtypes.float8_e5m2}
DTYPES = {name: np.dtype(dtype) for name, dtype in {"int1": np.bool_, **INTEGERS, **FLOATS, **FLOAT8S}.items()}
NUMBERS = ["int1", *INTEGERS, *FLOATS]


class Case(NamedTuple):
    """In the expression, x and y meet each other's edge values, z is a third operand, and u has values of all sizes."""

    expression: str
    dtypes: tuple[str, ...]  # of the operands, in the order of `operands`

    @property
    def operands(self) -> list[str]:
        return sorted(set(re.findall(r"\b[uxyz]\b", self.expression)))

    def __str__(self) -> str:
        return f"{self.expression} [{', '.join(dict.fromkeys(self.dtypes))}]"


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind not in "iub"


def edges(dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "b":
        return np.arange(EDGES) % 2 == 1
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        tiny, small = float(info.smallest_subnormal), float(info.smallest_normal)
        sizes = [0, tiny, small - tiny, small, 0.1, 0.5, 1, 1 + float(info.eps), 1.5, 2.5, 3, 100.7, 300]
        values = [sign * float(size) for size in [*sizes, info.max, math.inf] for sign in (1, -1)]
        return np.array([*values, 2, math.nan]).astype(dtype)
    info, bits = np.iinfo(dtype), 8 * dtype.itemsize
    values = [0, 1, 2, 3, 5, 7, 8, 15, 16, 31, 32, 63, 64, 100, -1, -2, -3, -7, -100, info.min, info.min + 1, info.max]
    values += [info.max - 1, info.max // 2, info.max // 2 + 1, 1 << bits // 2, (1 << bits // 2) - 1]
    values += [2049, 2**24 + 1, 2**24 + 2**16 + 1, 2**53 + 2**29 + 1, 0x9E3779B97F4A7C15]  # ties, when made floats
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def spread(dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    """The edges, then what rounds or overflows in a narrower type, then ordinary numbers and any bits."""
    noise = rng.integers(0, 256, SIZE * dtype.itemsize, np.uint8)
    if dtype.kind == "b":
        return noise > 127
    if dtype.itemsize == 1:
        return np.arange(SIZE).astype(np.uint8).view(dtype)
    if not is_float(dtype):
        shifts = rng.integers(0, 8 * dtype.itemsize, SIZE).astype(dtype)
        return np.concatenate([edges(dtype), noise.view(dtype) >> shifts])[:SIZE]
    marks = [1 + 2.0**-bits for bits in (3, 4, 8, 11, 24)] + [464, 61440, 65520]
    marks += [2.0**power for power in (-150, -134, -25, -17, -10, 7, 8, 15, 16, 31, 32, 63, 64)]
    near = [sign * mark * (1 + step) for mark in marks for sign in (1, -1) for step in (0, 2**-40, 2**-23, -(2**-23))]
    ordinary = np.concatenate([rng.uniform(-1, 1, 200), rng.uniform(-12, 12, 200), rng.uniform(-200, 200, 100)])
    return np.concatenate([edges(dtype), np.array([*near, *ordinary]).astype(dtype), noise.view(dtype)])[:SIZE]


def make_inputs() -> dict[str, np.ndarray]:
    """By names such as x_float16."""
    rng = np.random.default_rng(0)
    inputs = {}
    for name, dtype in DTYPES.items():
        first, second = np.repeat(edges(dtype), EDGES), np.tile(edges(dtype), EDGES)
        columns = {"x": first, "y": second, "z": rng.permutation(first), "u": spread(dtype, rng)}
        inputs |= {f"{operand}_{name}": column for operand, column in columns.items()}
    return inputs


def each(expressions: str, dtypes: Any) -> Iterator[Case]:
    for dtype, expression in itertools.product(dtypes, re.split(r"\s*;\s*", expressions)):
        yield Case(expression, (dtype,) * len(Case(expression, ()).operands))


def arithmetic() -> Iterator[Case]:
    propagate = "propagate_nan=tl.PropagateNan.ALL"
    yield from each("x + y; x - y; x * y; x / y; x % y; -u; tl.abs(u); tl.maximum(x, y); tl.minimum(x, y)", NUMBERS)
    yield from each("x == y; x != y; x < y; x <= y; x > y; x >= y; tl.where(x, y, z); x * y + z; z - x * y", NUMBERS)
    yield from each("u + 1; u * 0.1; u / 3; u % 3; u > 0.1; 1 - u; tl.maximum(u, 0); u * 0; u + 0.0", NUMBERS[1:])
    yield from each("x // y; x & y; x | y; x ^ y; x << y; x >> y; ~u", ["int1", *INTEGERS])
    yield from each("u // 7; u // 8; u % 8; u << 3; u >> 3; tl.cdiv(x, y)", INTEGERS)
    yield from each("x and y; x or y; not u", ["int1"])
    yield from each("tl.umulhi(x, y)", ["int32", "uint32", "int64", "uint64"])
    yield from each(f"tl.maximum(x, y, {propagate}); tl.minimum(x, y, {propagate}); tl.fma(x, y, z)", FLOATS)
    yield from each(f"tl.clamp(x, y, z); tl.clamp(x, y, z, {propagate})", FLOATS)
    yield from each("tl.clamp(x, -y, y)", ["float16", "bfloat16", "float32"])
    yield from each("tl.fdiv(x, y)", ["float32", "float64"])
    yield from each("tl.div_rn(x, y); tl.sqrt_rn(u)", ["float32"])
    yield from each("tl.abs(u); tl.where(z.to(tl.float32) > 0, x, y)", FLOAT8S)
    for name in ("exp", "exp2", "log", "log2", "sin", "cos", "erf", "sqrt", "rsqrt", "floor", "ceil", "sigmoid"):
        yield from each(f"tl.{name}(u)", ["float32", "float64"])


def promotions() -> Iterator[Case]:
    for pair in itertools.permutations(NUMBERS, 2):
        is_ordered = NUMBERS.index(pair[0]) < NUMBERS.index(pair[1])
        expressions = ["x + y", "x < y"] if is_ordered else ["tl.maximum(x, y)"]
        if all(dtype in INTEGERS for dtype in pair):
            expressions += ["x >> y"] + ["x // y"] * (pair[0][0] == pair[1][0])
        elif not is_ordered and pair[0] in FLOATS:
            expressions.append("x / y")
        yield from (Case(expression, pair) for expression in expressions)


def casts() -> Iterator[Case]:
    for source, target in itertools.permutations(DTYPES, 2):
        if not {source, target} & set(FLOAT8S) or len({source, target} & {"float16", "bfloat16", "float32"}) == 1:
            yield Case(f"u.to(tl.{target})", (source,))
        if "int1" not in (source, target) and DTYPES[source].itemsize == DTYPES[target].itemsize:
            yield Case(f"u.to(tl.{target}, bitcast=True)", (source,))
    for target in ("float16", "bfloat16", "float8e5"):
        yield Case(f"u.to(tl.{target}, fp_downcast_rounding='rtz')", ("float32",))


def philox() -> Iterator[Case]:
    for seed, offset in itertools.product((42, -1, 0x123456789ABCDEF), ("int32", "int64")):
        words = [f"tl.randint4x({seed}, u)[{word}]" for word in range(4)]
        yield from each("; ".join([*words, f"tl.rand({seed}, u)", f"tl.randn({seed}, u)"]), [offset])
    yield from each("tl.randint(7, u, 7); tl.rand4x(7, u)[3]; tl.randn4x(7, u)[3]", ["uint32"])
    yield from each("tl.philox(7, u, x, y, z)[0]; tl.philox(7, u, x, y, z)[3]", ["uint32", "uint64"])


def libdevice() -> Iterator[Case]:
    for name, forms in FORMS.items():
        for form in forms if name != "fast_tanhf" else ():  # which Triton lacks
            dtypes = tuple(str(dtype).replace("fp", "float") for dtype in form.parameters)
            operands = ["u", "xy", "xyz", "uxyz"][len(dtypes) - 1]
            # The order of a Bessel function counts the steps of a loop.
            arguments = ["x & 15", "y"] if name in ("jn", "yn") else operands
            yield Case(f"libdevice.{name}({', '.join(arguments)})", dtypes)


def make_cases() -> list[Case]:
    return [*arithmetic(), *promotions(), *casts(), *philox(), *libdevice()]


class Outcome(NamedTuple):
    """The operands and both results of a case. Floats are widened to float64."""

    operands: list[np.ndarray]
    ours: np.ndarray
    theirs: np.ndarray
    dtype: np.dtype


class Known(NamedTuple):
    reason: str
    cases: str  # a pattern to search for in a case's text
    where: Callable[[Outcome], Any]


def meets_a_subnormal(o: Outcome) -> Any:
    return np.any([(x != 0) & (np.abs(x) <= 2.0**-126) for x in (*o.operands, o.ours) if is_float(x.dtype)], 0)


def with_neighbours(o: Outcome, undefined: np.ndarray) -> Any:
    """Triton packs two uint8 results without masking them, so an undefined one spoils the other."""
    return undefined.reshape(-1, 2).any(1).repeat(2) if o.dtype == np.uint8 else undefined


def divides_by_zero(o: Outcome) -> Any:
    return with_neighbours(o, o.operands[1] == 0)


def shifts_too_far(o: Outcome) -> Any:
    return (o.operands[1] < 0) | (o.operands[1] >= (1 if o.dtype.kind == "b" else 8 * o.dtype.itemsize))


def is_out_of_range(o: Outcome) -> Any:
    info, whole = np.iinfo(o.dtype), np.trunc(o.operands[0])
    return with_neighbours(o, ~((whole >= info.min) & (whole < float(info.max + 1))))


def has_no_interval(o: Outcome) -> Any:
    return ~(o.operands[1] > 0) | np.isnan(o.operands[0])


def is_one_ulp_away(o: Outcome) -> Any:
    return np.nextafter(o.ours.astype(o.dtype), o.theirs.astype(o.dtype)) == o.theirs


# docs/triton.md explains each of these.
KNOWN = [
    Known("the bits of a NaN", "", lambda o: (o.ours != o.ours) & (o.theirs != o.theirs)),
    Known("undefined: integer division by zero", r"x (//|%) y \[u?int|cdiv", divides_by_zero),
    Known("undefined: a shift by the width or more", r"x (<<|>>) y", shifts_too_far),
    Known("undefined: a float beyond the integer's range", r"to\(tl.u?int(8|\d\d)\) \[b?float", is_out_of_range),
    Known("undefined: clamp(x, -y, y) of NaN, or with y <= 0", r"clamp\(x, -y", has_no_interval),
    Known("negating +0 gives -0", r"^-u \[b?float", lambda o: o.operands[0] == 0),
    Known("fp8's infinity and NaN stay so in bf16", r"bfloat16\) \[float8e5", lambda o: ~np.isfinite(o.operands[0])),
    Known("fast_dividef takes divisors beyond 2**126", "fast_dividef", lambda o: np.abs(o.operands[1]) > 2.0**126),
    Known(
        "libdevice keeps fp32 subnormals",
        r"^(libdevice\..*float32|libdevice.double2float|tl\.(sin|erf|floor|ceil)\(u\) \[float32)",
        meets_a_subnormal,
    ),
    Known("libdevice's root is correctly rounded", r"^libdevice\.(sqrt|hypot|norm[34]d)\(.*float32", is_one_ulp_away),
]

# The most units in the last place by which results may differ. The first pattern that fits counts; where none does,
# the bits must be the same.
ULPS = {
    r"^(tl|libdevice)\.(log2?|sin|cos|erf|tanh)\(u\) \[float32": 4,  # routines of our own
    r"^tl\.randn": 8,  # made of those
    # Triton brings a release of libdevice, and NVRTC another.
    r"^libdevice\.(a?(sin|cos|tan)(h|2|pi)?|r?cbrt|erfc?inv|log1p|normcdfinv|[lt]gamma|[jy][01n]|pow)\(": 8,
}
