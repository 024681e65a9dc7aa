"""Rearrangements of loaded tiles. Their layouts are fixed by memory, so these move data between threads."""

import math
import random

import numpy as np

import tegula
import tegula.language as tl

from .arrays import EACH_WIDTH, bf16, blank, check, f8e4, f32, i8, i16, i32, i64, stored, strides, varied, whole
from .cases import WARPS, cases
from .tiles import dense, read, strided, write, write_rows

MAJORS = ["row", "column"]


@tegula.jit
def permute(X, Out, SHAPE: tl.constexpr, ORDER: tl.constexpr):
    write(Out, tl.permute(read(X, SHAPE), ORDER))


MATRICES = [(1, 1), (1, 64), (2, 2), (8, 4), (16, 16), (32, 64), (2, 512), (256, 4), (128, 128)]


@cases(36, shape=MATRICES, dtype=EACH_WIDTH + [f8e4, bf16], num_warps=WARPS)
def test_transpose(shape, dtype, num_warps):
    x, out = varied(shape, dtype), blank(shape[::-1], dtype)
    permute[(1,)](x, out, shape, (1, 0), num_warps=num_warps)
    check(out, x.T)


PERMUTATIONS = [
    ((4, 8, 16), (0, 2, 1)),
    ((4, 8, 16), (1, 0, 2)),
    ((32, 2, 8), (2, 1, 0)),
    ((2, 64, 32), (1, 2, 0)),
    ((16, 1, 16), (2, 0, 1)),
    ((2, 4, 8, 16), (3, 1, 0, 2)),
    ((2,) * 8, (7, 0, 5, 2, 6, 1, 4, 3)),
]


@cases(18, shape__order=PERMUTATIONS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_permute(shape, order, dtype, num_warps):
    x = varied(shape, dtype)
    out = blank(x.transpose(order).shape, dtype)
    permute[(1,)](x, out, shape, order, num_warps=num_warps)
    check(out, x.transpose(order))


@tegula.jit
def reshape(X, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr, NEW: tl.constexpr, NEW_STRIDES: tl.constexpr):
    tl.store(strided(Out, NEW, NEW_STRIDES), tl.reshape(tl.load(strided(X, SHAPE, STRIDES)), NEW))


RESHAPES = [((1,), (1, 1)), ((64,), (8, 8)), ((16, 32), (512,)), ((64, 8), (4, 128)), ((4, 8, 64), (32, 2, 2, 16))]


@cases(16, shape__new=RESHAPES, source=MAJORS, target=MAJORS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_reshape(shape, new, source, target, dtype, num_warps):
    x, out = stored(varied(shape, dtype), source), stored(blank(new, dtype), target)
    reshape[(1,)](x, out, shape, strides(x), new, strides(out), num_warps=num_warps)
    check(out, x.reshape(new))


@tegula.jit
def join(A, B, Out, SHAPE: tl.constexpr, B_STRIDES: tl.constexpr):
    write(Out, tl.join(read(A, SHAPE), tl.load(strided(B, SHAPE, B_STRIDES))))


@tegula.jit
def split(X, Out, SHAPE: tl.constexpr, STRIDES: tl.constexpr):
    write_rows(Out, tl.split(tl.load(strided(X, SHAPE, STRIDES))))


HALVES = [(1,), (16,), (2048,), (32, 32), (4, 2, 16)]


@cases(12, shape=HALVES, major=MAJORS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_join(shape, major, dtype, num_warps):
    a, b, out = varied(shape, dtype), stored(varied(shape, dtype), major), blank(shape + (2,), dtype)
    join[(1,)](a, b, out, shape, strides(b), num_warps=num_warps)
    check(out, np.stack([a, b], -1))


@cases(16, shape=HALVES + [()], major=MAJORS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_split(shape, major, dtype, num_warps):
    x, out = stored(varied(shape + (2,), dtype), major), blank((2,) + shape, dtype)
    split[(1,)](x, out, x.shape, strides(x), num_warps=num_warps)
    check(out, np.moveaxis(x, -1, 0))


@tegula.jit
def broadcast(X, Out, SHAPE: tl.constexpr, NEW: tl.constexpr):
    write(Out, tl.broadcast_to(read(X, SHAPE), NEW))


BROADCASTS = [((1,), (256,)), ((64, 1), (64, 32)), ((1, 256), (8, 256)), ((512, 1), (512, 2)), ((4, 1, 8), (4, 32, 8))]


@cases(12, shape__new=BROADCASTS, dtype=EACH_WIDTH, num_warps=WARPS)
def test_broadcast(shape, new, dtype, num_warps):
    x, out = varied(shape, dtype), blank(new, dtype)
    broadcast[(1,)](x, out, shape, new, num_warps=num_warps)
    check(out, np.broadcast_to(x, new))


@tegula.jit
def both_ways(V, X, Out, N: tl.constexpr):
    v, x = read(V, (N,)), read(X, (N, N))
    write(Out, v[:, None] * x + v[None, :] - x.T)


@cases(10, n=[1, 4, 32, 64], dtype=[i8, f32], num_warps=WARPS)
def test_one_value_in_two_layouts(n, dtype, num_warps):
    v, x, out = whole(n, dtype, -9, 9), whole((n, n), dtype, -9, 9), blank((n, n), dtype)
    both_ways[(1,)](v, x, out, n, num_warps=num_warps)
    check(out, v[:, None] * x + v - x.T)


@tegula.jit
def masks_and_pointers(X, Index, Out, R: tl.constexpr, C: tl.constexpr):
    index = read(Index, (R, C))
    write(Out, tl.load(tl.trans(X + index), tl.trans(index % 3 != 0), other=-1))


@cases(shape=[(2, 4), (32, 16), (64, 64)], num_warps=WARPS)
def test_masks_and_pointers_move_too(shape, num_warps):
    x, index, out = varied(100, f32), whole(shape, i32, 0, 99), blank(shape[::-1], f32)
    masks_and_pointers[(1,)](x, index, out, *shape, num_warps=num_warps)
    check(out, np.where(index % 3 != 0, x[index], -1).T)


@tegula.jit
def between_scalars_and_tiles(X, Out):
    x = tl.reshape(read(X, (1, 1)), ())
    write(Out, tl.join(x, x + 1))
    write(Out + 2, tl.full((2, 4), x, tl.int32) + x[None, None])


@cases(num_warps=[1, 8])
def test_between_scalars_and_tiles(num_warps):
    out = blank(10, i32)
    between_scalars_and_tiles[(1,)](np.array([21], i32), out, num_warps=num_warps)
    check(out, [21, 22] + [42] * 8)


@tegula.jit
def chain(X, Out, SHAPE: tl.constexpr, STEPS: tl.constexpr, ARGUMENTS: tl.constexpr):
    x = read(X, SHAPE)
    for i in tl.static_range(len(STEPS)):
        if STEPS[i] == "permute":
            x = tl.permute(x, ARGUMENTS[i])
        elif STEPS[i] == "reshape":
            x = tl.reshape(x, ARGUMENTS[i])
        elif STEPS[i] == "broadcast":
            x = tl.broadcast_to(tl.expand_dims(x, ARGUMENTS[i][0]), ARGUMENTS[i][1])
        elif STEPS[i] == "join":
            x = tl.join(x, ~x)
        elif STEPS[i] == "split":
            first, second = tl.split(x)
            x = first * 3 + second
        elif STEPS[i] == "sum":
            x = tl.sum(x, ARGUMENTS[i]).to(x.dtype)
        elif STEPS[i] == "cumsum":
            x = tl.cumsum(x, ARGUMENTS[i]).to(x.dtype)
        else:
            x ^= tl.load(dense(X, x.shape))
    write(Out, x)


LARGEST = 4096


def random_shape(size, pick):
    shape = [1] * pick.randint(1, 4)
    while math.prod(shape) < size:
        shape[pick.randrange(len(shape))] *= 2
    return tuple(shape)


def random_step(x, source, pick):
    """A step that suits `x`, its argument, and its result."""
    steps = ["reshape", "load", "cumsum"] + ["permute", "permute", "sum"] * (x.ndim > 1)
    steps += ["join", "broadcast"] * (x.size * 4 <= LARGEST and x.ndim < 5)
    steps += ["split"] * 4 * (x.ndim > 1 and x.shape[-1] == 2)
    step, axis = pick.choice(steps), pick.randrange(x.ndim)
    match step:
        case "permute":
            order = tuple(pick.sample(range(x.ndim), x.ndim))
            return step, order, x.transpose(order)
        case "reshape":
            shape = random_shape(x.size, pick)
            return step, shape, x.reshape(shape)
        case "broadcast":
            result = np.repeat(np.expand_dims(x, axis), 4, axis)
            return step, (axis, result.shape), result
        case "join":
            return step, 0, np.stack([x, ~x], -1)
        case "split":
            return step, 0, x[..., 0] * 3 + x[..., 1]
        case "sum" | "cumsum":
            return step, axis, getattr(x, step)(axis, x.dtype)
        case _:
            return step, 0, x ^ source[: x.size].reshape(x.shape)


@cases(seed=range(60), size=[8, 64, 256, 1024, LARGEST], dtype=[i8, i16, i32, i64], num_warps=WARPS)
def test_random_chains(seed, size, dtype, num_warps):
    pick, source = random.Random(f"{seed} {size} {num_warps}"), varied(LARGEST, dtype)
    shape = random_shape(size, pick)
    want, steps, arguments = source[:size].reshape(shape), (), ()
    for _ in range(6):
        step, argument, want = random_step(want, source, pick)
        steps, arguments = steps + (step,), arguments + (argument,)
    out = blank(want.shape, dtype)
    chain[(1,)](source, out, shape, steps, arguments, num_warps=num_warps)
    check(out, want, what=f"{shape} {list(zip(steps, arguments))}")
