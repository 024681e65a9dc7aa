"""Slices, indices, rolls and concatenations of tiles."""

import re

import numpy as np
import pytest

import tegula
import tegula.language as tl

from .arrays import EACH_WIDTH, blank, check, f16, f32, f64, i8, i32, i64, stored, strides, u32, varied, whole, wide
from .cases import WARPS, cases
from .tiles import dense, read, strided, write, write_rows

MAJORS = ["row", "column"]


@tegula.jit
def subscript(X, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr, PICK: tl.constexpr, OF: tl.constexpr):
    at = strided(X, SHAPE, STRIDES)
    write(Out, PICK(tl.load(at)) if OF == "values" else tl.load(PICK(at)))


SUBSCRIPTS = [
    ((128,), "3"),
    ((1024,), "-1"),
    ((1024,), "256:512"),
    ((100,), "1:"),
    ((64,), "::-1"),
    ((32, 128), ":, :32"),
    ((32, 128), ":, 32:96"),
    ((32, 128), "..., 1::2"),
    ((32, 96), ":, 48:"),
    ((64, 16), "5"),
    ((64, 16), ":, -3, None"),
    ((24, 40), "20:2:-3, 7:33:5"),
    ((6, 5, 8), "1:, 2, ::4"),
    ((6, 5, 8), "None, 5, ..., -99:99"),
    ((4, 4), "1, 2"),
]


@cases(30, shape__text=SUBSCRIPTS, of=["values"] * 3 + ["pointers"], major=MAJORS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_subscript(shape, text, of, major, dtype, num_warps):
    x, key = stored(varied(shape, dtype), major), eval(f"np.s_[{text}]")
    out = blank(np.shape(x[key]), dtype)
    pick = tegula.constexpr_function(lambda tile: tile[key])
    subscript[(1,)](x, out, shape, strides(x), pick, of, num_warps=num_warps)
    check(out, x[key])


@tegula.jit
def assign(X, Part, Out, SHAPE: tl.constexpr, KEY: tl.constexpr):
    x = before = read(X, SHAPE)
    x[KEY()] = read(Part, x[KEY()].shape or (1,)).reshape(x[KEY()].shape)
    x[KEY()] += 1
    write_rows(Out, (x, before))


@cases(shape__text=SUBSCRIPTS, dtype=[i8, f16, i32], num_warps=WARPS)
def test_assignment(shape, text, dtype, num_warps):
    x, key, out = whole(shape, dtype), eval(f"np.s_[{text}]"), blank((2, *shape), dtype)
    want, part = x.copy(), whole(np.shape(x[key]) or 1, dtype, 10, 100)
    assign[(1,)](x, part, out, shape, tegula.constexpr_function(lambda: key), num_warps=num_warps)
    want[key] = (part + 1).reshape(np.shape(x[key]))
    check(out, [want, x])


@tegula.jit
def fill_rows(Out, n):
    x, sums = tl.zeros((5, 6), tl.float64), [0, tl.zeros((6,), tl.int32)]
    for i in range(n):
        sums[0] += i
        sums[1][::2] += 1
        x[i, 1:] = sums[0] + sums[1][1:]
    x[-1] = 0.1
    write(Out, x)


def test_assignments_in_a_loop():
    out, want = blank((5, 6), f64), np.zeros((5, 6))
    fill_rows[(1,)](out, 3)
    for i in range(3):
        want[i, 1:] = sum(range(i + 1)) + (i + 1) * np.array([0, 1, 0, 1, 0])
    want[-1] = 0.1
    check(out, want)


@tegula.jit
def running_index(X, Out):
    x = read(X, (5, 12))
    for i in range(-5, 5):
        write(Out + (i + 5) * 12, x[i])


def test_an_index_may_be_known_only_at_run_time():
    x, out = varied((5, 12), f32), blank((10, 12), f32)
    running_index[(1,)](x, out, debug=True)
    check(out, np.concatenate([x, x]))


@tegula.jit
def after_loop(X, Out, n):
    count, x = 0, read(X, (6, 4))
    for _ in range(n):
        count, x = count + 1, x * 2
    write(Out, x[:, 1:] + count)


def test_a_slice_of_one_of_a_loops_results():
    x, out = whole((6, 4), i32), blank((6, 3), i32)
    after_loop[(1,)](x, out, 3)
    check(out, 8 * x[:, 1:] + 3)


@tegula.jit
def roll(X, Shift, Out, SHAPE: tl.constexpr, SHIFT: tl.constexpr, AXIS: tl.constexpr):
    write(Out, tl.roll(read(X, SHAPE), SHIFT if Shift is None else tl.load(Shift), AXIS))


ROLLS = [((128,), 0), ((781,), 0), ((16, 64), 1), ((16, 96), -1), ((12, 32), 0), ((3, 5, 4), 1)]


@cases(
    18,
    shape__axis=ROLLS,
    shift__kind=[(n, None) for n in (0, 1, -1, 32, -48, 1000)] + [(-100, i8), (2**31, u32), (-(2**40), i64)],
    dtype=EACH_WIDTH,
    num_warps=WARPS,
)
def test_roll(shape, axis, shift, kind, dtype, num_warps):
    x, out = varied(shape, dtype), blank(shape, dtype)
    roll[(1,)](x, kind and np.array([shift], kind), out, shape, shift, axis, num_warps=num_warps)
    check(out, np.roll(x, shift % shape[axis], axis))


@tegula.jit
def cat(A, B, Out, FIRST: tl.constexpr, SECOND: tl.constexpr, AXIS: tl.constexpr):
    write(Out, tl.cat(read(A, FIRST), read(B, SECOND), dim=AXIS))


CATS = [
    ((1,), (1023,), 0),
    ((100,), (1,), 0),
    ((16, 32), (16, 32), 1),
    ((16, 64), (16, 32), -1),
    ((16, 48), (16, 48), 1),
    ((3, 20), (6, 20), 0),
    ((2, 3, 4), (2, 5, 4), 1),
]


@cases(14, first__second__axis=CATS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_cat(first, second, axis, dtype, num_warps):
    a, b = varied(first, dtype), varied(second, dtype)
    out = blank(np.concatenate([a, b], axis).shape, dtype)
    cat[(1,)](a, b, out, first, second, axis, num_warps=num_warps)
    check(out, np.concatenate([a, b], axis))


@tegula.jit
def after_product(A, B, Out, REARRANGE: tl.constexpr):
    x = REARRANGE(tl.dot(read(A, (32, 32)), read(B, (32, 96))))
    write(Out, tl.sum(x * tl.arange(0, x.shape[1]), 1))


FREE = {
    "slice": (lambda x: x[:, 8:48],) * 2,
    "roll": (lambda x: tl.roll(x, 16), lambda x: np.roll(x, 16, 1)),
    "halves": (lambda x: tl.cat(-x[:, 48:], x[:, :48], dim=1), lambda x: np.hstack([-x[:, 48:], x[:, :48]])),
    "reshape": (lambda x: x.reshape(32, 2, 48)[:, 1],) * 2,
}


@pytest.mark.devices("sim", "cuda")
@cases(name=list(FREE))
def test_elements_that_stay_in_their_threads_take_no_instructions(name):
    def exchanges(rearrange, reference):
        out = blank(32, f32)
        compiled = after_product[(1,)](a, b, out, tegula.constexpr_function(rearrange), num_warps=1)
        want = reference(wide(a) @ wide(b))
        check(out, want @ np.arange(want.shape[1]))
        return len(re.findall(r"shfl|selp|st\.shared|stmatrix|bar\.sync", compiled.asm["ptx"]))

    a, b = whole((32, 32), f16), whole((32, 96), f16)
    assert exchanges(*FREE[name]) == exchanges(lambda x: x, lambda x: x)


@tegula.jit
def sliced_indices(X, Out, n):
    i = tl.arange(0, 2048)
    tl.store(dense(Out, (1024,)), tl.load((X + i)[512:1536], (i < n)[512:1536]))


@pytest.mark.devices("sim", "cuda")
def test_a_slice_of_pointers_is_as_wide_as_the_whole():
    x, out = varied(1024, i32), blank(1024, i32)
    ptx = sliced_indices[(1,)](x, out, 1024).asm["ptx"]
    check(out, np.pad(x[512:], (0, 512)))
    assert ptx.count("ld.global") == ptx.count("ld.global.v4") == 2 and ".shared" not in ptx
