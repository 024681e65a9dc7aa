"""Loops of two dependent dots, as in attention, with exact results for any number of trips."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import blank, check, f16, f32, whole, wide
from .tiles import read, write

pytestmark = pytest.mark.devices("sim", "cuda")


@tegula.jit
def step(q, K, V, i, top, total, acc, REDUCES: tl.constexpr):
    scores = tl.dot(q, read(K + i * 64 * 16, (64, 16)).T)
    if REDUCES:
        new_top = tl.maximum(top, tl.max(scores, 1))
        scores = tl.exp2(scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        top, total, acc = new_top, total * shrink + tl.sum(scores, 1), acc * shrink[:, None]
    return top, total, tl.dot(scores.to(tl.float16), read(V + i * 64 * 32, (64, 32)), acc)


@tegula.jit
def two_loops(Q, K, V, Out, Total, first, second, ROWS: tl.constexpr, REDUCES: tl.constexpr):
    q = read(Q + tl.program_id(0) * ROWS * 16, (ROWS, 16))
    top, total = tl.zeros((ROWS,), tl.float32), tl.full((ROWS,), 3, tl.float32)
    acc = tl.full((ROWS, 32), 5, tl.float32)
    for i in range(first):
        top, total, acc = step(q, K, V, i, top, total, acc, REDUCES)
    for i in range(first, first + second):
        top, total, acc = step(q, K, V, i, top, total, acc, REDUCES)
    write(Out + tl.program_id(0) * ROWS * 32, acc)
    write(Total + tl.program_id(0) * ROWS, total)


@pytest.mark.parametrize("rows, num_stages", [(64, 3), (128, 2)])
@pytest.mark.parametrize("reduces", [True, False])
@pytest.mark.parametrize("first, second", [(0, 0), (1, 0), (0, 2), (2, 1), (3, 4)])
def test_any_number_of_trips(first, second, reduces, rows, num_stages):
    # Scores stay within 4 of zero, so that every weight and sum is exact.
    q, k, v = whole((3 * rows, 16), f16), np.sign(whole((7 * 64, 16), f16)), whole((7 * 64, 32), f16)
    q = np.sign(q) * (np.arange(16) % 4 == 0)
    out, total = blank((3 * rows, 32), f32), blank(3 * rows, f32)
    two_loops[(3,)](q, k, v, out, total, first, second, rows, reduces, num_warps=rows // 16, num_stages=num_stages)
    keys = 64 * (first + second)
    weights, shrink = wide(q) @ wide(k[:keys]).T, np.ones((3 * rows, 1))
    if reduces:
        shrink = np.exp2(-weights.max(1, initial=0, keepdims=True))
        weights = np.exp2(weights) * shrink
    check(out, 5 * shrink + weights @ wide(v[:keys]))
    check(total, 3 * shrink[:, 0] + weights.sum(1) * reduces)
