"""The fp32 functions that are written in the language stay within 2 ulp."""

import math

import numpy as np
import pytest

import tegula
import tegula.language as tl
from tegula.language.extra import libdevice

FUNCTIONS = {
    "log": (tl.log, np.log),
    "log2": (tl.log2, np.log2),
    "sin": (tl.sin, np.sin),
    "cos": (tl.cos, np.cos),
    "erf": (tl.erf, np.vectorize(math.erf)),
    "tanh": (libdevice.tanh, np.tanh),
}
BLOCK = 512


@tegula.jit
def apply(x, out, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, FUNCTION(tl.load(x + at)))


def arguments(count):
    """Any bits, moderate values, and the neighbours of the places where the methods change or cancel."""
    rng = np.random.default_rng(0)
    hard_angles = [float.fromhex(text) for text in ("0x1.f37c8ap95", "0x1.f9cbe2p7", "0x1.47d0fep34")]
    seams = [0, 2.0**-126, 2 / 3, 1, 4 / 3, 4, 2.0**15, 2.0**25, 2.0**89, math.inf, *hard_angles]
    centres = np.concatenate([seams, rng.integers(1, 2**16, count // 64) * (math.pi / 4)]).astype(np.float32)
    near = (centres.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).ravel().view(np.float32)
    any_bits = rng.integers(0, 2**32, count // 4, np.uint32).view(np.float32)
    return np.concatenate([near, -near, any_bits, rng.uniform(-4.5, 4.5, count).astype(np.float32)])[:count]


def ulp_errors(got, want):
    exponent = np.maximum(np.frexp(want)[1], -125)
    return np.abs(got - want) / np.ldexp(1.0, exponent - 24)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_2_ulp(device, name):
    function, reference = FUNCTIONS[name]
    x = arguments(4096 if device.startswith("sim") else 2**18)
    out = np.empty_like(x)
    apply[(x.size // BLOCK,)](x, out, function, BLOCK)
    with np.errstate(all="ignore"):
        want = reference(x.astype(np.float64))
    ordinary = np.isfinite(want) & (want != 0)
    np.testing.assert_array_equal(out[~ordinary], want[~ordinary])
    np.testing.assert_array_equal(np.signbit(out[want == 0]), np.signbit(want[want == 0]))
    errors = ulp_errors(out[ordinary], want[ordinary])
    assert errors.max() <= 2, f"at {x[ordinary][errors.argmax()]!r}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_narrow_floats_are_computed_in_fp32(device, name):
    x = np.linspace(0.01, 6, BLOCK).astype(np.float16)
    out, wide = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    apply[(1,)](x, out, FUNCTIONS[name][0], BLOCK)
    apply[(1,)](x.astype(np.float32), wide, FUNCTIONS[name][0], BLOCK)
    np.testing.assert_array_equal(out, wide.astype(np.float16))
