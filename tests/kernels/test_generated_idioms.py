"""Habits of the kernels that Inductor generates: their results, and the instructions that they should take."""

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import blank, check, f16, f32, i32, whole, wide
from .test_emitted_code import instructions


@tegula.jit
def wrapped_columns(A, B, C, N: tl.constexpr, K: tl.constexpr):
    rows, steps = tl.arange(0, 64)[:, None], tl.arange(0, 64)
    columns = tl.program_id(0) % 4 * 64 + tl.arange(0, 64)[None, :]  # known not to be negative
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total += tl.dot(tl.load(A + rows * K + k + steps[None, :]), tl.load(B + (k + steps[:, None]) * N + columns % N))
    tl.store(C + rows * 256 + columns, total)


@pytest.mark.parametrize("programs", [2, 3])
def test_a_remainder_by_a_power_of_two_keeps_tma_unless_it_wraps(device, programs):
    a, b, c = whole((64, 512), f16), whole((512, 128), f16), np.zeros((64, 256), f32)
    compiled = wrapped_columns[(programs,)](a, b, c, 128, 512)
    check(c[:, : 64 * programs], np.tile(wide(a) @ wide(b), 2)[:, : 64 * programs])
    if device in ("sim", "sim:sm_90"):
        assert not instructions(compiled, r"cp\.async\.c") and (compiled.last_variant == "fast") == (programs == 2)


@tegula.jit
def running_mean(X, Mean, Count, n):
    columns, rows = tl.arange(0, 64)[None, :], tl.arange(0, 8)[:, None]
    mean, count = tl.zeros((8, 64), tl.float32), tl.zeros((8, 64), tl.float32)
    for start in range(0, n, 8):
        inside = start + rows < n
        x = tl.load(X + (start + rows) * 64 + columns, inside)
        if start == 0:
            next_mean, next_count = x, tl.full((8, 64), 1, tl.float32)
        else:
            next_count = count + 1
            next_mean = mean + (x - mean) / next_count
        mean, count = tl.where(inside, next_mean, mean), tl.where(inside, next_count, count)
    tl.store(Mean + rows * 64 + columns, mean)
    tl.store(Count + rows * 64 + columns, count)


def test_a_carried_value_that_is_equal_along_a_row_is_kept_once(device):
    x, mean, count = whole((11, 64), f32), blank((8, 64), f32), blank((8, 64), f32)
    compiled = running_mean[(1,)](x, mean, count, 11)
    check(count, np.repeat([2] * 3 + [1] * 5, 64).reshape(8, 64))
    check(mean, np.concatenate([(x[:3] + x[8:]) / 2, x[3:8]]))
    means = len(instructions(compiled, r"div\.full"))
    assert len(instructions(compiled, r"add\.rn\.f32")) == means + means // 4 > 0  # four means share a count


@tegula.jit
def compare_masks(X, Out):
    i = tl.arange(0, 4)
    x = tl.load(X + i).to(tl.float32)
    a, b = x >= 2, x % 2 == 1
    tl.store(Out + i, (a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b) + 16 * (a == b) + 32 * (a != b))


def test_masks_are_compared_without_becoming_numbers(device):
    x, out = np.arange(4, dtype=i32), blank(4, i32)
    compiled = compare_masks[(1,)](x, out)
    a, b = x >= 2, x % 2 == 1
    check(out, (a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b) + 16 * (a == b) + 32 * (a != b))
    assert not instructions(compiled, r"setp\.(?:lt|le|ne)\.u32")
