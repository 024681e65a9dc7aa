"""Kernels whose fastest code rests on a launch guard, on both sides of that guard."""

import numpy as np
import pytest

import tegula
import tegula.language as tl


@tegula.jit
def below_the_top(X, Out, scale, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    scores = tl.load(X + at) * scale
    tl.store(Out + at, scores - tl.max(scores, 1)[:, None])


@pytest.mark.parametrize("scale", [0.25, -0.25, 0.0])
def test_maximum_of_scaled_elements(scale):
    x = np.random.default_rng(0).integers(-99, 99, (32, 32)).astype(np.float32)
    out = np.empty_like(x)
    below_the_top[(1,)](x, out, scale, N=32)
    np.testing.assert_array_equal(out, x * scale - (x * scale).max(1, keepdims=True))


@tegula.jit
def rotate(X, Out, first, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(Out + i, tl.load(X + n + (first + i) % n))


@pytest.mark.parametrize("first", [48, -48, 2**31 - 64])
def test_remainder_as_an_index(first):
    n, block = 160, 512
    x, out = np.arange(2 * n, dtype=np.float32), np.empty(block, np.float32)
    rotate[(1,)](x, out, first, n, BLOCK=block)
    np.testing.assert_array_equal(out, x[n + np.fmod(np.int32(first) + np.arange(block, dtype=np.int32), n)])
